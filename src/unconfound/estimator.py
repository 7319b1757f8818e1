"""What `Classifier` and `Regressor` share: fitting, transforming, saving and loading."""

import inspect
import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import nn

from unconfound.commands._fit import run_fit, save
from unconfound.console import verbosity
from unconfound.data.checking import readable, without_bad
from unconfound.data.examples import Examples
from unconfound.data.images import Images, Inputs, decoded_with
from unconfound.data.reading import read_labelled, read_unlabelled
from unconfound.data.splits import evaluation_part
from unconfound.errors import UnconfoundError
from unconfound.model import Model
from unconfound.model.storage import load_model
from unconfound.pipeline.config import Config
from unconfound.pipeline.configure import make_config
from unconfound.report.fit import Evidence
from unconfound.training.devices import choose_device


class Estimator(TransformerMixin, BaseEstimator):
    _tasks: ClassVar[tuple[str, ...]]
    task: str | None
    verbose: bool

    def _keep_parameters(self, declared_by: type, *arguments: Any, **options: Any) -> None:
        given = inspect.signature(declared_by).bind(*arguments, **options)
        given.apply_defaults()
        self.__dict__.update(given.arguments)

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
        config, labels = self._config(), None if y is None else self._checked(y)
        others = {"groups": groups, "subjects": subjects, "val": val, "tasks": self._tasks}
        others |= {"target": target, "target_labels": target_labels}
        with verbosity(self.verbose):
            self._adopt(*run_fit(config, X, labels, others, out, overwrite, resume))
        if hasattr(self, "n_features_in_") and hasattr(X, "columns"):
            validate_data(self, X, skip_check_array=True)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The semantic representation: s for CSG, z for front-door, else the last hidden layer."""
        with verbosity(self.verbose):
            inputs = self._read(X)
            return self._model.representations(inputs)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """A name for each column of `transform`."""
        check_is_fitted(self)
        spec = self._model.frontend.preprocessing
        x = torch.zeros(1, *spec.x_shape, device=self._model.frontend.device)
        width, prefix = self._model.method.represent(x).shape[1], type(self).__name__.lower()
        return np.array([f"{prefix}{column}" for column in range(width)], dtype=object)

    def fit_transform(self, X: Any, y: Any = None, **fit_parameters: Any) -> np.ndarray:
        return self.fit(X, y, **fit_parameters).transform(X)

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
        own = cls._get_param_names()
        options = {name: value for name, value in vars(request).items() if value and name in own}
        options |= {name: tuple(value) for name, value in options.items() if type(value) is list}
        backbone = backbone or (request.backbone if spec.views else spec.backbone) or "auto"
        options |= {"backbone": backbone, "finetune": spec.kind == "finetune"}
        if model.task.name not in cls._tasks:
            other = "Regressor" if model.task.name == "number" else "Classifier"
            raise UnconfoundError(f"The model in {path} is of {model.task}. Use {other}.load.")
        estimator = cls(**options, device=device)._adopt(model, None)
        estimator.record_ = json.loads(json.dumps(estimator.record_))  # as the file has it
        return estimator

    def _config(self) -> Config:
        options = self.get_params(deep=False) | {"task": self.task}
        del options["verbose"]
        return make_config(**options)

    def _checked(self, y: Any) -> Any:
        """`y`, by scikit-learn's rules."""
        raise NotImplementedError

    def _adopt(self, model: Model, evidence: Evidence | None) -> Self:
        self._model, self._evidence = model, evidence
        self.record_ = model.record.to_json()
        for stale in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(stale, None)
        if model.frontend.preprocessing.kind == "embeddings":
            self.n_features_in_ = model.frontend.preprocessing.width
        return self

    def _answers(self, X: Any) -> np.ndarray:
        with verbosity(self.verbose):
            inputs = self._read(X)
            return self._model.probabilities(inputs).astype(np.float64)

    def _labelled(self, X: Any) -> Examples:
        """The part of `X` to score, with the labels that it carries."""
        check_is_fitted(self)
        config, task = self._config(), self._model.task
        given = read_labelled(X, hints=replace(config.reading, task=task.name).where_they_fit())
        return task.aligned(without_bad(evaluation_part(given), config.skip_bad))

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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
