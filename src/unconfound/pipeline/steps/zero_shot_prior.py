"""Anchoring the heads that see words to the class names, as far as each name proves right.

Names say what a label means, which the data alone cannot. A wrong one would be ruinous, so each
counts by how well it finds its own class in the training images.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from unconfound.audit.propensity import independence_weights
from unconfound.data.names import some_of
from unconfound.errors import UnconfoundError
from unconfound.model.recipe import Recipe
from unconfound.pipeline.setup import Setup
from unconfound.pipeline.steps.step import Step, TrainingJob, register_step
from unconfound.settings import setting

_WORD_BLOCKS = ("words", "object words")
_SCALE = 100  # about SigLIP's own, for its logits
_MOST_JUDGED = 20_000
_TRUSTED = 0.2


@dataclass(frozen=True)
class AnchorSettings:
    anchor: bool = setting(True, "Anchor the heads on words to the class names.")


@register_step
class ZeroShotPrior(Step):
    name = "anchor"
    stage = 30
    Settings = AnchorSettings

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._trust = torch.zeros(len(setup.data.classes))  # in the latest run, by its best head

    def reasons(self, recipe: Recipe) -> list[str]:
        if not recipe.value(self.name):
            return []
        pairs = zip(self.setup.data.classes, self._trust.tolist(), strict=True)
        weak = [repr(name) for name, trust in pairs if trust < _TRUSTED]
        if not weak:
            return ["Every class name finds its own images, so the names guide the model."]
        return [
            f"Unaided, the model of words did not tell apart the images of {some_of(weak)}, "
            "so those names count for little. To say what one means, add --describe NAME=TEXT."
        ]

    @property
    def _described(self) -> dict[str, str]:
        """On the command line, either side of CLASS=TEXT may hold an equals sign of its own."""
        classes, described = self.setup.data.classes, {}
        for name, text in self.setup.config.describe.items():
            while name not in classes and "=" in name:
                name, _, more = name.rpartition("=")
                text = f"{more}={text}"
            described[name] = text
        return described

    def requested(self, method: str) -> bool:
        setup, described = self.setup, self._described
        if unknown := [repr(name) for name in described if name not in setup.data.classes]:
            raise UnconfoundError(
                f"--describe names {some_of(unknown)}, but the classes are "
                f"{some_of(list(map(repr, setup.data.classes)), 20)}. Spell each as it is there."
            )
        sees_words = not set(_WORD_BLOCKS).isdisjoint(setup.frontend.preprocessing.blocks)
        is_anchored = self.settings.anchor and sees_words and self.has_heads(method)
        is_anchored &= setup.data.task.name == "classes"
        if described and not is_anchored:
            raise UnconfoundError(
                "--describe needs classes, and a model that is anchored to words: auto on photos, "
                "with the default backbone or a frozen ViT. Use that, or leave --describe out."
            )
        return is_anchored

    def apply(self, job: TrainingJob, value: bool) -> TrainingJob:
        setup, data = self.setup, job.data
        assert setup.extractor is not None and setup.extractor.text is not None
        described = self._described
        pairs = zip(setup.data.classes, as_words(setup.data.classes), strict=True)
        names = [described.get(name) or words for name, words in pairs]
        is_distinct = torch.tensor([names.count(name) == 1 for name in names])
        texts = _SCALE * torch.from_numpy(setup.extractor.text.things(names)).T

        rows = torch.linspace(0, len(data.label) - 1, min(len(data.label), _MOST_JUDGED)).long()
        x = setup.datasets.for_scoring(job.recipe.ignore, job.fold.train).x(rows).cpu()
        # A name can carry the shortcut, as "waterbird" likes water. These weights take that away.
        offset = torch.zeros(len(rows), len(names)) if data.offset is None else data.offset[rows]
        weights = independence_weights(offset, data.label[rows]).float()

        blocks = setup.frontend.preprocessing.blocks
        anchor, bias = torch.zeros(x.shape[1], len(names)), torch.zeros(len(blocks), len(names))
        self._trust = torch.zeros(len(names))
        for head, (name, block) in enumerate(blocks.items()):
            if name in _WORD_BLOCKS:
                scores = x[:, block] @ texts
                centre = weights @ scores
                trust = is_distinct * trust_in_names(scores - centre, data.label[rows], weights)
                anchor[block], bias[head] = trust * texts, -trust * centre
                self._trust = self._trust.maximum(trust)
        buffers = {**job.buffers, "anchor": anchor, "anchor_bias": bias}
        return replace(job, buffers=buffers, trust=float(self._trust.mean()))


def trust_in_names(scores: Tensor, label: Tensor, weights: Tensor) -> Tensor:
    """For each class, from 0 to 1: the square of its recall above chance, by its name alone."""
    classes = scores.shape[1]
    hits = label.bincount(weights * (scores.argmax(1) == label), minlength=classes)
    recall = hits / label.bincount(weights, minlength=classes).clamp_min(1e-12)
    return ((recall - 1 / classes) / (1 - 1 / classes)).clamp_min(0).square()


def as_words(names: Sequence[str]) -> list[str]:
    """'001.Black_footed' is 'Black footed', unless the numbers are what tells names apart."""
    spaced = [re.sub(r"[\s_.-]+|(?<=[a-z])(?=[A-Z])", " ", name).strip() or name for name in names]
    bare = [re.sub(r"^[a-z]?\d+ (?=[^\W\d])", "", name) for name in spaced]
    return bare if len(set(bare)) == len(bare) else spaced
