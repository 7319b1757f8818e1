"""What `check` compares new images with: a bounded summary of labelled ones. It holds no pixels."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from unconfound.backbones.features import Precision
from unconfound.data.examples import Examples
from unconfound.data.images import Images, Inputs, take
from unconfound.data.splits import encode
from unconfound.errors import UnconfoundError
from unconfound.inspection.check.changes import Measurements
from unconfound.inspection.check.phrases import PhraseCounts, own_lens
from unconfound.inspection.check.readings import Answers, Embedder, agreement
from unconfound.model.ood import Familiarity
from unconfound.model.predictor import Predictor
from unconfound.stats.folds import balanced_rows

_MOST_IMAGES = 2000
_MOST_HELD_OUT_VECTORS = 500
_CUE = "cue."


@dataclass(frozen=True, eq=False)
class Reference:
    class_counts: np.ndarray
    confidence: np.ndarray  # of the model's answers to held-out images
    correct: np.ndarray
    agreement: float | None  # of its heads, on those images
    familiarity: Familiarity | None
    cues: Measurements | None
    phrases: PhraseCounts | None = None

    @classmethod
    def of(
        cls,
        model: Predictor,
        embed: Embedder | None,
        training: Examples,
        held_out: Examples | None,
        probabilities: np.ndarray | None = None,
        precision: Precision = "float32",
    ) -> "Reference":
        """`held_out` may be `training` itself. `probabilities` are its own, if they are known."""
        rng, is_apart = np.random.default_rng(0), held_out is not training
        counts = np.bincount(encode(training.labels, model.classes), minlength=len(model.classes))
        held_out = training.subset([]) if held_out is None else held_out
        rows = rng.permutation(len(held_out))[:_MOST_IMAGES]
        sample = held_out.subset(rows)

        confidence, correct = np.empty(0, np.float32), np.empty(0, bool)
        if len(sample):
            answers = Answers.of(
                model.probabilities_in_pieces(sample.inputs)
                if probabilities is None
                else [probabilities[rows]]
            )
            confidence = answers.confidence
            correct = answers.predicted == encode(sample.labels, model.classes)

        familiarity = None
        if embed is not None:
            kept = balanced_rows(training.labels, _MOST_IMAGES, rng)
            known = _vectors(embed, training.inputs, kept)
            others = rows[:_MOST_HELD_OUT_VECTORS] if is_apart else rows[:0]
            usual = _vectors(embed, held_out.inputs, others) if len(others) else None
            familiarity = Familiarity.fit(known, usual)

        cues = Measurements.of(training.inputs) if isinstance(training.inputs, Images) else None
        agreeing = agreement(model, sample.inputs, precision)
        phrases = None
        if isinstance(training.inputs, Images) and (lens := own_lens(model)):
            phrases = PhraseCounts.of(lens, training.inputs, precision)
        return cls(counts, confidence, correct, agreeing, familiarity, cues, phrases)

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {name: getattr(self, name) for name in ("class_counts", "confidence", "correct")}
        if self.agreement is not None:
            arrays["agreement"] = np.array([self.agreement])
        if self.familiarity is not None:
            arrays |= self.familiarity.to_arrays()
        if self.cues is not None:
            arrays["measured_size"] = np.array(self.cues.size)
            arrays |= {_CUE + name: values for name, values in self.cues.by_cue.items()}
        return arrays | (self.phrases.to_arrays() if self.phrases else {})

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], n_classes: int) -> "Reference":
        try:
            counts, confidence, correct = (
                arrays[name] for name in ("class_counts", "confidence", "correct")
            )
            if counts.shape != (n_classes,) or confidence.shape != correct.shape:
                raise ValueError("The shapes do not fit.")
            cues = None
            if "measured_size" in arrays:
                height, width = arrays["measured_size"].tolist()
                by_cue = {k.removeprefix(_CUE): v for k, v in arrays.items() if k.startswith(_CUE)}
                cues = Measurements((height, width), by_cue)
            agreeing = float(arrays["agreement"][0]) if "agreement" in arrays else None
            familiarity, phrases = Familiarity.from_arrays(arrays), PhraseCounts.from_arrays(arrays)
            return cls(counts, confidence, correct, agreeing, familiarity, cues, phrases)
        except (LookupError, ValueError, TypeError) as error:
            raise UnconfoundError(
                "The model's summary of its training data is damaged. Restore the model from a "
                "copy, or give labelled images with --reference."
            ) from error


def _vectors(embed: Embedder, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
    return np.concatenate(list(embed(take(inputs, rows))))
