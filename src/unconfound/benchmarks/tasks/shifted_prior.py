"""Liu et al.'s Theorem 7 for a number: does CSG-ind beat plain regression when the prior shifts?

x comes from `KnownCsg`, and y = s + noise. The best predictor under any prior is E[s | x].
"""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from unconfound.benchmarks.benchmark import (
    Benchmark,
    Metric,
    Profile,
    Row,
    Scores,
    Trials,
    register_benchmark,
)
from unconfound.benchmarks.tasks.converging import as_batch, converge, give_true_weights
from unconfound.benchmarks.tasks.identifiability import NOISE, Identifiability
from unconfound.benchmarks.tasks.known_csg import KnownCsg, generate
from unconfound.data.examples import Examples
from unconfound.methods.csg import Csg
from unconfound.pipeline.config import Config
from unconfound.pipeline.fit import Fitted

_SOURCE = KnownCsg(NOISE, correlation=0.9)
_TESTS = {f"correlation {r}": replace(_SOURCE, correlation=r) for r in (0.9, 0.0, -0.5)}
_Y_NOISE = 0.3
_ITERATIONS = 300


def _for_a_number(name: str, summary: str) -> Profile:
    profile = Identifiability.profiles[name]
    settings = {**profile.settings, "y_deviation": _Y_NOISE}
    return replace(profile, summary=summary, settings=settings, by_method={})


_FROM_TRUTH = _for_a_number("from-truth", "each CSG starts as the true model, then takes L-BFGS")


def _examples(world: KnownCsg, count: int | None, seed: int) -> Examples:
    random = np.random.default_rng(seed)
    z = random.multivariate_normal([0, 0], world.covariance, count)
    x = generate(z) + world.noise * random.standard_normal(z.shape)
    y = z[:, 0] + _Y_NOISE * random.standard_normal(len(z))
    return Examples(x.astype(np.float32), y, task="number", label_names=("y",))


def _scores(predicted: np.ndarray, y: np.ndarray) -> Scores:
    error = float(np.square(predicted - y).mean())
    return {"error": error, "accuracy": 1 - error / float(y.var())}


@register_benchmark
class ShiftedPrior(Benchmark):
    name = "shifted-prior"
    summary = "A number from a known CSG, tested as the correlation of s and v moves from 0.9."
    notes = (
        "exact is the true model with the source's prior, solved by quadrature.",
        "csg-ind is Eq. 3 in full. csg-ind-default weights log pi by 0, as fit does.",
    )
    profiles: ClassVar = {
        "default": _for_a_number("default", "512 steps of Adam from a random start"),
        "from-truth": _FROM_TRUTH,
    }
    metrics: ClassVar = {
        "error": Metric("Mean squared error", is_fraction=False),
        "independent": Metric("The same under the independent prior: CSG-ind's ideal", False),
        "accuracy": Metric("R²"),
    }
    variants = (
        Row("exact", None),
        Row("csg-ind-default", "csg-ind", {"pi_weight": 0.0}),
    )
    rows = ("exact", "erm", "csg", "csg-ind", "csg-ind-default")
    allows_oracle = False
    _converged: Fitted | None = None  # One fit is scored on every split.

    def trials(self, row: Row) -> Trials:
        return {"source": list(_TESTS)}

    def training(self, trial: str) -> Examples:
        return _examples(_SOURCE, self.profile.training_images, seed=0)

    def test(self, split: str) -> Examples:
        return _examples(_TESTS[split], self.profile.test_images, seed=1)

    def score(self, fitted: Fitted, split: str, test: Examples) -> Scores:
        model, count = fitted.model, self.profile.training_images
        if self.profile == _FROM_TRUTH and fitted is not self._converged:
            if isinstance(model.method, Csg):
                slope = 1 / float(fitted.examples.labels.std())  # y is standardised.
                give_true_weights(model.method.cpu(), _SOURCE, _SOURCE, [slope])
            parts = fitted.examples, _examples(_SOURCE, count, seed=2)
            training, held_out = (as_batch(part, model.task) for part in parts)
            converge(model.method.cpu(), training, held_out, _ITERATIONS)
            self._converged = fitted
        return _scores(model.probabilities(test.inputs)[:, 0], test.labels)

    def score_untrained(self, config: Config, split: str, test: Examples) -> Scores:
        def under(prior: KnownCsg) -> Scores:
            return _scores(prior.posterior(np.asarray(test.inputs))[0][:, 0], test.labels)

        return under(_SOURCE) | {"independent": under(replace(_SOURCE, correlation=0))["error"]}
