"""Background: the view of a photo without its object."""

import numpy as np

from unconfound.cues.cue import Cue, register_cue
from unconfound.cues.photo_features import PhotoFeatures, Reading
from unconfound.cues.vocabulary import vocabulary


def read(photos: PhotoFeatures) -> Reading:
    phrases: dict[str, np.ndarray] = {}
    if photos.text is not None:
        # On the whole image, these phrases would name the class itself.
        for section in ("setting", "lighting"):
            phrases |= vocabulary()[section].nearest(photos.text, photos.views["background words"])
    return Reading(photos.views["background"], phrases, is_open_ended=True)


BACKGROUND = register_cue(
    Cue(
        name="background",
        description="what surrounds the object, seen without it",
        read=read,
        pixel_cue="border",
        surrounds_object=True,
    )
)
