"""A trained model: preprocessing, predictor and class names, saved as data."""

from typing import TYPE_CHECKING

from unconfound.lazy_imports import lazy_names

if TYPE_CHECKING:
    from unconfound.model.model import Model

__all__ = ["Model"]

__getattr__ = lazy_names(__name__, Model="model")
