"""An explanation as a page, as pictures and as figures."""

import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor

from unconfound.cues import get_cue
from unconfound.cues.background import BACKGROUND
from unconfound.inspection.explanation import Explanation, Grid
from unconfound.report.page import render
from unconfound.report.pictures import Picture, enlarged, overlay, sheet, short_path

COUNTERFACTUALS = "counterfactuals.png"
_PANEL_SIDE = 224
_THUMBNAIL_SIDE = 112
_LONGEST_STEM = 40
_NOTABLE_RELIANCE = 0.2


def explanation_figures(found: Explanation) -> dict[str, Any]:
    """Every number in the page, and the names of the pictures, as plain JSON."""
    return {
        "method": found.method,
        "reliance": found.reliance.overall,
        "reliance_images": len(found.reliance.rows),
        "draws": found.reliance.draws,
        "images": [_image_figures(found, row) for row in range(len(found.names))],
        "counterfactuals": found.grid and {"picture": COUNTERFACTUALS, "sources": found.grid.names},
    }


def _image_figures(found: Explanation, row: int) -> dict[str, Any]:
    views = {
        name: {
            "label": view.answers.text(row),
            "confidence": float(view.answers.confidence[row]),
        }
        for name, view in found.views.items()
    }
    neighbours = {}
    if gallery := found.gallery:
        for space, by_image in found.neighbours.items():
            neighbours[space] = [
                {
                    "name": gallery.names[neighbour.row],
                    "label": gallery.caption(neighbour.row, found.task),
                    "similarity": neighbour.similarity,
                }
                for neighbour in by_image[row]
            ]
    return {
        "path": found.names[row],
        **views["model"],
        "views": views,
        "neighbours": neighbours,
        "object_share": None if found.masks is None else float(found.masks[row].mean()),
        "reliance": found.reliance.of_image(row),
        "reliance_measured": row in found.reliance.rows,
        "pictures": _picture_names(found, row),
    }


def picture_names(row: int, image_name: str) -> dict[str, str]:
    """The number keeps same-named files apart. The stem is only there to be recognised."""
    stem = re.sub(r"[^\w-]+", "_", PurePath(image_name).stem)[:_LONGEST_STEM]
    return {kind: f"{row + 1:03}-{stem}-{kind}.png" for kind in ("heat", "neighbours")}


def _picture_names(found: Explanation, row: int) -> dict[str, str]:
    names = picture_names(row, found.names[row])
    return names if found.neighbours else {"heat": names["heat"]}


def reliance_sentence(found: Explanation) -> str:
    shares, tried = found.reliance.overall, len(found.reliance.rows)
    among = "" if tried == len(found.names) else f", in {tried} of the {len(found.names)} images"
    notable = sorted(
        (cue for cue in shares if shares[cue] >= _NOTABLE_RELIANCE), key=lambda cue: -shares[cue]
    )
    if not notable:
        few = f"fewer than {_NOTABLE_RELIANCE:.0%} of the predictions"
        untried = found.masks is not None and BACKGROUND.name not in shares
        rest = " The background was not tried: that takes two classes." if untried else ""
        return f"Changing any one cue flips {few}{among}.{rest}"
    listed = ", ".join(f"{cue} {shares[cue]:.0%}" for cue in notable)
    return f"Predictions that flip when one cue alone is changed{among}: {listed}."


def explanation_pictures(found: Explanation) -> Iterator[tuple[str, Image.Image]]:
    for row in range(len(found.names)):
        names = _picture_names(found, row)
        yield names["heat"], sheet([_panels(found, row)])
        if found.neighbours:
            given = _shown(found.pixels[row], _THUMBNAIL_SIDE)
            strips = [[given, *strip] for strip in _neighbour_strips(found, row).values()]
            yield names["neighbours"], sheet(strips)
    if found.grid:
        top, *rows = _grid_rows(found.grid)
        yield COUNTERFACTUALS, sheet([[None, *top], *rows])


def explanation_page(found: Explanation) -> str:
    def embedded(images: list[Image.Image]) -> list[str]:
        return [Picture.of(image).uri for image in images]

    figures = explanation_figures(found)
    for row, image in enumerate(figures["images"]):
        image["name"] = short_path(image["path"])
        image["panels"] = embedded(_panels(found, row))
        image["strips"] = {s: embedded(strip) for s, strip in _neighbour_strips(found, row).items()}
    return render(
        "explanation.html",
        title="explanation",
        task=found.task.name,
        sentence=reliance_sentence(found),
        descriptions={cue: get_cue(cue).description for cue in found.reliance.shares},
        has_masks=found.masks is not None,
        notable=_NOTABLE_RELIANCE,
        grid=found.grid and [embedded(row) for row in _grid_rows(found.grid)],
        sources=found.grid and [short_path(name) for name in found.grid.names],
        **figures,
    )


def _shown(pixels: Tensor, side: int) -> Image.Image:
    height, width = (max(1, round(n * side / max(pixels.shape[1:]))) for n in pixels.shape[1:])
    return Image.fromarray(enlarged(pixels.permute(1, 2, 0).numpy(), (height, width)))


def _panels(found: Explanation, row: int) -> list[Image.Image]:
    """The image, then each view's heat map over it, then any object mask."""
    plain = _shown(found.pixels[row], _PANEL_SIDE)
    panels = [plain, *(overlay(np.asarray(plain), v.heat[row]) for v in found.views.values())]
    if found.masks is not None:
        mask = Image.fromarray(found.masks[row]).convert("L").resize(plain.size)
        faded = Image.blend(
            plain.convert("L").convert("RGB"), Image.new("RGB", plain.size, "white"), 0.75
        )
        panels.append(Image.composite(plain, faded, mask))
    return panels


def _neighbour_strips(found: Explanation, row: int) -> dict[str, list[Image.Image]]:
    if found.gallery is None:
        return {}
    thumbnails = found.gallery.thumbnails
    return {
        space: [_shown(thumbnails[neighbour.row], _THUMBNAIL_SIDE) for neighbour in by_image[row]]
        for space, by_image in found.neighbours.items()
    }


def _grid_rows(grid: Grid) -> list[list[Image.Image]]:
    """The sources of v, then a row for each source of s that begins with that source."""
    sources = [_shown(source, _THUMBNAIL_SIDE) for source in grid.sources]
    rows = [[_shown(cell, _THUMBNAIL_SIDE) for cell in row] for row in grid.mixed]
    return [sources, *([source, *row] for source, row in zip(sources, rows, strict=True))]
