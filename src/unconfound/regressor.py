"""The scikit-learn regressor, of one number for each image."""

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import column_or_1d

from unconfound.data.hints import Hints
from unconfound.estimator import Estimator
from unconfound.pipeline.config import Config
from unconfound.settings import keywords_of

_OF_CLASSES = (
    "task",
    "describe",
    "positive",
    "sensitivity",
    "specificity",
    "abstain",
    "confidence",
)


class Regressor(RegressorMixin, Estimator):
    """Predicts a number from an image, and stays right when the background or colour changes.

    It takes `X` and its parameters as `Classifier` does, but for those that concern classes.

    Attributes
    ----------
    record_ : How the model was trained and chosen, as in model.json.
    """

    _tasks = ("number",)
    task = "number"

    @keywords_of(Config, Hints, but=_OF_CLASSES)
    def __init__(self, method: str = "auto", *, verbose: bool = False, **options: Any) -> None:
        self._keep_parameters(Regressor, method, verbose=verbose, **options)

    def predict(self, X: Any) -> np.ndarray:
        return self._answers(X)[:, 0]

    def predict_interval(self, X: Any) -> np.ndarray:
        """N x 2: the ends of an interval that holds the value for 90% of images like the data."""
        return self._answers(X)[:, 1:]

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """R². Without `y`, the values are those that `X` carries."""
        if y is None:
            X = self._labelled(X)
            y = X.labels
        return float(r2_score(y, self.predict(X), sample_weight=sample_weight))

    def _checked(self, y: Any) -> Any:
        return column_or_1d(y, warn=True)
