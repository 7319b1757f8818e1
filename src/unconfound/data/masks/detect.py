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
_SAMPLED, _MOST_SHADES = 3, 8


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
    shades = {suffix: _shades(paths) for suffix, paths in suspects.items()}
    # A faint image has few shades too, but its mask has fewer.
    most = min(_MOST_SHADES, max(shades.values(), default=0) - 1)
    kinds = [suspects[suffix] for suffix, count in shades.items() if count <= most]
    for folder, paths in by_folder.items():
        names = [words(name) for name in folder.parts[len(root.parts) :]]
        if any(map(_FOLDER.fullmatch, names)) and _shades(paths) <= _MOST_SHADES:
            kinds.append(paths)
    masks.update(*kinds)
    return masks if len(masks) < len(images) else set()


def _shades(paths: Sequence[Path]) -> int:
    """The most grey levels that one of some sampled files needs for nearly all its pixels."""
    most = 0
    for path in paths[:: max(1, len(paths) // _SAMPLED)][:_SAMPLED]:
        try:
            with Image.open(path) as image:
                pixels = np.asarray(image.resize((64, 64), Image.Resampling.NEAREST).convert("L"))
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
            return 256
        covered = np.sort(np.bincount(pixels.ravel()))[::-1].cumsum()
        most = max(most, 1 + int(np.searchsorted(covered, 0.9 * pixels.size)))
    return most
