"""One model of a source, to be checked on many targets and taught from each."""

from collections.abc import Callable

import numpy as np
from torch import Tensor

from unconfound.data.examples import Examples
from unconfound.data.splits import encode
from unconfound.inspection.check.reference import Reference, own_embedder
from unconfound.inspection.check.result import Check
from unconfound.inspection.check.running import check_inputs
from unconfound.model import Model
from unconfound.model.recipe import Recipe
from unconfound.pipeline.adaptation import adapted
from unconfound.pipeline.config import Config
from unconfound.pipeline.inputs import read_data
from unconfound.pipeline.record import make_record
from unconfound.pipeline.setup import set_up
from unconfound.pipeline.trainer import Trainer


class SourceModel:
    """`check`'s own rules, on features in the precision of training."""

    def __init__(self, source: Examples, config: Config) -> None:
        setup = set_up(read_data(source, None, config), config)
        self._trainer, self._precision = Trainer(setup), setup.datasets.precision
        self._method = "view-probes" if config.method == "auto" else config.method
        trained = self._trainer.train(self._recipe(self._trainer))
        data, held_out = setup.data, self._trainer.held_out(trained, setup.data.fold.val)
        record = make_record(self._trainer, trained, None, None, None, {})
        task = data.task.calibrated(held_out.logits, held_out.label)
        self._model = Model(task, setup.frontend, trained.method, record)
        training = data.examples.subset(data.fold.train.numpy())
        self._model.fit_statistics(training)
        validation = data.examples.subset(data.fold.val.numpy())
        self._embed = own_embedder(self._model)
        self._reference = Reference.of(self._model, self._embed, training, validation)

    def right(
        self, test: Examples, target: Examples | None = None, labels: Examples | None = None
    ) -> np.ndarray:
        """Which answers are right, after learning from `target`'s images or from `labels`."""
        model = self._model
        if target or labels:
            model = adapted(model, target.inputs if target else None, labels)
        guesses = self._apply(model.logits, test).argmax(1)
        return guesses == encode(test.labels, self._model.classes)

    def check(self, test: Examples, to_label: int = 1) -> Check:
        return check_inputs(self._model, test.inputs, self._reference, self._embed, to_label, False)

    def _recipe(self, trainer: Trainer) -> Recipe:
        return Recipe(self._method).taking(**trainer.requested(self._method))

    def _apply(self, function: Callable[[Tensor], Tensor], examples: Examples) -> np.ndarray:
        return np.concatenate(list(self._model.apply(function, examples.inputs, self._precision)))
