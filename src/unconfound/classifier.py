"""The scikit-learn classifier, of one class or of several labels for each image."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import column_or_1d

from unconfound.data.hints import Hints
from unconfound.errors import UnconfoundError
from unconfound.estimator import Estimator
from unconfound.model import Model
from unconfound.pipeline.config import Config
from unconfound.report.fit import Evidence
from unconfound.settings import keywords_of
from unconfound.targets import Labels


class Classifier(ClassifierMixin, Estimator):
    """An image classifier that stays right when the background, colour or style changes.

    `X` is a folder of class folders or a CSV list (with no `y`), a list of paths or PIL images,
    an image array, a torch `Dataset`, or an (n, d) array of embeddings. For several labels, `y` is
    an (n, labels) array of 1, 0 and NaN for unknown.

    The parameters are the flags of `unconfound fit`, with `_` for `-`. They differ only in these:

    backbone : It may also be an `nn.Module`.
    settings : What `--set` takes, as a dict such as `{"lr": 1e-3}`.
    concepts : One or several texts, as `--concept` takes them.
    describe : What class names mean, as a dict such as `{"a1": "a red apple"}`.
    verbose : Show progress on standard error.

    Attributes
    ----------
    classes_ : The classes or labels, in the order of `predict_proba`'s columns.
    record_ : How the model was trained and chosen, as in model.json.
    """

    _tasks = ("classes", "labels")

    @keywords_of(Config, Hints)
    def __init__(self, method: str = "auto", *, verbose: bool = False, **options: Any) -> None:
        self._keep_parameters(Classifier, method, verbose=verbose, **options)

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._answers(X)[:, self._columns]

    def predict(self, X: Any) -> np.ndarray:
        """Each row's class, which with `abstain` may be None, or its labels as 1 and 0."""
        answers, task, decision = self._answers(X), self._model.task, self._model.decision
        if isinstance(task, Labels):
            return task.present(answers).astype(np.int64)
        chosen, _, is_answered = decision.decide(answers, task.names)
        labels = self.classes_[self._columns.argsort()[chosen]]
        return np.where(is_answered, labels, np.array(None)) if decision.aims.abstain else labels

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Accuracy; with several labels, the share of rows whose known labels are all right.

        Without `y`, the labels are those that `X` carries. Rows count even if it would abstain.
        """
        if y is None:
            X = self._labelled(X)
        answers, task = self._answers(X), self._model.task
        if isinstance(task, Labels):
            truth = X.labels if y is None else np.asarray(self._checked(y), dtype=float)
            is_right = ((task.present(answers) == truth) | np.isnan(truth)).all(1)
            return float(np.average(is_right, weights=sample_weight))
        names = np.array(task.names) if y is None else self.classes_[self._columns.argsort()]
        chosen = names[self._model.decision.choose(answers, task.names)]
        truth = X.labels if y is None else y
        return float(accuracy_score(truth, chosen, sample_weight=sample_weight))

    def _checked(self, y: Any) -> Any:
        y = y.toarray() if hasattr(y, "toarray") else y
        if self.task == "labels":
            return y
        shape = y.shape if hasattr(y, "shape") else np.asarray(y).shape
        if len(shape) == 2 and shape[1] > 1:
            return y
        labels = column_or_1d(y, warn=True)
        kind = type_of_target(labels, input_name="y", raise_unknown=True)
        if kind not in ("binary", "multiclass"):
            raise UnconfoundError(
                f"Unknown label type: {kind}. Give one class name or number each, or use Regressor."
            )
        return labels

    def _adopt(self, model: Model, evidence: Evidence | None) -> Self:
        labels = np.array(model.record.label_values or model.classes)
        self._columns = np.arange(len(labels))
        if not isinstance(model.task, Labels):
            self._columns = labels.argsort()  # as scikit-learn's metrics take them
        elif model.classes == list(map(str, self._columns)):
            labels = self._columns
        self.classes_ = labels[self._columns]
        return super()._adopt(model, evidence)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
