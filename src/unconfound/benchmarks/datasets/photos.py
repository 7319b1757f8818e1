"""What the benchmarks of real photos share: their baselines, and scores by group."""

from typing import ClassVar

import numpy as np

from unconfound.backbones.views.lens import OBJECT_BACKBONE, open_lens
from unconfound.benchmarks.benchmark import Benchmark, Metric, Row, Scores, right_answers
from unconfound.benchmarks.datasets.groups import cell_accuracies
from unconfound.data.examples import Examples
from unconfound.data.images import Images
from unconfound.pipeline.config import Config
from unconfound.pipeline.fit import Fitted
from unconfound.pipeline.steps.zero_shot_prior import as_words
from unconfound.training.devices import choose_device

# Beside auto: its light form, plain training on its own backbones, and the class names alone.
PHOTO_ROWS = (
    Row("auto-light", "auto", product_defaults=True, backbone=OBJECT_BACKBONE),
    Row("erm-dinov2", "erm", {"blocks": "whole"}, product_defaults=True),
    Row("erm-siglip", "erm", {"blocks": "words"}, product_defaults=True),
    Row("erm-both", "erm", {"blocks": "whole,words"}, product_defaults=True),
    Row("names", None, product_defaults=True),
)
BY_GROUP = {"accuracy": Metric("Accuracy"), "worst_group_accuracy": Metric("Worst-group accuracy")}


class Photos(Benchmark):
    variants: ClassVar[tuple[Row, ...]] = PHOTO_ROWS

    def scores(self, right: np.ndarray, test: Examples) -> Scores:
        """From which of the test's images were answered rightly."""
        scores = {"accuracy": float(right.mean())}
        if "worst_group_accuracy" in self.metrics:
            scores["worst_group_accuracy"] = min(cell_accuracies(right, test).values())
        return scores

    def score(self, fitted: Fitted, split: str, test: Examples) -> Scores:
        return self.scores(right_answers(fitted, test), test)

    def score_untrained(self, config: Config, split: str, test: Examples) -> Scores:
        """SigLIP's zero-shot answers."""
        images, classes = test.inputs, np.unique(test.labels)
        assert isinstance(images, Images)
        words = config.settings.get("words", "auto")
        lens = open_lens(str(config.backbone), words, True, images, choose_device(config.device))
        assert lens is not None and lens.text is not None
        texts = lens.text.things(as_words(classes.tolist()))
        guesses = (lens.views(images)["words"] @ texts.T).argmax(1)
        return self.scores(classes[guesses] == test.labels, test)
