"""The interface of a method, and the registry of all of them."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from typing import Any, ClassVar, Self, TypeVar

from torch import Tensor, nn

from unconfound.backbones.encoder import Activation, Encoder
from unconfound.backbones.small import Shape
from unconfound.errors import UnconfoundError, unknown_name
from unconfound.methods.batch import ANY_CLASSES, Batch
from unconfound.settings import Regime
from unconfound.targets import Target


@dataclass(frozen=True)
class Needs:
    """What the training loop must put into each batch."""

    target: bool = False
    groups: bool = False
    balanced_groups: bool = False  # draw each class x group cell equally often
    context: bool = False
    background: bool = False
    classes: bool = False  # so neither a number nor several labels


@dataclass(frozen=True)
class Task:
    """The facts about the data that a method's layers are built from."""

    n_classes: int  # of logits: one for each class or label, or one for a number
    x_shape: Shape
    context_shape: Shape
    regime: Regime
    activation: Activation = "relu"
    n_groups: int = 0  # class x group cells that occur in training
    blocks: Mapping[str, slice] = field(default_factory=dict, hash=False)  # the named parts of x
    class_counts: tuple[int, ...] = ()  # known only while training, and only for classes
    background_width: int = 0  # of `Batch.background`; 0 without views
    target: Target = ANY_CLASSES


@dataclass(frozen=True)
class NoSettings:
    pass


class Method(nn.Module):
    """Layers, a loss and a predictor. The training loop does everything else."""

    name: ClassVar[str]
    summary: ClassVar[str] = ""
    reference: ClassVar[str] = ""
    Settings: ClassVar[type] = NoSettings
    needs: ClassVar[Needs] = Needs()
    # By regime: defaults of inherited or training settings that this method changes.
    defaults: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    blocks_of_views: ClassVar[tuple[str, ...]] = ("object", "object patches")  # that make up x
    removes_background = False  # from its predictions, by itself

    def __init__(self, encoder: Encoder, task: Task, settings: Any) -> None:
        super().__init__()
        self.task = task
        self.settings = settings
        self.encoder = encoder

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        """Named scalar terms, already weighted. Training minimises their sum."""
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        """Logits. In evaluation mode they must depend on neither chance nor the batch."""
        raise NotImplementedError

    def represent(self, x: Tensor) -> Tensor:
        """The semantic representation: what the prediction is made from."""
        return self.encoder(x)

    def without_encoder(self) -> Self:
        """The same weights, as a function of the encoder's output."""
        head = copy.copy(self)
        head._modules = head._modules | {"encoder": nn.Identity()}
        return head

    def finish(self, batches: Iterable[Batch]) -> None:
        """Complete the predictor from one shuffled pass over the training set, read as needed.

        Called on a copy, in evaluation mode, each time the model is validated.
        """

    def diagnostics(self) -> dict[str, float]:
        """Figures about the trained model that are worth saving with it."""
        return {}


_METHODS: dict[str, type[Method]] = {}
_ON_VIEWS: dict[str, type[Method]] = {}
M = TypeVar("M", bound=type[Method])


def register_method(method: M) -> M:
    """Make a method available by its `name` to `fit`, `bench` and `load`."""
    if method.name in _METHODS or method.name == "auto":
        raise UnconfoundError(f"A method named '{method.name}' exists. Give yours another name.")
    _METHODS[method.name] = method
    return method


def register_on_views(method: M) -> M:
    """The form that the method of this `name` takes on views. It has the same settings."""
    _ON_VIEWS[method.name] = method
    return method


@cache
def _load_installed_plugins() -> None:
    for plugin in entry_points(group="unconfound.plugins"):
        plugin.load()


def method_names() -> list[str]:
    _load_installed_plugins()
    return list(_METHODS)


def method_class(name: str, on_views: bool = False) -> type[Method]:
    if name not in method_names():
        raise unknown_name("method", name, [*_METHODS, "auto"])
    return _ON_VIEWS[name] if on_views and name in _ON_VIEWS else _METHODS[name]
