"""CSG on views: s makes the object view, and v is the background view.

As each view has one cause, the encoder need only give the evidence about s in the object view, a
Gaussian e(s | x). The posterior under any prior p' then follows exactly:

    q'(s | x) ∝ e(s | x) p'(s | v)

Training is Eq. 2 under the correlated prior, so v supplies what the background says about the
label, and e learns the rest. CSG-ind predicts under p(s), which leaves v out.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from unconfound.backbones.encoder import Encoder
from unconfound.backbones.small import dense_layers
from unconfound.errors import UnconfoundError
from unconfound.methods.background import BackgroundComponents
from unconfound.methods.base import Method, Needs, Task, register_on_views
from unconfound.methods.batch import Batch
from unconfound.methods.csg.method import (
    Csg,
    CsgDa,
    CsgDaSettings,
    CsgInd,
    CsgSettings,
    log_y_given_s,
    new_prior,
    usual_elbo_weight,
)
from unconfound.methods.csg.prior import LOG_SQRT_TWO_PI, GaussianPrior, fisher_divergence
from unconfound.methods.decoders import MlpDecoder

_PRIOR_SAMPLES = 8


@dataclass(frozen=True)
class LinearPosterior:
    """s ~ N(evidence A + v B + c, (root^T root)^-1)"""

    weight: Tensor  # A above B
    bias: Tensor
    root: Tensor

    def mean(self, evidence: Tensor, v: Tensor) -> Tensor:
        return torch.cat([evidence, v], dim=1) @ self.weight + self.bias

    def sample(self, evidence: Tensor, v: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """`count` x N draws of s, and log q(s | x) of each."""
        noise = torch.randn(count, *evidence.shape, device=evidence.device)
        spread = torch.linalg.solve_triangular(self.root.T, noise, upper=False, left=False)
        log_q = (self.root.diagonal().log() - 0.5 * noise.square() - LOG_SQRT_TWO_PI).sum(-1)
        return self.mean(evidence, v) + spread, log_q


def posterior(mean: Tensor, precision: Tensor, evidence_precision: Tensor) -> LinearPosterior:
    """Evidence about s, joined with a Gaussian prior over (s, v). With none it is p(s | v)."""
    s, own = slice(len(evidence_precision)), evidence_precision.diag()
    root = torch.linalg.cholesky_ex(precision[s, s] + own).L.T
    terms = torch.cat([own, -precision[s, s.stop :], (precision[s] @ mean)[:, None]], dim=1)
    solved = torch.cholesky_solve(terms, root, upper=True).T
    return LinearPosterior(solved[:-1], solved[-1], root)


@register_on_views
class CsgOnViews(Method):
    name, Settings = Csg.name, Csg.Settings
    needs = Needs(background=True)
    blocks_of_views: ClassVar[tuple[str, ...]] = ("object", "object patches", "background")
    defaults: ClassVar = {
        "features": {
            "s_dim": 16,
            "v_dim": 16,
            "prior_mean": 0,
            "prior_deviation": 1,
            "z_deviation": 1,
            "lr": 0.01,  # At the usual rate the prior hardly moves in so short a run.
        }
    }

    object_columns: Tensor
    weight: Tensor
    bias: Tensor

    def __init__(self, encoder: Encoder, task: Task, settings: CsgSettings) -> None:
        super().__init__(encoder, task, settings)
        if "background" in self.blocks_of_views and "background" not in task.blocks:
            raise UnconfoundError(
                f"On views {self.name} reads the block 'background'. Add it to blocks."
            )
        of_background = range(encoder.width)[task.blocks.get("background", slice(0))]
        columns = [column for column in range(encoder.width) if column not in of_background]
        self.register_buffer("object_columns", torch.tensor(columns), persistent=False)
        s_dim, v_dim, width = settings.s_dim, settings.v_dim, len(columns)
        weight = settings.elbo_weight
        self.elbo_weight = usual_elbo_weight((width,)) if weight is None else weight

        self.components = BackgroundComponents(task.background_width, v_dim)
        self.to_evidence = nn.Sequential(
            nn.Dropout(settings.dropout),
            dense_layers([width, settings.hidden], task.activation),
            nn.Linear(settings.hidden, s_dim),
        )
        start = torch.full((s_dim,), math.log(settings.z_deviation))
        self.log_deviation = nn.Parameter(start, requires_grad=settings.learn_deviation)
        self.classifier = nn.Linear(s_dim, task.n_classes)
        self.prior = new_prior(settings)
        self.decoder = MlpDecoder(s_dim, settings.decoder_width, (width,), task.activation)
        # The posterior mean that prediction uses. An exported graph cannot solve for it.
        self.register_buffer("weight", torch.eye(s_dim + v_dim, s_dim))
        self.register_buffer("bias", torch.zeros(s_dim))

    def evidence_precision(self) -> Tensor:
        return (-2 * self.log_deviation).exp()

    def posterior_under(self, prior: GaussianPrior) -> LinearPosterior:
        return posterior(prior.mean, prior.precision(), self.evidence_precision())

    def prediction_posterior(self) -> LinearPosterior:
        return self.posterior_under(self.prior)

    def _object(self, x: Tensor) -> Tensor:
        return self.encoder(x)[:, self.object_columns]

    def _v(self, x: Tensor) -> Tensor:
        return self.components(x[:, self.task.blocks["background"]])

    def draw(self, x: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        """Samples of s, and log(p(s, v) p(x | s) / q(s | x)) of each."""
        seen, deviation = self._object(x), self.settings.x_deviation
        evidence = self.to_evidence(seen)
        s, log_q = self.posterior_under(self.prior).sample(evidence, v, self.settings.samples)
        error = (self.decoder(s.flatten(0, 1)).unflatten(0, log_q.shape) - seen) / deviation
        log_x_given_s = -(0.5 * error.square() + math.log(deviation) + LOG_SQRT_TWO_PI).sum(-1)
        log_prior = self.prior.log_joint(torch.cat([s, v.expand(len(s), -1, -1)], dim=-1))
        return s, log_prior + log_x_given_s - log_q

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        assert batch.background is not None
        v = self.components(batch.background)
        s, log_ratio = self.draw(batch.x, v)
        log_w = log_y_given_s(batch, self.classifier(s), self.settings)
        log_y = log_w.logsumexp(0) - math.log(len(s))
        elbo = log_y + (log_w.softmax(0) * log_ratio).sum(0)
        return {
            "cross_entropy": -log_y.mean(),
            "elbo": -self.elbo_weight * elbo.mean(),
            # The evidence soon fits every training image, and would leave the prior unlearnt.
            "background_alone": -self.log_y_given_v(batch, v).mean(),
        }

    def log_y_given_v(self, batch: Batch, v: Tensor) -> Tensor:
        """log E_p(s | v) p(y | s): the model's own likelihood when the object is not seen."""
        none = v.new_zeros(len(v), self.settings.s_dim)
        given_v = posterior(self.prior.mean, self.prior.precision(), none[0])
        s, _ = given_v.sample(none, v, _PRIOR_SAMPLES)
        log_w = log_y_given_s(batch, self.classifier(s), self.settings)
        return log_w.logsumexp(0) - math.log(len(s))

    @torch.no_grad()
    def finish(self, batches: Iterable[Batch]) -> None:
        solved = self.prediction_posterior()
        self.weight.copy_(solved.weight)
        self.bias.copy_(solved.bias)

    def represent(self, x: Tensor) -> Tensor:
        evidence = self.to_evidence(self._object(x))
        return torch.cat([evidence, self._v(x)], dim=1) @ self.weight + self.bias

    def forward(self, x: Tensor) -> Tensor:
        return self.classifier(self.represent(x))


@register_on_views
class CsgIndOnViews(CsgOnViews):
    name = CsgInd.name
    blocks_of_views = Method.blocks_of_views
    removes_background = True

    def prediction_posterior(self) -> LinearPosterior:
        prior = self.prior
        return posterior(prior.mean, prior.independent_precision(), self.evidence_precision())

    def _v(self, x: Tensor) -> Tensor:
        """Under p(s) p(v) its weight is 0, so the background view need not be computed."""
        return x.new_zeros(x.shape[0], self.components.width)


@register_on_views
class CsgDaOnViews(CsgOnViews):
    name, Settings = CsgDa.name, CsgDa.Settings
    needs = Needs(target=True, background=True)

    def __init__(self, encoder: Encoder, task: Task, settings: CsgDaSettings) -> None:
        super().__init__(encoder, task, settings)
        self.target_prior = new_prior(settings)
        weight = settings.adaptation_weight
        self.adaptation_weight = self.elbo_weight if weight is None else weight

    def prediction_posterior(self) -> LinearPosterior:
        return self.posterior_under(self.target_prior)

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        assert batch.target is not None
        # EM for p' alone. With no labels, the ELBO would pull the evidence towards p'(s | v).
        with torch.no_grad():
            v, evidence = self._v(batch.target.x), self.to_evidence(self._object(batch.target.x))
            s, _ = self.posterior_under(self.target_prior).sample(evidence, v, 1)
        target_elbo = self.target_prior.log_joint(torch.cat([s[0], v], dim=1))  # but for a constant
        return super().loss(batch) | {"target_elbo": -self.adaptation_weight * target_elbo.mean()}

    def diagnostics(self) -> dict[str, float]:
        return {"fisher_divergence": fisher_divergence(self.prior, self.target_prior)}
