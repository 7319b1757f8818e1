"""Front-door adjustment. Mao et al., Causal Transportability for Visual Recognition (2022).

    P(y | do(x)) = sum_z P(z | x) sum_x' P(y | z, x') P(x')                               (Eq. 2)

In training, x' is another image with a like label, seen through a branch too weak for shape, so
the branch takes up the shortcut. Prediction averages E[y] over draws of x' from P(x').
"""

import copy
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import ClassVar, Literal, Self

import torch
from torch import Tensor, nn

from unconfound.backbones.encoder import Encoder
from unconfound.backbones.small import ConvEncoder
from unconfound.errors import UnconfoundError
from unconfound.methods.base import Method, Needs, Task, register_method
from unconfound.methods.batch import Batch
from unconfound.methods.decoders import DecoderKind, MapDecoder, make_decoder
from unconfound.methods.frontdoor import mediators
from unconfound.methods.frontdoor.branches import BranchKind, make_branch
from unconfound.settings import setting
from unconfound.stats.gaussian import synthetic
from unconfound.targets import Number

# Activations that are computed at once. A CPU is fastest while they fit in its cache.
_ACTIVATIONS_AT_ONCE = {"cpu": 2**19, "accelerator": 2**26}
_BATCHES_TO_RESCALE = 8


@dataclass(frozen=True)
class FrontDoorSettings:
    mediator: Literal["dropout", "noise", "vae", "map-vae"] = setting(
        "dropout", "Where z comes from: dropout, noise, vae or map-vae."
    )
    branch: BranchKind | None = setting(
        None, "How x' is seen: strided, conv3, conv5, projection, background, or none for z alone."
    )
    hidden: int = setting(256, "Width of the head's hidden layer.", finetune=1024, at_least=1)
    mediator_dropout: float = setting(0.5, "Rate of the dropout mediator.", at_least=0, below=1)
    noise_deviation: float = setting(0.1, "Deviation of the noise mediator.", at_least=0)
    z_dim: int = setting(32, "Size of the vae mediator's latent.", at_least=1)
    x_deviation: float = setting(
        0.5, "Deviation of the VAE's p(x | z). Larger makes z coarser.", pixels=0.1, above=0
    )
    decoder: DecoderKind | None = setting(None, "mlp or dcgan; auto is dcgan above 64 px.")
    decoder_width: int = setting(256, "Width of the VAE decoder's widest layer.", at_least=1)
    warm_up: float | None = setting(
        None,
        "Share of training for the VAE alone (auto: 0.25) or, without one, the head (auto: 0.03).",
        at_least=0,
        below=1,
    )
    components: int = setting(16, "Principal components in the background branch.", at_least=1)
    z_draws: int = setting(10, "N_i: draws of z in a prediction.", at_least=1)
    context_draws: int = setting(256, "N_j: draws of x' in a prediction.", at_least=1)


def _make_mediator(encoder: Encoder, task: Task, settings: FrontDoorSettings) -> mediators.Mediator:
    if settings.mediator == "dropout":
        return mediators.DropoutMediator(encoder, settings.mediator_dropout)
    if settings.mediator == "noise":
        return mediators.GaussianMediator(encoder, settings.noise_deviation)
    if settings.mediator == "vae":
        decoder = make_decoder(
            settings.decoder, settings.z_dim, settings.decoder_width, task.x_shape, task.activation
        )
        return mediators.VaeMediator(encoder, settings.z_dim, decoder, settings.x_deviation)
    if not isinstance(encoder, ConvEncoder):
        raise UnconfoundError(
            "The map-vae mediator needs the cnn or preact-resnet18 backbone. Set mediator=vae."
        )
    decoder = MapDecoder(encoder.stem_shape[0], task.x_shape)
    return mediators.MapVaeMediator(encoder, decoder, settings.x_deviation)


@register_method
class FrontDoor(Method):
    name = "frontdoor"
    summary = "Lets a weak side branch take up the shortcut, then averages it out."
    reference = "Mao et al., Causal Transportability for Visual Recognition (CVPR 2022), Eq. 2"
    Settings: ClassVar[type] = FrontDoorSettings
    needs = Needs(context=True)

    noise: Tensor
    bank: Tensor

    def __init__(self, encoder: Encoder, task: Task, settings: FrontDoorSettings) -> None:
        super().__init__(encoder, task, settings)
        self.mediator = _make_mediator(encoder, task, settings)
        usual_warm_up = 0.25 if isinstance(self.mediator, mediators.VaeMediator) else 0.03
        self.warm_up = usual_warm_up if settings.warm_up is None else settings.warm_up
        self.branch = self.new_branch()
        # The head's first layer is linear in (z, x'), so its two halves are applied apart.
        self.from_z = nn.Linear(self.mediator.width, settings.hidden)
        self.from_context = nn.Linear(self.branch.width, settings.hidden, bias=False)
        self.classifier = nn.Linear(settings.hidden, task.n_classes)
        self.register_buffer("noise", self.mediator.draw_noise(settings.z_draws))
        self.register_buffer("bank", torch.zeros(settings.context_draws, settings.hidden))

    def new_branch(self) -> Encoder:
        return make_branch(self.settings.branch, self.task.context_shape)

    def contexts(self, batch: Batch) -> Tensor:
        """The x' that goes with each x in training."""
        assert batch.context is not None
        return (
            self.encoder.to_reconstruct(batch.context) if batch.context.ndim == 2 else batch.context
        )

    def head(self, z_part: Tensor, context_part: Tensor) -> Tensor:
        """The logits of P(y | z, x')."""
        return self.classifier((z_part + context_part).relu_())

    def encode_context(self, context: Tensor) -> Tensor:
        return self.from_context(self.branch(context))

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        warming_up = batch.progress < self.warm_up
        z, vae_terms = self.mediator.training_sample(batch.x, warming_up)
        if vae_terms and warming_up:
            return vae_terms
        context_part = self.encode_context(self.contexts(batch))
        return vae_terms | self.head_loss(batch, self.from_z(z), context_part)

    def head_loss(self, batch: Batch, z_part: Tensor, context_part: Tensor) -> dict[str, Tensor]:
        return {"cross_entropy": batch.cross_entropy(self.head(z_part, context_part))}

    @torch.no_grad()
    def finish(self, batches: Iterable[Batch]) -> None:
        if not isinstance(self.task.target, Number):
            return self.draw_bank(batches)
        some = list(islice(batches, _BATCHES_TO_RESCALE))
        self.draw_bank(some)
        return self._rescale(some)

    def _rescale(self, batches: list[Batch]) -> None:
        """Averaging over x' pulls a number towards its mean. Least squares restores the spread."""
        y = torch.cat([batch.label for batch in batches])
        averaged = torch.cat([self(batch.x)[:, 0] for batch in batches])
        centred = averaged - averaged.mean()
        slope = centred @ y / (centred @ centred + 1e-6)
        self.classifier.weight.mul_(slope)
        self.classifier.bias.add_(y.mean() - torch.cat([self(b.x) for b in batches]).mean())

    def draw_bank(self, batches: Iterable[Batch]) -> None:
        encoded = self.bank[:0]
        for batch in batches:
            encoded = torch.cat([encoded, self.encode_context(self.contexts(batch))])
            if len(encoded) >= len(self.bank):
                break
        # A training set smaller than the bank is repeated to fill it.
        self.fill_bank(encoded[torch.arange(len(self.bank)) % len(encoded)])

    def fill_bank(self, encoded: Tensor) -> None:
        """Draw x' from a distribution fitted to these, so that the model keeps no image's own."""
        self.bank.copy_(torch.from_numpy(synthetic(encoded.float().cpu().numpy())))

    def without_encoder(self) -> Self:
        if isinstance(self.mediator, mediators.MapVaeMediator):
            raise UnconfoundError(
                "The map-vae mediator lies inside the encoder, so such a model cannot be adapted "
                "to a site. Fit with another mediator, or without a target."
            )
        head = super().without_encoder()
        head.mediator = copy.copy(self.mediator)
        object.__setattr__(head.mediator, "encoder", head.encoder)
        return head

    def represent(self, x: Tensor) -> Tensor:
        return self.mediator.centre(self.mediator.encode(x))

    def forward(self, x: Tensor) -> Tensor:
        code = self.mediator.encode(x)
        z = torch.stack([self.mediator.sample(code, noise) for noise in self.noise], dim=1)
        z_parts = self.from_z(z)
        if torch.jit.is_tracing():
            # An exported graph cannot loop over a batch of unknown size.
            given_z = torch.stack([self._over_bank(part) for part in z_parts.unbind(1)], dim=1)
        else:
            given_z = self._over_bank_in_chunks(z_parts.flatten(0, 1)).unflatten(0, z.shape[:2])
        return self.task.target.link(given_z.mean(1))

    def _over_bank_in_chunks(self, z_parts: Tensor) -> Tensor:
        budget = _ACTIVATIONS_AT_ONCE["cpu" if z_parts.is_cpu else "accelerator"]
        rows = max(1, budget // (len(self.bank) * max(self.classifier.weight.shape)))
        # Filled in place: small results kept between large temporaries fragment the heap.
        given_z = z_parts.new_empty(len(z_parts), self.task.n_classes, dtype=torch.float32)
        for start in range(0, len(z_parts), rows):
            given_z[start : start + rows] = self._over_bank(z_parts[start : start + rows])
        return given_z

    def _over_bank(self, z_part: Tensor) -> Tensor:
        """sum_x' E[y | z, x'] P(x')"""
        return self.task.target.mean(self.head(z_part.unsqueeze(1), self.bank).float()).mean(1)

    def spurious_logits(self, x: Tensor, context: Tensor) -> Tensor:
        """P(y | z, x') with the image as its own x' and z held still: what the branch sees."""
        return self.head(self.from_z(self.represent(x)).detach(), self.encode_context(context))
