"""What the columns of a list are called. Within a tuple, the earlier name is preferred."""

import re

from unconfound.data.names import folded

PATH = (
    *("path", "filepath", "imagepath", "imgpath", "relativepath", "filename", "imagefilename"),
    *("imgfilename", "file", "imagefile", "imagename", "fname", "image", "img"),
)
IMAGE_ID = ("imageid", "imgid", "fileid", "photoid", "idcode", "id", "name")
LABEL = ("label", "classname", "class", "classlabel", "labelname")
# These count where none of the above is there, and if they agree with each other.
OTHER_LABEL = (
    *("category", "target", "y", "categoryname", "classid", "labelid", "categoryid"),
    *("classindex", "classification", "groundtruth", "diagnosis", "dx", "disease", "finding"),
    *("findinglabel", "species", "breed", "emotion", "grade", "choice", "tag"),
)
GROUP = ("group", "domain", "environment", "env", "groupname", "groupid")
SPLIT = ("split", "set", "subset", "partition")
_PEOPLE = ("patient", "subject", "participant", "donor")
# Larger units come first. Without an ending, these may also name a kind, as `lesion` may.
OTHER_SUBJECT = (
    *("person", "individual", "animal", "case", "study", "lesion", "specimen", "slide", "video"),
)
_ENDINGS = ("id", "no", "number", "code", "name", "uid", "instanceuid")
SUBJECT = (
    *(kind + ending for kind in _PEOPLE for ending in (*_ENDINGS, "")),
    *(kind + ending for kind in OTHER_SUBJECT for ending in _ENDINGS),
)
REMARK = ("note", "remark", "comment")
ALL = frozenset(PATH + IMAGE_ID + LABEL + OTHER_LABEL + GROUP + SPLIT + SUBJECT)


def heading_key(heading: str) -> str:
    """A heading without its case, spaces, separators, and a unit in brackets at its end."""
    return re.sub(r"(?<=.)[(\[][^()\[\]]*[)\]]$|[\s_.:#*'\"-]", "", folded(heading))
