"""A backbone's files, and what a saved model keeps of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from unconfound.backbones import hub
from unconfound.backbones.architectures import Architecture, validate
from unconfound.backbones.describing import describe, describe_network
from unconfound.backbones.pretrained import checked_network, constructing
from unconfound.backbones.tokens import NoTokens, TokenBackbone, token_backbone
from unconfound.backbones.tunable import Tunable, tunable
from unconfound.errors import UnconfoundError


class NoViews(UnconfoundError):
    """The backbone cannot separate an object from its background."""


@dataclass(frozen=True)
class Pin:
    """What it takes to find the very same backbone again."""

    name: str
    revision: Annotated[str, Field(pattern=f"^{hub.COMMIT.pattern}$")] | None
    fingerprint: str  # of its weights
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    architecture: dict[str, Any] | None = None  # Format 2 left this to the backbone's config.json.


@dataclass(frozen=True)
class Checkpoint:
    pin: Pin
    folder: Path

    @classmethod
    def open(cls, name: str, extra: Sequence[str] = ()) -> "Checkpoint":
        with constructing(name, None):
            name, folder = hub.locate(name, extra)
            found, _ = describe(folder, name)
        normalisation = tuple(found["mean"]), tuple(found["std"])
        pin = Pin(name, hub.revision_of(folder), hub.hash_weights(folder), *normalisation, found)
        return cls(pin, folder)

    @classmethod
    def reopen(cls, pin: Pin, elsewhere: Sequence[str] = ()) -> "Checkpoint":
        return cls(
            pin, hub.find_again(pin.name, pin.revision, pin.fingerprint.__eq__, elsewhere)[0]
        )

    @cached_property
    def architecture(self) -> Architecture:
        found = self.pin.architecture or describe_network(self.folder)
        found = found | {"mean": list(self.pin.mean), "std": list(self.pin.std)}
        validate(found)
        return found

    def tunable(self, side: int) -> Tunable:
        return tunable(self.pin.name, self.architecture, side, self.folder)

    def token_backbone(self) -> TokenBackbone:
        """The network with frozen weights, which takes images of any size."""
        with constructing(self.pin.name, None, hub.NAME_A_COPY):
            network = checked_network(self.architecture, None, self.folder)
        try:
            return token_backbone(network.requires_grad_(False))
        except NoTokens as error:
            raise NoViews(f"{self.pin.name} cannot give views, as {error}.") from error
