"""The attributes that `--ignore` and `--keep` name."""

from collections.abc import Sequence

import numpy as np

from unconfound.audit.attributes import HIDDEN_SITE, restates_label
from unconfound.audit.labelling import labellings
from unconfound.console import note
from unconfound.cues.cue import find_cue, removable_cues
from unconfound.data.attributes import Groups, names_an_origin
from unconfound.data.names import folded
from unconfound.errors import UnconfoundError, unknown_name
from unconfound.pipeline.config import Config
from unconfound.pipeline.inputs import FitData


def is_among(attribute: str, names: Sequence[str]) -> bool:
    """A name that is both a cue's and an attribute's stands for both."""
    cue = find_cue(attribute)
    return folded(cue.name if cue else attribute) in map(folded, names)


def ignored_attributes(data: FitData, config: Config, has_views: bool) -> dict[str, np.ndarray]:
    """Each one's group of every row. A name that is neither cue nor attribute is refused."""
    examples, found = data.examples, {}
    known = [*examples.attributes, *[HIDDEN_SITE] * has_views]
    for name in (*config.ignore, *config.keep):
        if not find_cue(name) and not any(is_among(own, [name]) for own in known):
            raise unknown_name("cue or attribute", name, [*removable_cues(), *known])
    for name in (name for name in examples.attributes if is_among(name, config.ignore)):
        groups = Groups.of(examples.attributes[name]).pooled(data.clusters)
        if len(set(examples.attributes[name].tolist())) == 1:  # As when validate holds one out.
            note(f"All the images have the same '{name}', so there is nothing to remove.")
        elif groups.are_identifiers:
            raise UnconfoundError(
                f"--ignore {name}: most of its values belong to a few images each, like an "
                "identifier's. If it names a patient or an object, use --subject-column."
            )
        elif not names_an_origin(name) and any(
            restates_label(examples, name, groups, labelling)
            for labelling in labellings(examples, data.clusters)
        ):
            raise UnconfoundError(
                f"--ignore {name}: it gives the label, so a model trained without it would learn "
                "nothing. Leave it out, or add images in which the two differ."
            )
        else:
            found[name] = groups.numbers
    return found
