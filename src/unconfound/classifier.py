"""The scikit-learn estimator that users hold."""

import inspect
import json
import os
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data
from torch import nn

from unconfound.commands._fit import run_fit, save
from unconfound.console import verbosity
from unconfound.data.checking import readable, without_bad
from unconfound.data.examples import Examples
from unconfound.data.hints import Hints
from unconfound.data.images import Images, Inputs, decoded_with
from unconfound.data.reading import read_labelled, read_unlabelled
from unconfound.data.splits import encode, evaluation_part
from unconfound.errors import UnconfoundError
from unconfound.model import Model
from unconfound.model.storage import load_model
from unconfound.pipeline.config import Config
from unconfound.pipeline.configure import make_config
from unconfound.report.fit import Evidence
from unconfound.settings import keywords_of
from unconfound.training.devices import choose_device


class Classifier(ClassifierMixin, TransformerMixin, BaseEstimator):
    """An image classifier that stays right when the background, colour or style changes.

    `X` is a folder of class folders or a CSV list (with no `y`), a list of paths or PIL images,
    an image array, a torch `Dataset`, or an (n, d) array of embeddings.

    The parameters are the flags of `unconfound fit`, with `_` for `-`. They differ only in these:

    backbone : It may also be an `nn.Module`.
    settings : What `--set` takes, as a dict such as `{"lr": 1e-3}`.
    concepts : One or several texts, as `--concept` takes them.
    describe : What class names mean, as a dict such as `{"a1": "a red apple"}`.
    verbose : Show progress on standard error.

    Attributes
    ----------
    classes_ : The labels, in the order of `predict_proba`'s columns.
    record_ : How the model was trained and chosen, as in model.json.
    """

    verbose: bool

    @keywords_of(Config, Hints)
    def __init__(self, method: str = "auto", *, verbose: bool = False, **options: Any) -> None:
        given = inspect.signature(Classifier).bind(method, verbose=verbose, **options)
        given.apply_defaults()
        vars(self).update(given.arguments)

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        target: Any = None,
        groups: Any = None,
        val: Any = None,
        subjects: Any = None,
        target_labels: Any = None,
        out: str | os.PathLike[str] | None = None,
        overwrite: bool = False,
        resume: bool = False,
    ) -> Self:
        """`target` is unlabelled. `val` carries its own labels, or is a pair (X, y).

        `subjects` names each row's patient or the like, who stays on one side of every split.
        `target_labels` is a few labelled target images: a list as `check` writes it, or as `val`.
        With `out`, the fit keeps checkpoints for `resume`, and saves the model there.
        """
        config, labels = self._config(), None if y is None else _label_array(y)
        others = {"groups": groups, "subjects": subjects, "val": val}
        others |= {"target": target, "target_labels": target_labels}
        with verbosity(self.verbose):
            self._adopt(*run_fit(config, X, labels, others, out, overwrite, resume))
        if hasattr(self, "n_features_in_") and hasattr(X, "columns"):
            validate_data(self, X, skip_check_array=True)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        with verbosity(self.verbose):
            inputs = self._read(X)
            return self._model.probabilities(inputs)[:, self._columns].astype(np.float64)

    def predict(self, X: Any) -> np.ndarray:
        """By the model's threshold, if it has one. With `abstain`, None is left to a person."""
        chosen, _, is_answered = self._decide(X)
        labels = self.classes_[self._columns.argsort()[chosen]]
        return np.where(is_answered, labels, None) if self._model.decision.aims.abstain else labels

    def _decide(self, X: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        probabilities = self.predict_proba(X)[:, self._columns.argsort()]
        return self._model.decision.decide(probabilities, self._model.classes)

    def transform(self, X: Any) -> np.ndarray:
        """The semantic representation: s for CSG, z for front-door, else the last hidden layer."""
        with verbosity(self.verbose):
            inputs = self._read(X)
            return self._model.representations(inputs)

    def fit_transform(self, X: Any, y: Any = None, **fit_parameters: Any) -> np.ndarray:
        return self.fit(X, y, **fit_parameters).transform(X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Accuracy. Without `y`, the labels are those that `X` carries."""
        if y is not None:
            chosen = self._decide(X)[0]
            labels = self.classes_[self._columns.argsort()[chosen]]
            return float(accuracy_score(y, labels, sample_weight=sample_weight))
        check_is_fitted(self)
        config = self._config()
        given = read_labelled(X, hints=config.reading.where_they_fit())
        examples = without_bad(evaluation_part(given), config.skip_bad)
        truth = encode(examples.labels, self._model.classes)
        predicted = self._decide(examples)[0]
        return float(accuracy_score(truth, predicted, sample_weight=sample_weight))

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the model folder that the command line reads."""
        check_is_fitted(self)
        with verbosity(self.verbose):
            save(self._model, self._evidence, Path(path).expanduser(), overwrite)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        backbone: str | nn.Module | None = None,
        device: str = "auto",
    ) -> Self:
        """`backbone` is your own module if the model used one, or where its backbone now lies."""
        model = load_model(Path(path).expanduser(), choose_device(device), backbone)
        request, spec = model.record.request, model.frontend.preprocessing
        options = {name: value for name, value in vars(request).items() if value}
        options |= {name: tuple(value) for name, value in options.items() if type(value) is list}
        backbone = backbone or (request.backbone if spec.views else spec.backbone) or "auto"
        options |= {"backbone": backbone, "finetune": spec.kind == "finetune"}
        classifier = cls(**options, device=device)
        classifier._adopt(model, None)
        classifier.record_ = json.loads(json.dumps(classifier.record_))  # as the file has it
        return classifier

    def _config(self) -> Config:
        options = self.get_params(deep=False)
        del options["verbose"]
        return make_config(**options)

    def _adopt(self, model: Model, evidence: Evidence | None) -> None:
        self._model, self._evidence = model, evidence
        self.record_ = model.record.to_json()
        labels = np.array(model.record.label_values or model.classes)
        # scikit-learn's metrics take the columns to be in sorted order.
        self._columns = labels.argsort()
        self.classes_ = labels[self._columns]
        for stale in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(stale, None)
        if model.frontend.preprocessing.kind == "embeddings":
            self.n_features_in_ = model.frontend.preprocessing.width

    def _read(self, X: Any) -> Inputs:
        check_is_fitted(self)
        inputs = read_unlabelled(X)
        if hasattr(self, "feature_names_in_") and not isinstance(X, Examples | Images):
            validate_data(self, X, reset=False, skip_check_array=True)
        return readable(decoded_with(inputs, self._model.decoding), skip_bad=False)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle leaves the training data behind."""
        state = dict(super().__getstate__())
        return state | {"_evidence": None} if "_evidence" in state else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle from an earlier release lacks the newer parameters."""
        super().__setstate__(Classifier().get_params() | {"_evidence": None} | state)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def _label_array(y: Any) -> np.ndarray:
    labels = column_or_1d(y, warn=True)
    kind = type_of_target(labels, input_name="y", raise_unknown=True)
    if kind not in ("binary", "multiclass"):
        raise UnconfoundError(f"Unknown label type: {kind}. Give one class name or number each.")
    return labels
