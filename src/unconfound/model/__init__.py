"""A trained model: preprocessing, predictor and class names, saved as data."""

from unconfound.model.model import Model

__all__ = ["Model"]
