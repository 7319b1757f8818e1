"""The demo's picture: rows of images, with each model's answers beneath them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

_TILE, _GAP, _TITLES, _TEXT_ROW = 72, 8, 150, 44
_INK, _RIGHT, _WRONG = "#1f2430", "#17703a", "#b3261e"


def comparison_picture(
    images: Mapping[str, Sequence[Path]],
    answers: Mapping[str, Sequence[str | None]],
    truth: Sequence[str],
) -> Image.Image:
    step = _TILE + _GAP
    size = (
        _TITLES + len(truth) * step + _GAP,
        2 * _GAP + len(images) * step + len(answers) * _TEXT_ROW,
    )
    picture = Image.new("RGB", size, "white")
    pen = ImageDraw.Draw(picture)
    title_font, answer_font = ImageFont.load_default(22), ImageFont.load_default(28)
    top = 2 * _GAP
    for title, files in images.items():
        pen.text((2 * _GAP, top + _TILE / 2), title, _INK, title_font, anchor="lm")
        for column, file in enumerate(files):
            with Image.open(file) as image:
                tile = image.resize((_TILE, _TILE), Image.Resampling.NEAREST)
            picture.paste(tile, (_TITLES + column * step, top))
        top += step
    for title, labels in answers.items():
        middle = top + _TEXT_ROW / 2 - _GAP / 2
        pen.text((2 * _GAP, middle), title, _INK, title_font, anchor="lm")
        for column, (label, true_label) in enumerate(zip(labels, truth, strict=True)):
            centre = _TITLES + column * step + _TILE / 2
            is_right, label = label == true_label, label or "?"
            pen.text(
                (centre, middle), label, _RIGHT if is_right else _WRONG, answer_font, anchor="mm"
            )
            if not is_right:  # Struck through, for readers who cannot tell red from green.
                pen.line([centre - 14, middle + 6, centre + 14, middle - 6], _WRONG, 2)
        top += _TEXT_ROW
    return picture
