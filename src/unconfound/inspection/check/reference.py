"""What `check` compares new images with: statistics of labelled ones, and nothing of any one."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from unconfound.data.examples import Examples
from unconfound.data.images import Images, Inputs, take
from unconfound.errors import UnconfoundError
from unconfound.inspection.answers import Answers, label_shares
from unconfound.inspection.check.changes import CueQuantiles, PhraseCounts, own_views
from unconfound.inspection.metrics import Tally
from unconfound.model import Model
from unconfound.model.ood import Familiarity
from unconfound.model.predictor import Predictor
from unconfound.stats.folds import balanced_rows

_MOST_IMAGES = 2000
_MOST_HELD_OUT_VECTORS = 500
_QUANTILES, _ROWS_IN_FORMAT_2 = "quantiles.", "cue."

# Inputs to their places in the space where `Familiarity` measures, some rows at a time.
Embedder = Callable[[Inputs], Iterator[np.ndarray]]


def own_embedder(model: Predictor) -> Embedder | None:
    return partial(model.apply, model.familiarity_vectors) if isinstance(model, Model) else None


@dataclass(frozen=True, eq=False)
class Reference:
    shares: np.ndarray  # of each class or label
    held_out: Tally  # the model's answers to labelled images that it was not trained on
    confidence: float  # their mean
    familiarity: Familiarity | None = None
    cues: CueQuantiles | None = None
    phrases: PhraseCounts | None = None
    harmless: tuple[str, ...] = ()  # cues that did not predict the label, or were trained out

    @classmethod
    def of(
        cls,
        model: Predictor,
        embed: Embedder | None,
        training: Examples,
        held_out: Examples | None,
        answers: Answers | None = None,
    ) -> "Reference":
        """`held_out` may be `training` itself. `answers` are its own, if they are known."""
        task, rng, others = model.task, np.random.default_rng(0), None
        y = task.encode(training.labels)

        def vectors(examples: Examples, rows: np.ndarray) -> np.ndarray:
            assert embed is not None
            return np.concatenate(list(embed(take(examples.inputs, rows))))

        tally, confidence = Tally(0, 0), 0.0
        if held_out:
            rows = rng.permutation(len(held_out))[:_MOST_IMAGES]
            sample = held_out if answers else held_out.subset(rows)
            answers = answers or Answers.of(model, sample.inputs)
            tally = Tally.of(answers.are_right(sample.labels))
            confidence = float(answers.confidence.mean())
            if embed and held_out is not training:
                others = vectors(held_out, rows[:_MOST_HELD_OUT_VECTORS])
        kept = balanced_rows(task.strata(y), _MOST_IMAGES, rng)
        familiarity = Familiarity.fit(vectors(training, kept), others) if embed else None
        found = cls(label_shares(task, y), tally, confidence, familiarity)
        if not isinstance(images := training.inputs, Images):
            return found
        phrases = PhraseCounts.of(views, images) if (views := own_views(model)) else None
        return replace(found, cues=CueQuantiles.of(images), phrases=phrases)

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {
            "shares": self.shares,
            "held_out": np.array([self.held_out.correct, self.held_out.count, self.confidence]),
            "harmless": _bytes(self.harmless),
        }
        if cues := self.cues:
            arrays["measured"] = np.array([cues.images, *cues.size])
            arrays |= {_QUANTILES + name: values for name, values in cues.by_cue.items()}
        if phrases := self.phrases:  # The phrases are saved too, so that the vocabulary can grow.
            arrays["phrases"] = _bytes(tuple(phrases.counts))
            arrays["phrase_counts"] = np.array([phrases.images, *phrases.counts.values()])
        return arrays | (self.familiarity.to_arrays() if self.familiarity else {})

    @classmethod
    def kept_in(cls, model: Predictor) -> "Reference | None":
        if not (isinstance(model, Model) and model.reference):
            return None
        try:
            arrays = model.reference
            found = cls._read(arrays if "held_out" in arrays else _from_format_2(arrays))
            if len(found.shares) not in (0, len(model.classes)):
                raise ValueError("The shapes do not fit.")
        except (LookupError, ValueError, TypeError) as error:
            raise UnconfoundError(
                "The model's summary of its training data is damaged. Restore the model from a "
                "copy, or give labelled images with --reference."
            ) from error
        return found

    @classmethod
    def _read(cls, arrays: Mapping[str, np.ndarray]) -> "Reference":
        correct, count, confidence = arrays["held_out"].tolist()
        cues = phrases = None
        if "measured" in arrays:
            images, height, width = arrays["measured"].tolist()
            cues = CueQuantiles(images, (height, width), _under(_QUANTILES, arrays))
        elif "measured_size" in arrays:
            size = tuple(arrays["measured_size"].tolist())
            cues = CueQuantiles.of_rows(_under(_ROWS_IN_FORMAT_2, arrays), size)
        if "phrases" in arrays:
            images, *counts = arrays["phrase_counts"].tolist()
            phrases = PhraseCounts(
                images, dict(zip(_lines(arrays["phrases"]), counts, strict=True))
            )
        tally, rule = Tally(int(correct), int(count)), Familiarity.from_arrays(arrays)
        harmless = _lines(arrays["harmless"])
        return cls(arrays["shares"], tally, confidence, rule, cues, phrases, harmless)


def _from_format_2(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Format 2 kept each held-out answer."""
    counts, correct, confidence = (arrays[key] for key in ("class_counts", "correct", "confidence"))
    held_out = np.array([correct.sum(), len(correct), confidence.sum() / max(1, len(correct))])
    return {**arrays, "shares": counts / counts.sum(), "held_out": held_out, "harmless": _bytes(())}


def _under(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {key.removeprefix(prefix): x for key, x in arrays.items() if key.startswith(prefix)}


def _bytes(lines: tuple[str, ...]) -> np.ndarray:
    return np.array(list("\n".join(lines).encode()), np.uint8)


def _lines(array: np.ndarray) -> tuple[str, ...]:
    return tuple(array.tobytes().decode().splitlines())
