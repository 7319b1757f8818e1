"""Training a small model to convergence: restarts or the true weights, then full-batch L-BFGS.

The source's held-out bound makes every choice, for a CSG and for ERM alike.
"""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from unconfound.backbones.encoder import Standardiser
from unconfound.benchmarks.tasks.known_csg import KnownCsg, generate
from unconfound.data.examples import Examples
from unconfound.errors import UnconfoundError
from unconfound.methods.base import Method
from unconfound.methods.batch import Batch, TargetBatch
from unconfound.methods.csg.inference import Posterior
from unconfound.methods.csg.method import Csg, CsgDa, CsgInd
from unconfound.methods.csg.prior import GaussianPrior
from unconfound.model.model import Model
from unconfound.pipeline.configure import make_config
from unconfound.pipeline.fit import Fitted, fit_model
from unconfound.pipeline.inputs import read_data
from unconfound.targets import Target
from unconfound.training.devices import derive_seed, generator, without_denormals

_ITERATIONS_BETWEEN_CHECKS = 50
_SAMPLES_FOR_THE_BOUND = 8


def as_batch(examples: Examples, task: Target, target: np.ndarray | None = None) -> Batch:
    x, label = map(torch.tensor, (np.asarray(examples.inputs), task.encode(examples.labels)))
    unlabelled = None if target is None else TargetBatch(torch.tensor(target))
    return Batch(x, label, torch.arange(len(x)), target=unlabelled, task=task)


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


_POINTS, _ITERATIONS = 512, 400


def give_true_weights(
    method: Method, source: KnownCsg, target: KnownCsg, slopes: Sequence[float]
) -> None:
    """The priors and the logits' slopes in s are set. The decoder and q are fitted to the truth."""
    assert isinstance(method, Csg) and isinstance(method.encoder, Standardiser)
    if (method.s_dim, method.v_dim) != (1, 1) or method.settings.posterior == "layers":
        raise UnconfoundError(
            "The true model has one s and one v, both unbounded. Keep s_dim and v_dim at 1, and "
            "set posterior to linear or coupled."
        )
    with torch.no_grad():
        method.encoder.get_buffer("scale").fill_(source.noise / method.settings.x_deviation)
        method.classifier.get_parameter("weight").copy_(torch.tensor(slopes)[:, None])
        method.classifier.get_parameter("bias").zero_()
    method.prior = GaussianPrior(1, 1, 0.0, 1.0, source.correlation)

    # q is the posterior under the prior that the method predicts with.
    independent = replace(source, correlation=0.0)
    assumed = independent if isinstance(method, CsgInd) else source
    if isinstance(method, CsgDa):
        assumed = target
        method.target_prior = GaussianPrior(1, 1, 0.0, 1.0, target.correlation)

    random = np.random.default_rng(0)
    x = np.concatenate([world.sample(_POINTS, random)[0] for world in (source, independent)])
    mean, covariance = assumed.posterior(x)
    _fit_posterior(method, _tensor(x), _tensor(mean), _tensor(covariance))
    _fit_decoder(method, mean + source.noise * random.standard_normal(mean.shape))


def _tensor(values: np.ndarray) -> Tensor:
    return torch.tensor(values, dtype=torch.float32)


def _fit_posterior(method: Csg, x: Tensor, mean: Tensor, covariance: Tensor) -> None:
    """Without a coupling, q gets the deviations that are best for a diagonal Gaussian."""
    precision = covariance.inverse()
    deviation = precision.diagonal(dim1=1, dim2=2).rsqrt()
    if method.settings.posterior == "coupled":
        deviation[:, 1] = covariance[:, 1, 1].sqrt()
    shared = covariance[:, 0, 1] / deviation[:, 1]

    def loss() -> Tensor:
        q = method.inference(method.encoder(x))
        error = mse_loss(q.mean, mean) + mse_loss(q.deviation.expand_as(mean), deviation)
        if q.coupling is not None:
            error = error + mse_loss(q.coupling.flatten() * deviation[:, 0], shared)
        return error.log()  # Keeps the gradient's size as the error vanishes.

    minimiser(method.inference, loss, _ITERATIONS)()


def _fit_decoder(method: Csg, z: np.ndarray) -> None:
    (s, v), x = _tensor(z).split([1, 1], dim=1), method.encoder(_tensor(generate(z)))
    decoder = torch.nn.ModuleList([method.widen_s, method.decoder])
    minimiser(decoder, lambda: mse_loss(method.generate(s, v), x).log(), _ITERATIONS)()
