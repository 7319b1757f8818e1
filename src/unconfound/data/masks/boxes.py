"""Boxes and outlines from a list, or from COCO's, Pascal VOC's or YOLO's files."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from unconfound.data.columns import Columns
from unconfound.data.hints import NO_HINTS
from unconfound.data.limits import check_limit
from unconfound.data.numbers import NO_NUMBER, parse_numbers
from unconfound.data.tables import read_table
from unconfound.errors import UnconfoundError

_CORNERS = (
    ("xmin", "ymin", "xmax", "ymax"),
    ("x1", "y1", "x2", "y2"),
    ("left", "top", "right", "bottom"),
)
_SIZES = (("x", "y", "width", "height"), ("x", "y", "w", "h"), ("left", "top", "width", "height"))


class Outline(NamedTuple):
    image: Path  # its name, or the end of its path
    points: list[float]  # x, y, x, y and so on: in pixels, or in fractions if none exceeds 1


def read_outlines(file: Path, name: Path | None = None) -> list[Outline]:
    """With `name`, the file is that of one image, as VOC's and YOLO's are."""
    try:
        check_limit(file, file.stat().st_size / 2**20, "MB")
        if name is not None:
            return list(_voc(file, name) if file.suffix.lower() == ".xml" else _yolo(file, name))
        whole = json.loads(file.read_bytes()) if file.suffix.lower() == ".json" else None
        return list(_coco(whole) if isinstance(whole, dict) else _listed(file))
    except UnconfoundError:
        raise
    except (OSError, ValueError, KeyError, TypeError, RecursionError, SyntaxError) as error:
        raise UnconfoundError(
            f"Cannot read boxes from {file} ({error!r}). Give --masks a folder of masks, a list "
            "with the columns path, x, y, width and height, or COCO's, VOC's or YOLO's files."
        ) from error


def _box(left: float, top: float, right: float, bottom: float) -> list[float]:
    return [left, top, right, top, right, bottom, left, bottom]


def _listed(file: Path) -> Iterator[Outline]:
    columns = Columns(table := read_table(file), NO_HINTS)
    names = next((own for own in _CORNERS + _SIZES if set(own) <= set(columns.keys)), None)
    if names is None:
        raise ValueError("it has no columns of boxes")
    cells = [table.column(columns.keys.index(name)) for name in names]
    values = parse_numbers({cell for column in cells for cell in column})
    for path, *row in zip(columns.cells("path"), *cells, strict=True):
        if not set(row) <= NO_NUMBER:
            x, y, a, b = (values[cell] for cell in row)
            points = _box(x, y, a, b) if names in _CORNERS else _box(x, y, x + a, y + b)
            yield Outline(Path(path.replace("\\", "/")), points)


def _coco(whole: dict) -> Iterator[Outline]:
    paths = {image["id"]: Path(image["file_name"]) for image in whole["images"]}
    for annotation in whole["annotations"]:
        polygons = annotation.get("segmentation")
        if not polygons or not isinstance(polygons, list):  # none, or run lengths
            x, y, width, height = annotation["bbox"]
            polygons = [_box(x, y, x + width, y + height)]
        for points in polygons:
            yield Outline(paths[annotation["image_id"]], list(map(float, points)))


def _voc(file: Path, name: Path) -> Iterator[Outline]:
    for box in ElementTree.parse(file).iterfind("object/bndbox"):
        yield Outline(name, _box(*(float(box.findtext(key, "")) for key in _CORNERS[0])))


def _yolo(file: Path, name: Path) -> Iterator[Outline]:
    """A line is a class, and then a box's centre and size or an outline's points."""
    for line in filter(str.strip, file.read_text("utf-8-sig").splitlines()):
        points = [min(1.0, float(word)) for word in line.split()[1:]]
        if len(points) < 6:
            x, y, width, height = points[:4]
            right, bottom = min(1, x + width / 2), min(1, y + height / 2)
            points = _box(x - width / 2, y - height / 2, right, bottom)
        yield Outline(name, points)
