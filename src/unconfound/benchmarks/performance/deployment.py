"""A tuned fit, a first prediction, the small export and the server, each beside its baseline."""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import torchvision

from unconfound.backbones.graphs import convert, open_graph
from unconfound.backbones.sessions import open_session, run
from unconfound.backbones.towers import IMAGES, sample_photos
from unconfound.benchmarks.performance.photo_paths import PhotoPaths, run_script
from unconfound.benchmarks.performance.timing import Timing, in_turns, seconds
from unconfound.errors import UnconfoundError
from unconfound.training.devices import choose_device

_TUNED_ON, _CLIENTS = 320, 8
_REQUESTS = (500, 5000)


class Deployment(PhotoPaths):
    def tuning(self) -> Iterator[Timing]:
        """Give it images on which `auto` tunes. On others, tuning is asked for."""
        photos, out = self._photos[:_TUNED_ON], self._empty()
        for flags in ((), ("--set", "tune=true")):
            command = "fit", self._list(photos), "--out", out, "--overwrite", *flags
            ours, peak = self._run(*command, cache=self._empty())
            if json.loads((out / "model.json").read_bytes())["record"]["recipe"].get("tune"):
                break
        plain, _ = run_script("plain_tuning.py", self._paths(photos), choose_device(self._device))
        what = f"a tuned {' '.join(['auto', *flags])} on {len(photos)} photos, from an empty cache"
        yield Timing(what, ours, "240 eager float32 steps alone", plain, peak)

    def first_prediction(self) -> Iterator[Timing]:
        """Of the second of two models with the same backbones."""
        photo = self._new(1)[0][0]
        for kind, tune in (("frozen", "false"), ("tuned", "true")):
            for seed in "01":
                flags = "--seed", seed, "--set", f"tune={tune}", "--set", "tuning_steps=1"
                self._fit(kind, *flags)
                first, later = (self._run("predict", self._scratch / kind, photo)[0] for _ in "12")
            yield Timing(f"a new {kind} model's first predict", first, "a later one", later)

    def small(self) -> Iterator[Timing]:
        """ResNet-18's time does not depend on its weights."""
        ours, photos = open_session(self._small_file()), sample_photos((224, 224)) / 255
        theirs = open_graph(convert(torchvision.models.resnet18(), {IMAGES: photos}, ["logits"]))
        own = (sample_photos(tuple(ours.get_inputs()[0].shape[2:])) / 255)[:1].numpy()
        times = in_turns(
            lambda: run(ours, {IMAGES: own}), lambda: run(theirs, {IMAGES: photos[:1].numpy()}), 200
        )
        what = f"the small export ({self._small_file().stat().st_size / 1e6:.1f} MB) on one photo"
        yield Timing(what, times[0], "ResNet-18 at 224 px in float32", times[1])

    def serve(self) -> Iterator[Timing]:
        """Memory is measured with the small export, whose requests are the quickest."""
        model, photos = self._warm("auto"), self._new(self._count // 2)
        with _served(model) as (link, _):
            ours = seconds(lambda: _post(link, [file for file, _ in photos]))
        whole, start = (self._run("predict", model, self._list(p))[0] for p in (photos, photos[:1]))
        what = f"serve, {len(photos):,} photos from {_CLIENTS} clients"
        yield Timing(what, ours, "predict, less its time for one photo", whole - start)
        with _served(self._small_file()) as (link, process):
            for count, more in zip(_REQUESTS, np.diff([0, *_REQUESTS]), strict=True):
                files = [photos[n % len(photos)][0] for n in range(more)]
                took = seconds(lambda: _post(link, files))  # noqa: B023 (it is called at once)
                size = int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(process)]))
                what = f"serve, a request to the small export, up to the {count:,}th"
                yield Timing(what, took / more, peak_bytes=1024 * size)

    def _small_file(self) -> Path:
        if not (file := self._scratch / "small.onnx").exists():
            # Its time does not depend on how long it has learnt.
            flags = "--images", self._list(self._training), "--set", "steps=1"
            self._run("export", self._model("auto"), "--small", *flags, "--out", file)
        return file


@contextmanager
def _served(model: Path) -> Iterator[tuple[str, int]]:
    """The link and the process number of a server on this machine."""
    command = [sys.executable, "-m", "unconfound", "serve", str(model), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            if not (link := re.search(r"http://\S+", server.stdout.readline())):
                raise UnconfoundError("The server did not start. Install unconfound[serve].")
            yield link[0], server.pid
        finally:
            server.terminate()


def _post(link: str, files: list[Path]) -> None:
    with (
        httpx.Client(timeout=None, trust_env=False) as client,
        ThreadPoolExecutor(_CLIENTS) as pool,
    ):

        def send(file: Path) -> None:
            upload = {"file": (file.name, file.read_bytes())}
            client.post(f"{link}predict", files=upload).raise_for_status()

        list(pool.map(send, files))
