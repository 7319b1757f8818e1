"""`unconfound demo`: plant a shortcut in handwritten digits, find it, and remove it."""

import colorsys
import io
import shlex
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from unconfound import commands
from unconfound.audit import Audit
from unconfound.commands.models import PathLike
from unconfound.console import note
from unconfound.files import writing
from unconfound.model.folder import FILES, REPORT
from unconfound.model.record import Record
from unconfound.model.summary import summarise
from unconfound.outputs import LEDGER, OutputFolder
from unconfound.report.demo import comparison_picture

METHODS = ("erm", "csg-ind", "frontdoor", "auto")
_SIDE = 16
_EPOCHS = 20
_PICTURE = "comparison.png"
_AUDIT_FILES = [f"audit/{name}" for name in (REPORT, "audit.json", "suspect-labels.csv", LEDGER)]
_TEST_SETS = {"test-with-shortcut": "with the shortcut", "test-without-shortcut": "without it"}


@dataclass(frozen=True)
class Demo:
    folder: Path
    audit: Audit
    auto_summary: list[str]
    accuracy: dict[str, dict[str, float]]  # by method, then by test set

    def text(self) -> str:
        def path(*parts: str) -> str:
            return shlex.quote(str(self.folder.joinpath(*parts)))

        header = f"{'accuracy':<12}" + "".join(f"{title:>20}" for title in _TEST_SETS.values())
        rows = [
            f"{method:<12}" + "".join(f"{score:>20.1%}" for score in scores.values())
            for method, scores in self.accuracy.items()
        ]
        paragraphs = [
            "In the training images, each digit has its own background colour.",
            f"$ unconfound audit {path('train')}\n{self.audit.text()}",
            "\n".join(
                [
                    f"$ unconfound fit {path('train')} --out {path('models', 'auto')}",
                    *self.auto_summary,
                ]
            ),
            "\n".join([header, *rows]),
            f"Look at {path(_PICTURE)} and {path('models', 'auto', 'report.html')}.\n"
            f"Try: unconfound predict {path('models', 'auto')} {path('test-without-shortcut')}",
        ]
        return "\n\n".join(paragraphs)


def demo(out: PathLike = "unconfound-demo", *, overwrite: bool = False) -> Demo:
    """Write the images, an audit, four models and a picture to `out`. Downloads nothing."""
    digits = _digits()
    models = {method: [f"models/{method}/{name}" for name in FILES] for method in METHODS}
    names = [*digits, *_AUDIT_FILES, *chain(*models.values()), _PICTURE]
    output = OutputFolder.checked(out, names, overwrite)
    folder, train = output.path, output.path / "train"
    with writing(folder):  # Not atomically, which would wait for the disk 2,000 times.
        for name, image in digits.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            image.save(folder / name)
    output.record(digits)
    audit = commands.audit(train, out=folder / "audit", overwrite=True)
    output.record(_AUDIT_FILES)
    accuracy, records = {}, {}
    for method in METHODS:
        note(f"Training {method}.")
        model = folder / "models" / method
        records[method] = commands.fit(
            train,
            model,
            method=method,
            epochs=_EPOCHS,
            settings={"baseline": method == "auto"},
            overwrite=True,
        )
        output.record(models[method])
        accuracy[method] = {
            name: commands.evaluate(model, folder / name, reliance=False).to_json()["accuracy"]
            for name in _TEST_SETS
        }
    output.write({_PICTURE: _picture(folder)})
    return Demo(folder, audit, summarise(Record.from_json(records["auto"])), accuracy)


def _digits() -> dict[str, Image.Image]:
    """Each image, by its path in the demo's folder."""
    digits = load_digits()
    rows = np.arange(len(digits.target))
    train, test = train_test_split(rows, test_size=0.25, stratify=digits.target, random_state=0)
    unrelated = np.random.default_rng(0).integers(10, size=len(rows))
    sets = zip(
        ("train", *_TEST_SETS),
        (train, test, test),
        (digits.target, digits.target, unrelated),
        strict=True,
    )
    return {
        f"{name}/{digits.target[row]}/{row:04}.png": _on_colour(digits.images[row], colours[row])
        for name, members, colours in sets
        for row in members
    }


def _on_colour(digit: np.ndarray, colour: int) -> Image.Image:
    ink = Image.fromarray((digit * 255 / 16).astype(np.uint8))
    ink = ink.resize((_SIDE, _SIDE), Image.Resampling.BICUBIC)
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb(colour / 10, 0.9, 0.7))
    image = Image.new("RGB", ink.size, (red, green, blue))
    image.paste("white", mask=ink)
    return image


def _picture(folder: Path) -> bytes:
    def one_of_each(name: str) -> list[Path]:
        return [min((folder / name / str(digit)).glob("*.png")) for digit in range(10)]

    shifted = one_of_each("test-without-shortcut")
    answers = {
        f"{method} says": commands.predict(folder / "models" / method, shifted).labels
        for method in ("erm", "auto")
    }
    images = {"trained on": one_of_each("train"), "tested on": shifted}
    picture = comparison_picture(images, answers, truth=[str(digit) for digit in range(10)])
    content = io.BytesIO()
    picture.save(content, "png")
    return content.getvalue()
