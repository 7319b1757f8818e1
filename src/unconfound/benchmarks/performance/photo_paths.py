"""The commands on photos, each beside its baseline. All but `views` time whole processes."""

import csv
import json
import os
import statistics
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from unconfound.backbones.towers import Towers
from unconfound.backbones.views.extractor import open_views
from unconfound.backbones.views.towers import SIZE
from unconfound.benchmarks.performance.eager import run_plainly
from unconfound.benchmarks.performance.extraction import write_photos
from unconfound.benchmarks.performance.timing import Timing, in_turns, run_command, run_python
from unconfound.console import note
from unconfound.data.reading import read_labelled
from unconfound.data.sources import FileImages
from unconfound.errors import UnconfoundError
from unconfound.pipeline.backbone import DEFAULT_BACKBONE
from unconfound.settings import setting
from unconfound.training.devices import choose_device

_ROUNDS_FOR_ONE_PHOTO = 5
_EXPLAINED = 20
_GROWTH = 10
_INT8_TRIAL = 132
_MODELS = {"erm": "erm on DINOv2-small", "auto": "the default auto model"}


@dataclass(frozen=True)
class SpeedSettings:
    photos: int = setting(2000, "For auto and evaluate. Other rows scale with it.", at_least=8)
    rounds: int = setting(1, "Turns that each long row and its baseline take.", at_least=1)


class PhotoPaths:
    """Each model is fitted once, when a row first needs it."""

    def __init__(
        self, data: Path | None, device: str, settings: SpeedSettings, scratch: Path
    ) -> None:
        self._data, self._device, self._scratch = data, device, scratch
        self._count, self._rounds = settings.photos, settings.rounds

    def predict_one(self, model: str) -> Iterator[Timing]:
        photo, listed = self._new(1)[0][0], self._paths(self._new(1))
        folder, file = self._ready(model)
        ours, bare = in_turns(
            lambda: self._run("predict", folder, photo),
            lambda: run_script("bare_onnx.py", file, listed),
            _ROUNDS_FOR_ONE_PHOTO,
        )
        what = f"predict on one photo, {_MODELS[model]}"
        yield Timing(what, ours, "a bare ONNX Runtime script", bare)

    def predict_many(self, model: str) -> Iterator[Timing]:
        photos = self._new(self._count // 2)
        folder, file = self._ready(model)
        ours, bare, eager, *in_int8 = self._turns(
            lambda: self._run("predict", folder, self._list(photos)),
            lambda: run_script("bare_onnx.py", file, self._paths(photos)),
            lambda: run_script(
                "eager.py", folder, self._paths(photos), choose_device(self._device)
            ),
            *(partial(run_command, "predict", f, self._list(photos)) for f in self._int8(folder)),
        )
        what = f"predict on {len(photos):,} new photos, {_MODELS[model]}"
        yield Timing(what, ours, "a bare ONNX Runtime script, batched", bare)
        plain = "a DataLoader and eager float32 PyTorch"
        yield Timing(what, ours, plain, eager)
        yield from (Timing(f"{what}, exported in int8", took, plain, eager) for took in in_int8)

    def views(self) -> Iterator[Timing]:
        """New photos in each round, after a first round that converts to int8 and is left out."""
        count, device = max(2, self._count // 10), choose_device(self._device)
        files = [file for file, _ in self._new(2 + count * self._rounds)]
        warm_up = FileImages(files[:2])
        extractor = open_views("auto", "auto", True, warm_up, device)
        plain = Towers(extractor.towers, extractor.widths).to(device)
        parts = [files[:2], *(files[2 + n :: self._rounds] for n in range(self._rounds))]
        for_ours, for_plain = iter(parts), iter(parts)
        ours, eager = in_turns(
            lambda: extractor(FileImages(next(for_ours))),
            lambda: run_plainly(plain, next(for_plain), SIZE, device),
            self._rounds,
        )
        what = f"{count:,} photos to cached views ({extractor.precision})"
        yield Timing(what, ours, "eager float32 PyTorch on the same views", eager)

    def auto(self) -> Iterator[Timing]:
        photos = self._training
        caches = [self._empty() for _ in range(self._rounds)]
        for_first, for_second = iter(caches), iter(caches)
        first, siglip, second, light = self._turns(
            lambda: self._fit("auto", cache=next(for_first)),
            lambda: run_script(
                "eager.py", "siglip", self._paths(photos), choose_device(self._device)
            ),
            lambda: self._fit("auto", cache=next(for_second)),
            lambda: self._fit("light", "--backbone", DEFAULT_BACKBONE, cache=self._empty()),
        )
        what = f"auto on {len(photos):,} photos"
        one_pass = "one eager float32 pass of SigLIP at 224 px"
        yield Timing(f"{what}, from an empty cache", first, one_pass, siglip)
        yield Timing(f"{what}, with --backbone {DEFAULT_BACKBONE}", light, one_pass, siglip)
        yield Timing(f"a second {what}", second, "the first", first)

    def evaluate(self, model: str) -> Iterator[Timing]:
        photos = self._new(self._count)
        command = "evaluate", self._model(model), self._list(photos)
        ours, without = self._turns(
            lambda: self._run(*command, cache=self._empty()),
            lambda: self._run(*command, "--no-reliance", cache=self._empty()),
        )
        what = f"evaluate with reliance on {len(photos):,} new photos, {_MODELS[model]}"
        yield Timing(what, ours, "without reliance", without)

    def explain(self) -> Iterator[Timing]:
        files, model = [file for file, _ in self._new(_EXPLAINED)], self._model("erm")
        (ours,) = self._turns(
            lambda: self._run("explain", model, *files, "--out", self._empty(), cache=self._empty())
        )
        yield Timing(f"explain on {len(files)} photos, {_MODELS['erm']}", ours)

    def growth(self) -> Iterator[Timing]:
        """Every command starts from an empty cache."""
        yield self._growth("audit", lambda data: run_command("audit", data, cache=self._empty()))
        yield self._growth(
            "fit", lambda data: self._run("fit", data, "--out", self._empty(), cache=self._empty())
        )

    def predict_growth(self, model: str) -> Iterator[Timing]:
        folder = self._warm(model)
        timing = self._growth("predict", lambda data: self._run("predict", folder, data))
        yield replace(timing, what=f"{timing.what}, {_MODELS[model]}")

    def _growth(self, name: str, run: Callable[[Path], tuple[float, int]]) -> Timing:
        small = min(self._count // 2, len(self._photos) // _GROWTH)
        (many, peak), (few, _) = (
            run(self._list(self._photos[:n])) for n in (small * _GROWTH, small)
        )
        return Timing(
            f"{name} on {small * _GROWTH:,} photos", many, f"{small:,} of them", few, peak
        )

    @cached_property
    def _photos(self) -> list[tuple[Path, str]]:
        """Files and labels. The classes take turns, so that any stretch has them all."""
        if self._data is None:
            files = write_photos(self._scratch / "photos", 5 * self._count, (320, 240))
            return [(file, file.parent.name) for file in files]
        examples = read_labelled(self._data)
        if not isinstance(examples.inputs, FileImages):
            raise UnconfoundError(
                "This benchmark needs labelled image files. Name them with --data."
            )
        rows = np.random.default_rng(0).permutation(len(examples))
        turn = np.empty(len(rows), int)
        for label in set(examples.labels):
            places = np.flatnonzero(examples.labels[rows] == label)
            turn[places] = np.arange(len(places))
        rows = rows[np.argsort(turn, kind="stable")]
        return [(examples.inputs.paths[row].absolute(), examples.labels[row]) for row in rows]

    @property
    def _training(self) -> list[tuple[Path, str]]:
        return self._photos[: min(self._count, len(self._photos) // 2)]

    def _new(self, count: int) -> list[tuple[Path, str]]:
        return self._photos[len(self._training) :][:count]

    def _model(self, method: str) -> Path:
        if not (self._scratch / method).exists():
            self._fit(method, "--method", method)
        return self._scratch / method

    def _warm(self, method: str) -> Path:
        """The model after its first prediction, which makes its graph."""
        self._run("predict", self._model(method), self._photos[0][0])
        return self._model(method)

    def _ready(self, method: str) -> tuple[Path, Path]:
        """The model, and its exported file."""
        folder, file = self._warm(method), self._scratch / f"{method}.onnx"
        if not file.exists():
            run_command("export", folder, "--out", file)
        return folder, file

    def _int8(self, folder: Path) -> list[Path]:
        """The model's int8 file, unless `export` refuses it."""
        file, trial = folder.with_suffix(".int8.onnx"), self._list(self._training[:_INT8_TRIAL])
        try:
            run_command("export", folder, "--out", file, "--precision", "int8", "--images", trial)
        except UnconfoundError as error:
            note(f"No row for int8: {error}")
            return []
        return [file]

    def _fit(self, name: str, *flags: str, **places: Path) -> tuple[float, int]:
        listed, out = self._list(self._training), self._scratch / name
        return self._run("fit", listed, "--out", out, "--overwrite", *flags, **places)

    def _run(self, *arguments: object, **places: Path | None) -> tuple[float, int]:
        return run_command(*arguments, "--device", self._device, **places)

    def _turns(self, *processes: Callable[[], tuple[float, int]]) -> list[float]:
        rounds = [[run()[0] for run in processes] for _ in range(self._rounds)]
        return [statistics.median(times) for times in zip(*rounds, strict=True)]

    def _empty(self) -> Path:
        return self._scratch / uuid.uuid4().hex

    def _list(self, photos: list[tuple[Path, str]]) -> Path:
        path = self._empty().with_suffix(".csv")
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("path", "label"), *photos])
        return path

    def _paths(self, photos: list[tuple[Path, str]]) -> Path:
        path = self._empty()
        path.write_text(json.dumps([os.fspath(file) for file, _ in photos]))
        return path


def run_script(name: str, *arguments: object) -> tuple[float, int]:
    return run_python("-P", Path(__file__).with_name(name), *arguments)
