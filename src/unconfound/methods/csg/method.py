"""The Causal Semantic Generative model, and the supervised VAE that it is compared with.

Liu et al., Learning Causal Semantic Representation for Out-of-Distribution Prediction (2021).

Eqs. 2, 3, 5 and 48 are one objective. Let p be the training domain's prior and p' the prior
that prediction assumes: p itself (CSG), p(s) p(v) (CSG-ind) or the target's own (CSG-DA). Then

    w      = p(y | s) p(s, v) / p'(s, v)
    pi     = E_q[w]
    ELBO   = log pi + E_q[w log(p'(s, v) p(x | s, v) / q(s, v | x))] / pi

With one sample p' cancels and all of them are Eq. 2. `pi_weight` below 1, or `samples` above 1,
keeps p' in force.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from unconfound.backbones.encoder import Encoder
from unconfound.backbones.small import Shape, dense_layers
from unconfound.errors import UnconfoundError
from unconfound.methods.base import Method, Needs, Task, register_method
from unconfound.methods.batch import Batch
from unconfound.methods.csg.inference import InferenceNetwork, PosteriorKind
from unconfound.methods.csg.prior import LOG_SQRT_TWO_PI, GaussianPrior, fisher_divergence
from unconfound.methods.csg.unstated_choices import (
    AuthorsChoices,
    OneLogitFewer,
    SeparateDeviations,
)
from unconfound.methods.decoders import DecoderKind, make_decoder
from unconfound.settings import REGIMES, setting
from unconfound.targets import Number

# The authors' ELBO weight of 1e-4 on 784 pixels, kept in proportion for other sizes of x.
_ELBO_WEIGHT_TIMES_SIZE = 1e-4 * 784


@dataclass(frozen=True)
class SvaeSettings:
    s_dim: int = setting(64, "Size of the semantic factor s.", finetune=512, at_least=1)
    hidden: int = setting(256, "Width of the layer before s.", finetune=1024, at_least=2)
    dropout: float = setting(
        0.5, "Dropout on the encoder's output.", pixels=0.0, finetune=0.0, at_least=0, below=1
    )
    decoder: DecoderKind | None = setting(None, "mlp or dcgan; auto is dcgan above 64 px.")
    decoder_width: int = setting(256, "Width of the decoder's widest layer.", at_least=1)
    x_deviation: float = setting(0.3, "Deviation of p(x | s, v).", pixels=0.1, above=0)
    y_deviation: float = setting(
        0.5, "For a number: deviation of p(y | s), as a share of y's own.", above=0
    )
    z_deviation: float = setting(0.3, "Deviation of q(s, v | x), or its first value.", above=0)
    learn_deviation: bool = setting(True, "Let q(s, v | x) learn its deviation.")
    prior_mean: float = setting(0.5, "The prior's first mean.")
    prior_deviation: float = setting(0.5, "The prior's first deviation.", above=0)
    elbo_weight: float | None = setting(
        None, "Weight of the ELBO beside the cross-entropy; auto is 0.0784 / size of x.", at_least=0
    )
    pi_weight: float = setting(1.0, "Weight of log pi in the ELBO.", at_least=0, at_most=1)
    samples: int = setting(1, "Monte Carlo samples of (s, v) for each image.", at_least=1)


@dataclass(frozen=True)
class CsgSettings(SvaeSettings):
    v_dim: int = setting(32, "Size of the variation factor v.", finetune=128, at_least=1)
    prior_correlation: float = setting(
        0.0, "The prior's first correlation between s_i and v_i.", above=-1, below=1
    )
    posterior: PosteriorKind = setting(
        "layers",
        "s and v are layers of the network, linear read-outs, or read-outs that are coupled in q.",
    )


@dataclass(frozen=True)
class _AdaptationSettings:
    adaptation_weight: float | None = setting(
        None, "Weight of the target's ELBO (Eq. 4); auto is the ELBO weight.", at_least=0
    )


@dataclass(frozen=True)
class CsgDaSettings(AuthorsChoices, _AdaptationSettings, CsgSettings):
    pass


@dataclass(frozen=True)
class SvaeDaSettings(_AdaptationSettings, SvaeSettings):
    pass


@dataclass(frozen=True)
class Draws:
    """Samples of z = (s, v) from q, each with its log densities. All are samples x N."""

    z: Tensor
    log_q: Tensor
    log_x_given_z: Tensor

    def __getitem__(self, rows: slice) -> "Draws":
        return Draws(self.z[:, rows], self.log_q[:, rows], self.log_x_given_z[:, rows])


def usual_elbo_weight(x_shape: Shape) -> float:
    return _ELBO_WEIGHT_TIMES_SIZE / math.prod(x_shape)


def new_prior(start: SvaeSettings) -> GaussianPrior:
    v_dim, correlation = getattr(start, "v_dim", 0), getattr(start, "prior_correlation", 0.0)
    return GaussianPrior(start.s_dim, v_dim, start.prior_mean, start.prior_deviation, correlation)


def log_y_given_s(batch: Batch, logits: Tensor, settings: SvaeSettings) -> Tensor:
    """log p(y | s). For a number it is a Gaussian about the logit, but for a constant."""
    precision = settings.y_deviation**-2 if isinstance(batch.task, Number) else 1
    return precision * batch.log_likelihood(logits)


def in_float32(density: Callable[[Tensor], Tensor], z: Tensor) -> Tensor:
    """Triangular solves lose too much in half precision."""
    with torch.autocast(z.device.type, enabled=False):
        return density(z)


@register_method
class Csg(Method):
    name = "csg"
    summary = "Models a semantic and a variation factor, and predicts from the first."
    reference = "Liu et al., Learning Causal Semantic Representation (NeurIPS 2021), Eq. 2"
    Settings: ClassVar[type] = CsgSettings

    def __init__(self, encoder: Encoder, task: Task, settings: SvaeSettings) -> None:
        super().__init__(encoder, task, settings)
        self.s_dim, self.v_dim = settings.s_dim, getattr(settings, "v_dim", 0)
        if self.v_dim >= settings.hidden:
            raise UnconfoundError("v is part of the hidden layer, so set v_dim below hidden.")
        usual_weight = usual_elbo_weight(task.x_shape)
        self.elbo_weight = usual_weight if settings.elbo_weight is None else settings.elbo_weight

        self.dropout = nn.Dropout(settings.dropout)
        self.choices = choices = (
            settings if isinstance(settings, AuthorsChoices) else AuthorsChoices()
        )
        widths = (encoder.width, settings.hidden, self.s_dim)
        network = InferenceNetwork(
            widths,
            self.v_dim,
            task.activation,
            settings.z_deviation,
            settings.learn_deviation and not choices.separate_deviations,
            getattr(settings, "posterior", "layers"),
        )
        self.inference = (
            SeparateDeviations(network, widths) if choices.separate_deviations else network
        )
        linear = OneLogitFewer if choices.one_logit else nn.Linear
        self.classifier = linear(self.s_dim, task.n_classes)
        self.prior = new_prior(settings)
        # The decoder mirrors the inference network: s is widened, then joined by v.
        self.widen_s = dense_layers([self.s_dim, settings.hidden - self.v_dim], task.activation)
        self.decoder = make_decoder(
            settings.decoder, settings.hidden, settings.decoder_width, task.x_shape, task.activation
        )

    def factors(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The posterior means of s and v."""
        z = self.inference(self.encoder(x)).mean
        return z[:, : self.s_dim], z[:, self.s_dim :]

    def generate(self, s: Tensor, v: Tensor) -> Tensor:
        """The mean of p(x | s, v)."""
        return self.decoder(torch.cat([self.widen_s(s), v], dim=1))

    def represent(self, x: Tensor) -> Tensor:
        return self.factors(x)[0]

    def forward(self, x: Tensor) -> Tensor:
        return self.classifier(self.represent(x))

    def log_prediction_prior(self, z: Tensor) -> Tensor:
        """log p'(s, v)"""
        return self.prior.log_joint(z)

    def draw(self, x: Tensor) -> Draws:
        posterior = self.inference(self.dropout(self.encoder(x)))
        z, log_q = (
            posterior.centre() if self.choices.at_mean else posterior.sample(self.settings.samples)
        )
        s, v = z.flatten(0, 1).split([self.s_dim, self.v_dim], dim=1)
        generated = self.generate(s, v).float().reshape(*log_q.shape, -1)
        observed = self.encoder.to_reconstruct(x).flatten(1).expand_as(generated)
        squared_error = functional.mse_loss(generated, observed, reduction="none").sum(-1)
        deviation = self.settings.x_deviation
        normaliser = generated.shape[-1] * (math.log(deviation) + LOG_SQRT_TWO_PI)
        return Draws(z, log_q, -squared_error / (2 * deviation**2) - normaliser)

    def supervised_loss(self, batch: Batch, draws: Draws) -> dict[str, Tensor]:
        z, pi_weight = draws.z, self.settings.pi_weight
        log_samples = math.log(len(z))
        log_y = log_y_given_s(batch, self.classifier(z[..., : self.s_dim]), self.settings)
        log_prediction_prior = in_float32(self.log_prediction_prior, z)

        log_w = log_y
        if self._has_own_prediction_prior() and (pi_weight > 0 or len(z) > 1):
            log_w = log_w + in_float32(self.prior.log_joint, z) - log_prediction_prior
        log_pi = log_w.logsumexp(0) - log_samples
        log_ratio = log_prediction_prior + draws.log_x_given_z - draws.log_q
        elbo = pi_weight * log_pi + (log_w.softmax(0) * log_ratio).sum(0)

        terms = {
            "cross_entropy": -(log_y.logsumexp(0) - log_samples).mean(),
            "elbo": -self.elbo_weight * elbo.mean(),
        }
        if self._has_own_prediction_prior() and pi_weight < 1:
            # Only log pi trains p. What it gives up, p gets back from z held still.
            log_prior = in_float32(self.prior.log_joint, z.detach())
            terms["prior_fit"] = -self.elbo_weight * (1 - pi_weight) * log_prior.mean()
        return terms

    def _has_own_prediction_prior(self) -> bool:
        return type(self).log_prediction_prior is not Csg.log_prediction_prior

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        return self.supervised_loss(batch, self.draw(batch.x))


@register_method
class CsgInd(Csg):
    name = "csg-ind"
    summary = "CSG that predicts as if the two factors were independent."
    reference = "Liu et al., Learning Causal Semantic Representation (NeurIPS 2021), Eq. 3"
    defaults: ClassVar = {regime: {"pi_weight": 0.0} for regime in REGIMES}

    def log_prediction_prior(self, z: Tensor) -> Tensor:
        return self.prior.log_independent(z)


@register_method
class CsgDa(Csg):
    name = "csg-da"
    summary = "CSG that learns a new prior from unlabelled target images."
    reference = "Liu et al., Learning Causal Semantic Representation (NeurIPS 2021), Eqs. 4 and 5"
    Settings: ClassVar[type] = CsgDaSettings
    needs = Needs(target=True)
    defaults: ClassVar = {regime: {"pi_weight": 0.0} for regime in REGIMES}

    def __init__(self, encoder: Encoder, task: Task, settings: CsgDaSettings) -> None:
        super().__init__(encoder, task, settings)
        self.target_prior = new_prior(settings)
        weight = settings.adaptation_weight
        self.adaptation_weight = self.elbo_weight if weight is None else weight

    def log_prediction_prior(self, z: Tensor) -> Tensor:
        return self.target_prior.log_joint(z)

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        assert batch.target is not None
        if self.choices.separate_deviations:  # their batch norm takes each domain apart
            source, target = self.draw(batch.x), self.draw(batch.target.x)
        else:
            draws = self.draw(torch.cat([batch.x, batch.target.x]))
            source, target = draws[: len(batch.x)], draws[len(batch.x) :]
        log_prior = in_float32(self.target_prior.log_joint, target.z)
        target_elbo = log_prior + target.log_x_given_z - target.log_q
        terms = self.supervised_loss(batch, source)
        return terms | {"target_elbo": -self.adaptation_weight * target_elbo.mean()}

    def diagnostics(self) -> dict[str, float]:
        return {"fisher_divergence": fisher_divergence(self.prior, self.target_prior)}


@register_method
class Svae(Csg):
    name = "svae"
    summary = "A supervised VAE: CSG with no variation factor."
    reference = "Liu et al., Learning Causal Semantic Representation (NeurIPS 2021), Eq. 48"
    Settings: ClassVar[type] = SvaeSettings


@register_method
class SvaeDa(CsgDa):
    name = "svae-da"
    summary = "The supervised VAE, adapted to unlabelled target images as CSG-DA is."
    reference = Svae.reference
    Settings: ClassVar[type] = SvaeDaSettings
