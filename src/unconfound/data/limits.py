"""How much labelled data may be brought. Past these, it is refused before it fills the memory."""

from unconfound.errors import UnconfoundError

# ImageNet's list of 1.3 million images has about 70 MB, and ImageNet-21k has 21,841 classes.
LIMITS = {"MB": 256, "rows": 5_000_000, "cells": 100_000_000, "classes": 25_000}
LONGEST_LINE = 2**20  # characters
LONGEST_NAME = 255  # characters in a label, a group or a subject, as in a folder's name
DEEPEST_FOLDER = 50


def check_limit(source: object, count: float, unit: str) -> None:
    if count > LIMITS[unit]:
        raise UnconfoundError(
            f"{source} has more than {LIMITS[unit]:,} {unit}, which is the limit. "
            "Leave out the images, columns or classes that are not needed."
        )
