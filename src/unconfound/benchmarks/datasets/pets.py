"""Oxford-IIIT pets (Parkhi, Vedaldi, Zisserman and Jawahar), cut out and pasted on scenes."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter

from unconfound.benchmarks.datasets.source import Source, holds
from unconfound.data.decoding import decode

SIDE = 256
PETS = Source(
    "Oxford-IIIT Pet",
    ("pets",),
    holds("images", "trimaps"),
    "Get it from https://www.robots.ox.ac.uk/~vgg/data/pets/ and lay some breeds out as "
    "images/<breed>/<name>.jpg and trimaps/<breed>/<name>.png.",
)
_PET = 1  # in a trimap; 2 is the background and 3 the edge


def paste(pet: Path, scene: Path, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The picture, and the true mask of its pet, which has a random size and place."""
    side = int(SIDE * rng.uniform(0.45, 0.8))
    corner = tuple(rng.integers(0, SIDE - side + 1, 2).tolist())
    trimap = pet.parents[2] / "trimaps" / pet.parent.name / f"{pet.stem}.png"
    with Image.open(trimap) as marks:
        outline = Image.fromarray(np.asarray(marks) == _PET).convert("L").resize((side, side))
    picture, mask = Image.fromarray(decode(scene, (SIDE, SIDE))), Image.new("L", (SIDE, SIDE))
    soft = outline.filter(ImageFilter.GaussianBlur(1))
    picture.paste(Image.fromarray(decode(pet, (side, side))), corner, soft)
    mask.paste(outline, corner)
    return np.asarray(picture), np.asarray(mask) > 127


def overlap(masks: np.ndarray, others: np.ndarray) -> float:
    """Mean intersection over union."""
    pairs = zip(masks, others, strict=True)
    return float(np.mean([(a & b).sum() / max(1, (a | b).sum()) for a, b in pairs]))
