"""Telling the masks in a folder from the images that they belong to."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from unconfound.data.names import folded, words

_WORD = r"(?:masks?|seg|segmentations?|trimaps?|gt|ground.?truth|labels?|annotations?)"
_AFFIX = re.compile(rf"[ _.-]{_WORD}(?:[ _-]?\d+)?$|^mask[ _-]")
_FOLDER = re.compile(rf"(?:.* )?{_WORD}(?: \d+| train| val| test)?")
_SAMPLED = 3


def image_stem(mask: Path) -> str:
    """`scan_mask.png` belongs to the image `scan`."""
    return _AFFIX.sub("", folded(mask.stem))


def find_masks(root: Path, images: Sequence[Path]) -> set[Path]:
    """A mask is named after its image, or else it has a mask's place and only a few values."""
    twins = defaultdict(list)
    for path in images:
        twins[path.parent, folded(path.stem)].append(path)
    masks, suspects = set(), defaultdict(list)
    for (folder, stem), paths in twins.items():
        owner = image_stem(paths[0])
        if owner != stem and (folder, owner) in twins:
            masks.update(paths)
        elif len(paths) > 1:  # 001.png beside 001.bmp
            for path in paths:
                suspects[path.suffix].append(path)
    by_folder = defaultdict(list)
    for path in images:
        by_folder[path.parent].append(path)
    kinds = [paths for paths in suspects.values() if _are_flat(paths)]
    kinds = kinds if len(kinds) < len(suspects) else []
    for folder, paths in by_folder.items():
        names = [words(name) for name in folder.parts[len(root.parts) :]]
        if any(map(_FOLDER.fullmatch, names)) and _are_flat(paths):
            kinds.append(paths)
    masks.update(*kinds)
    return masks if len(masks) < len(images) else set()


def _are_flat(paths: Sequence[Path]) -> bool:
    """Whether a few values cover nearly all the pixels of some sampled files."""
    for path in paths[:: max(1, len(paths) // _SAMPLED)][:_SAMPLED]:
        try:
            with Image.open(path) as image:
                pixels = np.asarray(image.resize((64, 64), Image.Resampling.NEAREST).convert("L"))
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
            return False
        if np.sort(np.bincount(pixels.ravel()))[-8:].sum() < 0.9 * pixels.size:
            return False
    return True
