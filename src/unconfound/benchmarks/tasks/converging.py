"""Training a small model to convergence: restarts, then L-BFGS on all the data at once.

The source's held-out bound makes every choice, for a CSG and for ERM alike.
"""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from unconfound.backbones.encoder import Standardiser
from unconfound.data.examples import Examples
from unconfound.methods.base import Method
from unconfound.methods.batch import Batch, TargetBatch
from unconfound.methods.csg import Csg
from unconfound.methods.csg.inference import Posterior
from unconfound.model.model import Model
from unconfound.pipeline.configure import make_config
from unconfound.pipeline.fit import Fitted, fit_model
from unconfound.pipeline.inputs import read_data
from unconfound.training.devices import derive_seed, generator, without_denormals

_ITERATIONS_BETWEEN_CHECKS = 50
_SAMPLES_FOR_THE_BOUND = 8


def as_batch(examples: Examples, target: np.ndarray | None = None) -> Batch:
    x, label = torch.tensor(np.asarray(examples.inputs)), torch.tensor(examples.labels.astype(int))
    unlabelled = None if target is None else TargetBatch(torch.tensor(target))
    return Batch(x, label, torch.arange(len(x)), target=unlabelled)


def restarted(fitted: Fitted, target: np.ndarray | None, number: int) -> Model:
    """The same fit, from other random weights."""
    asked = fitted.model.record.request
    seed = derive_seed(asked.seed, "restart", number) % 2**31
    config = make_config(method=asked.method, settings=asked.settings, seed=seed, device="cpu")
    examples = replace(fitted.examples, splits=None)
    return fit_model(read_data(examples, None, config, target=target), config).model


@dataclass(frozen=True)
class _Steady:
    """Stands in for q, with the same draws at every call, as a line search needs."""

    q: Posterior

    def sample(self, count: int) -> tuple[Tensor, Tensor]:
        """One draw for each example, turned evenly round a circle so that its errors cancel."""
        first, second = torch.randn(2, *self.q.mean.shape, generator=generator("steady"))
        if first.shape[1] == 2:  # In a plane, a quarter turn also evens out the directions.
            second = torch.stack([-first[:, 1], first[:, 0]], dim=1)
        angles = torch.arange(count).view(-1, 1, 1) * (2 * math.pi / count)
        return self.q.at(angles.cos() * first + angles.sin() * second)


@contextmanager
def _steady_draws(method: Method) -> Iterator[None]:
    if not isinstance(method, Csg):
        yield
        return
    with method.inference.register_forward_hook(lambda _network, _inputs, q: _Steady(q)):
        yield


@torch.no_grad()
def source_bound(method: Method, batch: Batch) -> float:
    """In nats for each example: a CSG's ELBO of p(x, y), or else log p(y | x)."""
    if not isinstance(method, Csg):
        return -float(batch.cross_entropy(method(batch.x)))
    # Whatever it was trained on, it is judged by the paper's objective.
    judged = copy.copy(method)
    judged.settings = replace(method.settings, samples=_SAMPLES_FOR_THE_BOUND, pi_weight=1.0)
    judged.elbo_weight = 1.0
    with _steady_draws(judged):
        elbo = -judged.supervised_loss(batch, judged.draw(batch.x))["elbo"]
    assert isinstance(method.encoder, Standardiser)
    return float(elbo - method.encoder.scale.log().sum())  # The decoder makes standardised x.


def minimiser(
    network: nn.Module, loss: Callable[[], Tensor], iterations: int
) -> Callable[[], object]:
    """Each call of the result takes that many more steps of L-BFGS."""
    optimiser = torch.optim.LBFGS(
        network.parameters(),
        max_iter=iterations,
        history_size=30,
        tolerance_change=0,
        line_search_fn="strong_wolfe",
    )

    def with_gradient() -> Tensor:
        optimiser.zero_grad()
        value = loss()
        value.backward()
        return value.detach()

    return lambda: optimiser.step(with_gradient)


def converge(method: Method, training: Batch, held_out: Batch, iterations: int) -> float:
    """Minimise the method's own loss. Keeps the weights with the best bound, and returns that."""

    def loss() -> Tensor:
        with _steady_draws(method):
            return torch.stack(list(method.loss(training).values())).sum()

    descend = minimiser(method, loss, _ITERATIONS_BETWEEN_CHECKS)
    best, weights = source_bound(method, held_out), copy.deepcopy(method.state_dict())
    with without_denormals():
        for _ in range(iterations // _ITERATIONS_BETWEEN_CHECKS):
            descend()
            if (bound := source_bound(method, held_out)) > best:
                best, weights = bound, copy.deepcopy(method.state_dict())
    method.load_state_dict(weights)
    return best
