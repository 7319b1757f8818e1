"""From what `--masks` names to one small mask for each image."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from unconfound.console import note
from unconfound.data.decoding import UnreadableImage
from unconfound.data.formats import has_image_suffix
from unconfound.data.images import Inputs
from unconfound.data.masks.boxes import Outline, read_outlines
from unconfound.data.masks.detect import image_stem
from unconfound.data.names import folded
from unconfound.data.sources import FileImages
from unconfound.data.walk import survey
from unconfound.errors import UnconfoundError

MASK_SIZE = (64, 64)  # views read a mask at the far coarser grid of a backbone's patches
_MOST_REGIONS = 32  # a file with more values is soft at its edges, or was saved as JPEG


def read_masks(path: Path, images: Inputs) -> np.ndarray:
    """N x 64 x 64 bytes, white on the object. An image that has no mask is black all over."""
    if not isinstance(images, FileImages):
        raise UnconfoundError("Masks are matched with image files by name. Give the images' paths.")
    if not path.exists():
        raise UnconfoundError(f"{path} does not exist. Give --masks a folder or a list of boxes.")
    sources = _in_folder(path, images.paths) if path.is_dir() else read_outlines(path)
    names = [s.image if isinstance(s, Outline) else s.relative_to(path) for s in sources]
    masks = np.zeros((len(images), *MASK_SIZE), np.uint8)
    for row, places in _matched(names, images.paths).items():
        for source in (sources[place] for place in places):
            own = _drawn(source, images, row) if isinstance(source, Outline) else _read(source)
            masks[row] = np.maximum(masks[row], own)
    if not (count := masks.any((1, 2)).sum()):
        raise UnconfoundError(
            f"Nothing in {path} marks an object in the images. Name each mask after its image, as "
            f"in {images.paths[0].stem}.png or {images.paths[0].stem}_mask.png."
        )
    note(f"  {count} of {len(images)} images have a mask, which training uses for the object.")
    return masks


def _in_folder(root: Path, images: Sequence[Path]) -> list[Path | Outline]:
    """The folder may hold the images too."""
    found, own = survey(root, may_be_empty=True), {image.resolve() for image in images}
    holds_images = any(path.resolve() in own for path in found.paths)
    if masks := found.masks + ([] if holds_images else found.paths):
        return list(masks)
    stems = {folded(image.stem) for image in images}
    files = [f for f in found.others if f.suffix in (".xml", ".txt") and folded(f.stem) in stems]
    return [own for f in files for own in read_outlines(f, f.relative_to(root).with_suffix(".png"))]


def _matched(names: Sequence[Path], images: Sequence[Path]) -> dict[int, list[int]]:
    """The places in `names` for each image. Among files of one name, their folders decide."""
    rows = defaultdict(list)
    for row, image in enumerate(images):
        rows[folded(image.stem)].append(row)
    claims = defaultdict(list)
    for place, name in enumerate(names):
        stem = folded(name.stem if has_image_suffix(name.name) else name.name)
        shared = {
            row: len(set(name.parent.parts) & set(images[row].parent.parts))
            for row in rows.get(stem) or rows.get(image_stem(name), [])
        }
        best = [row for row in shared if shared[row] == max(shared.values())]
        if len(files := sorted({images[row] for row in best})) > 1:
            raise UnconfoundError(
                f"The mask or box for {name} could belong to {files[0]} or {files[1]}. "
                "Give the masks the same folders as their images."
            )
        for row in best:
            claims[row].append((shared[row], place))
    return {row: [p for fit, p in own if fit == max(own)[0]] for row, own in claims.items()}


def _read(file: Path) -> np.ndarray:
    """The object is what is opaque, or else not 0. Without a 0, the rim shows the background."""
    try:
        with Image.open(file) as opened:
            image = ImageOps.exif_transpose(opened)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise UnconfoundError(
            f"Cannot read the mask {file}: {error}. Mend or remove it."
        ) from error
    values = np.atleast_3d(np.asarray(image))
    if "A" in image.getbands():
        values = values[..., -1:] if np.ptp(values[..., -1]) else values[..., :-1]
    values = values.max(-1).astype(np.float32)
    if len(np.unique(values)) > _MOST_REGIONS or opened.format == "JPEG":
        is_object = values > values.max() / 2
    elif values.min() == 0 or not np.ptp(values):
        is_object = values > 0
    else:  # as in a trimap
        rim = np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]])
        found, counts = np.unique(rim, return_counts=True)
        is_object = values != found[counts.argmax()]
    return small_mask(is_object)


def small_mask(is_object: np.ndarray) -> np.ndarray:
    return np.asarray(
        Image.fromarray(is_object).convert("L").resize(MASK_SIZE, Image.Resampling.BOX)
    )


def _drawn(outline: Outline, images: FileImages, row: int) -> np.ndarray:
    points = np.reshape(outline.points[: len(outline.points) // 2 * 2], (-1, 2))
    mask = Image.new("L", MASK_SIZE)
    try:
        traits = images.traits(row)
    except UnreadableImage:
        return np.asarray(mask)  # the check of all images names it
    points = points if points.max(initial=0) <= 1 else points / (traits.width, traits.height)
    if len(points) < 3 or not np.isfinite(points).all() or points.max() > 1.1:
        raise UnconfoundError(
            f"A box or outline for {images.name(row)} does not fit its {traits.width} x "
            f"{traits.height} pixels. If the images were resized, give fractions from 0 to 1."
        )
    ImageDraw.Draw(mask).polygon(
        (points.clip(0, 1) * (MASK_SIZE[0] - 1)).ravel().tolist(), fill=255
    )
    return np.asarray(mask)
