"""Image classifiers that stay right when the site, background, colour or style changes."""

from typing import TYPE_CHECKING

from unconfound._version import __version__
from unconfound.console import UnconfoundWarning
from unconfound.errors import UnconfoundError
from unconfound.lazy_imports import lazy_names

if TYPE_CHECKING:
    from unconfound.classifier import Classifier
    from unconfound.export.runtime import ExportedModel
    from unconfound.regressor import Regressor

__all__ = [
    "Classifier",
    "ExportedModel",
    "Regressor",
    "UnconfoundError",
    "UnconfoundWarning",
    "__version__",
]

__getattr__ = lazy_names(
    __name__, Classifier="classifier", ExportedModel="export.runtime", Regressor="regressor"
)
