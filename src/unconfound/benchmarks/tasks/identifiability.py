"""Liu et al.'s Theorems 6 to 8, measured on data from a CSG whose answers are known."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from unconfound.benchmarks.benchmark import (
    Benchmark,
    Metric,
    Profile,
    Row,
    Scores,
    Settings,
    Trials,
    register_benchmark,
)
from unconfound.benchmarks.tasks.converging import (
    as_batch,
    converge,
    give_true_weights,
    restarted,
    source_bound,
)
from unconfound.benchmarks.tasks.known_csg import (
    SLOPE,
    KnownCsg,
    Predictor,
    error_bound,
    fisher_divergence,
    leak,
)
from unconfound.data.examples import Examples
from unconfound.errors import UnconfoundError
from unconfound.methods.csg import Csg
from unconfound.model.model import Model
from unconfound.pipeline.config import Config
from unconfound.pipeline.fit import Fitted

NOISE, LOW_NOISE, FAINT_NOISE = 0.5, 0.2, 0.1
CORRELATIONS, TARGET_CORRELATION = (0.3, 0.9), -0.5
SOURCES = {
    f"noise-{noise}-correlation-{correlation}": KnownCsg(noise, correlation)
    for noise in (NOISE, LOW_NOISE, FAINT_NOISE)
    for correlation in CORRELATIONS
}

_METHODS = ("erm", "csg", "csg-ind", "csg-da")
_AT_LOW_NOISE = "-low-noise"
_NOISE_BY_ENDING = {_AT_LOW_NOISE: LOW_NOISE, "-faint-noise": FAINT_NOISE}


def _told(noise: float) -> Settings:
    """The true noise, in the standardised units that a decoder works in."""
    return {"x_deviation": round(noise / math.hypot(1, noise), 3)}


# Eqs. 2 to 5 in full, with the truth's two dimensions. Chosen by how well csg fitted the source.
_SETTINGS = {
    "s_dim": 1,
    "v_dim": 1,
    "hidden": 32,
    "decoder": "mlp",
    "decoder_width": 32,
    "activation": "gelu",
    "dropout": 0.0,
    "z_deviation": 0.1,
    "learn_deviation": True,
    "prior_mean": 0.5,
    "prior_deviation": 0.5,
    "prior_correlation": 0.0,
    "elbo_weight": 0.2,
    "pi_weight": 1.0,
    "samples": 4,
    "epochs": 16,
    "batch_size": 128,
    "optimiser": "adam",
    "lr": 0.05,
    "weight_decay": 0.0,
    "schedule": "cosine",
    "average": 0.0,
    "checks": 1,
    "val_fraction": 0.0,
    **_told(NOISE),
}


# The theorems speak of the ELBO alone, so here it outweighs the extra cross-entropy.
_CONVERGING = _SETTINGS | {
    "posterior": "coupled",
    "prior_mean": 0.0,
    "prior_deviation": 1.0,
    "elbo_weight": 10.0,
    "lr": 0.03,
}


@dataclass(frozen=True)
class _Converging(Profile):
    """The runner's fit is only a start, which L-BFGS takes further."""

    starts: int = 4
    iterations: int = 600
    from_truth: bool = False


def _target_of(split: str) -> KnownCsg:
    return replace(SOURCES[split], correlation=TARGET_CORRELATION)


def _examples(world: KnownCsg, count: int | None, seed: int) -> Examples:
    assert count is not None
    x, y = world.sample(count, np.random.default_rng(seed))
    return Examples(x.astype(np.float32), y.astype(str))


def _predictor(model: Model) -> Predictor:
    return lambda x: model.probabilities(x.astype(np.float32))[:, model.classes.index("1")]


def _scores(predictor: Predictor, split: str, test: Examples) -> Scores:
    x = np.asarray(test.inputs)
    predicted = predictor(x)
    return {
        "accuracy": float(((predicted > 0.5) == (test.labels == "1")).mean()),
        "leak": leak(predictor),
        "error": float(np.abs(predicted - _target_of(split).predict(x)).mean()),
    }


def _converged(
    fitted: Fitted, profile: _Converging, split: str, test: Examples
) -> tuple[Model, Scores]:
    """The model to score, and how well it fits the source. It reads no label of the target."""
    source, model = SOURCES[split], fitted.model
    if model.record.request.method not in _METHODS:
        raise UnconfoundError(f"This profile trains only {', '.join(_METHODS)}. Choose from those.")
    target = np.asarray(test.inputs) if model.method.needs.target else None
    held_out = as_batch(_examples(source, profile.training_images, seed=2), model.task)
    if profile.from_truth:
        give_true_weights(model.method.cpu(), source, _target_of(split), (0.0, SLOPE))
    else:
        starts = [model, *(restarted(fitted, target, i) for i in range(1, profile.starts))]
        model = max(starts, key=lambda start: source_bound(start.method.cpu(), held_out))

    method, scores = model.method, {"first_leak": leak(_predictor(model))}
    first = source_bound(method, held_out)
    training = as_batch(fitted.examples, model.task, target)
    last = converge(method, training, held_out, profile.iterations)
    if isinstance(method, Csg):
        true = float(source.log_density(held_out.x.numpy(), held_out.label.numpy()).mean())
        v_row = method.prior.factor().detach()[method.s_dim]
        scores |= {"first_shortfall": true - first, "shortfall": true - last}
        scores["correlation"] = float(v_row[: method.s_dim].norm() / v_row.norm())
    return model, scores


@register_benchmark
class Identifiability(Benchmark):
    name = "identifiability"
    summary = "Data from a known CSG: is s recovered, and do the error bounds hold?"
    notes = (
        f"The noise has deviation {NOISE}, or {LOW_NOISE} in the rows that end in {_AT_LOW_NOISE} "
        f"and {FAINT_NOISE} in those that end in -faint-noise. "
        f"Columns give the source's s-v correlation; the target's is {TARGET_CORRELATION}.",
        "The row exact is the true model with the source's prior, solved by quadrature.",
    )
    profiles: ClassVar = {
        "default": Profile(
            "one s, one v, and the true noise level given to the decoder",
            settings=_SETTINGS,
            by_method={"csg-da": {"adaptation_weight": 0.2}},
            training_images=4096,
            test_images=2048,
        ),
        "converged": _Converging(
            "a coupled q; the best of four starts, then L-BFGS, judged on held-out source data",
            settings=_CONVERGING,
            training_images=4096,
            test_images=2048,
        ),
        "from-truth": _Converging(
            "as converged, but each CSG starts once, as the true model",
            settings=_CONVERGING | {"epochs": 1},
            training_images=4096,
            test_images=2048,
            iterations=300,
            from_truth=True,
        ),
    }
    metrics: ClassVar = {
        "accuracy": Metric("Accuracy on the target"),
        "leak": Metric("Leak: the share of the prediction's variance that v causes (Theorem 6)"),
        "error": Metric("Mean distance from the target's exact predictor (Theorems 7 and 8)"),
        "bound": Metric("Theorem 7's bound on that distance"),
        "fisher_divergence": Metric("Fisher divergence between the priors", is_fraction=False),
        "shortfall": Metric("Nats from the source's ELBO up to the true log p(x, y)", False),
        "correlation": Metric("Size of the s-v correlation in the learned source prior", False),
        "first_leak": Metric("Leak before L-BFGS"),
        "first_shortfall": Metric("Shortfall before L-BFGS", is_fraction=False),
    }
    variants = (
        Row("exact", None),
        *(Row("exact" + end, None) for end in _NOISE_BY_ENDING),
        *(Row("erm" + end, "erm") for end in _NOISE_BY_ENDING),
        *(
            Row(name + end, name, _told(noise))
            for end, noise in _NOISE_BY_ENDING.items()
            for name in _METHODS[1:]
        ),
    )
    rows = tuple(name + end for end in (_AT_LOW_NOISE, "") for name in ("exact", *_METHODS))
    allows_oracle = False

    def trials(self, row: Row) -> Trials:
        from_truth = isinstance(self.profile, _Converging) and self.profile.from_truth
        if from_truth and row.method not in (None, *_METHODS[1:]):
            return {}
        noise = next((noise for end, noise in _NOISE_BY_ENDING.items() if end in row.name), NOISE)
        return {name: [name] for name, source in SOURCES.items() if source.noise == noise}

    def training(self, trial: str) -> Examples:
        return _examples(SOURCES[trial], self.profile.training_images, seed=0)

    def test(self, split: str) -> Examples:
        return _examples(_target_of(split), self.profile.test_images, seed=1)

    def score(self, fitted: Fitted, split: str, test: Examples) -> Scores:
        model = fitted.model
        of_training: Scores = {}
        if isinstance(self.profile, _Converging):
            model, of_training = _converged(fitted, self.profile, split, test)
        return _scores(_predictor(model), split, test) | model.method.diagnostics() | of_training

    def score_untrained(self, config: Config, split: str, test: Examples) -> Scores:
        source, target = SOURCES[split], _target_of(split)
        return _scores(source.predict, split, test) | {
            "bound": float(error_bound(source, target, np.asarray(test.inputs)).mean()),
            "fisher_divergence": fisher_divergence(source, target),
        }

    def columns(self, by_split: Mapping[str, float]) -> Mapping[str, float]:
        return {f"correlation {SOURCES[split].correlation}": v for split, v in by_split.items()}
