"""Each fast path beside the plain way to do the same thing."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor, nn

from unconfound.backbones.encoder import Standardiser
from unconfound.benchmarks.performance.deployment import Deployment
from unconfound.benchmarks.performance.extraction import extraction_times, second_fit
from unconfound.benchmarks.performance.photo_paths import SpeedSettings
from unconfound.benchmarks.performance.timing import Timing, empty_cache, in_turns, run_command
from unconfound.console import note
from unconfound.errors import unknown_name
from unconfound.methods import Task
from unconfound.methods.frontdoor.method import FrontDoor, FrontDoorSettings
from unconfound.model.recipe import Recipe
from unconfound.pipeline.configure import make_config
from unconfound.pipeline.inputs import read_data
from unconfound.pipeline.setup import set_up
from unconfound.pipeline.trainer import Trainer
from unconfound.settings import check_names, resolve
from unconfound.training.devices import choose_device, own_random_state, without_denormals

_STEPS_PER_ROUND = 20
_PAPERS_MLP = {
    "activation": "sigmoid",
    "widths": 400,
    "hidden": 200,
    "v_dim": 100,
    "s_dim": 50,
    "decoder_width": 400,
    "dropout": 0,
    "learn_deviation": False,
    "optimiser": "rmsprop",
    "batch_size": 128,
    "epochs": 100,
    "val_fraction": 0,
}


def measure_speed(
    data: Path | None,
    device_name: str,
    rows: Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
) -> Iterator[dict[str, Any]]:
    """`rows` names some of the groups below. They run in the order given."""
    device = choose_device(device_name)
    check_names(given := settings or {}, [SpeedSettings])
    with empty_cache() as scratch, own_random_state(device):
        paths = Deployment(data, device_name, resolve(SpeedSettings, "features", given), scratch)
        groups: dict[str, Callable[[], Iterable[Timing]]] = {
            "auto": paths.auto,  # first, as later rows use its model
            "predict-one-erm": partial(paths.predict_one, "erm"),
            "predict-many-erm": partial(paths.predict_many, "erm"),
            "predict-one-auto": partial(paths.predict_one, "auto"),
            "predict-many-auto": partial(paths.predict_many, "auto"),
            "tuning": paths.tuning,
            "first-predict": paths.first_prediction,
            "small": paths.small,
            "serve": paths.serve,
            "views": paths.views,
            "evaluate-erm": partial(paths.evaluate, "erm"),
            "evaluate-auto": partial(paths.evaluate, "auto"),
            "explain": paths.explain,
            "growth": paths.growth,
            "predict-growth-erm": partial(paths.predict_growth, "erm"),
            "predict-growth-auto": partial(paths.predict_growth, "auto"),
            "methods": partial(_methods, device_name),
            "features": partial(_features, data, device_name),
            "help": _help,
        }
        for name in rows:
            if name not in groups:
                raise unknown_name("row", name, groups)
        for name in rows or groups:
            yield from map(_row, groups[name]())


def _row(timing: Timing) -> dict[str, Any]:
    ours, theirs = timing.seconds, timing.its_seconds
    beside = f"; {timing.baseline}: {theirs:.4g} s" if theirs else ""
    peak = f", at most {timing.peak_bytes / 1e9:.3g} GB" if timing.peak_bytes else ""
    note(f"{timing.what}: {ours:.4g} s{peak}{beside}")
    return {
        "what": timing.what,
        "ms": 1e3 * ours,
        "baseline": timing.baseline,
        "its ms": 1e3 * theirs if theirs else "",
        "times faster": theirs / ours if theirs else "",
        "times as long": ours / theirs if theirs else "",
        "peak GB": timing.peak_bytes / 1e9 if timing.peak_bytes else "",
    }


def _methods(device: str) -> Iterator[Timing]:
    for method in ("csg", "csg-ind"):
        ours, products = _csg_step(method, device)
        yield Timing(f"one {method} step, one thread", ours, "its matrix products", products)
    ours, pairs = _front_door(choose_device(device))
    yield Timing("front-door, one image", ours, "concatenating every pair", pairs)


def _features(data: Path | None, device: str) -> Iterator[Timing]:
    for what, baseline, (ours, theirs) in extraction_times(data, choose_device(device)):
        yield Timing(what, ours, baseline, theirs)
    again, first, recomputed = second_fit(device)
    what = f"a second erm fit ({recomputed} images through the backbone)"
    yield Timing(what, again, "the first", first)


def _help() -> Iterator[Timing]:
    yield Timing(
        "unconfound --help", float(np.median([run_command("--help")[0] for _ in range(7)]))
    )


def _csg_step(method: str, device: str) -> tuple[float, float]:
    """The whole step of the real loop: batch, loss, gradients and optimiser."""
    images = np.random.default_rng(0).integers(256, size=(12_800, 28, 28), dtype=np.uint8)
    config = make_config(method=method, backbone="mlp", settings=_PAPERS_MLP, device=device)
    data = read_data(images, np.arange(len(images)) % 2, config)
    trainer = Trainer(set_up(data, config))
    run = trainer.new_run(trainer.job(Recipe(method), data.fold))
    layers = [module for module in run.method.modules() if isinstance(module, nn.Linear)]
    operands = [
        (layer.weight.detach(), *(torch.rand(128, n).to(run.device) for n in layer.weight.shape))
        for layer in layers
    ]

    def steps() -> None:
        for _ in range(_STEPS_PER_ROUND):
            run.step()

    def products() -> None:
        for _ in range(_STEPS_PER_ROUND):
            for number, (weight, gradient, inputs) in enumerate(operands):
                torch.mm(inputs, weight.T)
                torch.mm(gradient.T, inputs)
                if number:  # Pixels need no gradient.
                    torch.mm(gradient, weight)

    with threadpool_limits(1), without_denormals():
        ours, theirs = in_turns(steps, products, rounds=15)
    return ours / _STEPS_PER_ROUND, theirs / _STEPS_PER_ROUND


@torch.no_grad()
def _front_door(device: torch.device) -> tuple[float, float]:
    """z of 2,048, N_i of 10, N_j of 256, and the paper's Waterbirds head."""
    task = Task(2, (2048,), (3, 32, 32), "features")
    model = FrontDoor(Standardiser(2048), task, FrontDoorSettings(hidden=1024)).to(device).eval()
    x, context = torch.randn(8, 2048).to(device), torch.rand(256, 3, 32, 32).to(device)
    model.bank.copy_(model.encode_context(context))
    seen = model.branch(context)
    weight = torch.cat([model.from_z.weight, model.from_context.weight], dim=1)

    def concatenating() -> Tensor:
        def one_image(code: Tensor) -> Tensor:
            z = model.mediator.sample(code, model.noise)
            pairs = torch.cat([z.repeat_interleave(len(seen), 0), seen.repeat(len(z), 1)], dim=1)
            hidden = nn.functional.linear(pairs, weight, model.from_z.bias).relu()
            return model.classifier(hidden).softmax(1).mean(0)

        return torch.stack([one_image(code) for code in model.mediator.encode(x)])

    torch.testing.assert_close(model(x).exp(), concatenating())
    ours, theirs = in_turns(lambda: model(x), concatenating, rounds=5)
    return ours / len(x), theirs / len(x)
