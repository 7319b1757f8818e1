"""Whether some classes differ only in a cue.

Accuracy cannot say: removing a planted shortcut also takes a model from 100% down to what the
objects allow. But without real signal, some classes merge while others stay well apart.
"""

import math

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

from unconfound.pipeline.steps import HeldOut

_MOST_PAIRS = 500
_FRACTION = 0.25  # of the usual pair's separation, and of all the classes


def merged_classes(with_cue: HeldOut, without_cue: HeldOut) -> list[tuple[int, int]]:
    """Pairs of classes that only the cue tells apart. None, unless they are a fair part of all."""
    present = without_cue.label.unique().tolist()
    pairs = _most_confused(without_cue, present)
    after = [_separation(without_cue, *pair) for pair in pairs]
    usual, sizes = np.median(after), without_cue.label.bincount().tolist()
    merged = []
    for (a, b), separation in zip(pairs, after, strict=True):
        luck = math.sqrt((sizes[a] + sizes[b] + 1) / (12 * sizes[a] * sizes[b]))
        if separation < min(_FRACTION * usual, usual - 3 * luck, _separation(with_cue, a, b) / 2):
            merged.append((a, b))
    affected = {label for pair in merged for label in pair}
    return merged if len(affected) >= _FRACTION * len(present) else []


def _most_confused(answers: HeldOut, present: list[int]) -> list[tuple[int, int]]:
    n_classes = answers.logits.shape[1]
    confusion = torch.zeros(n_classes, n_classes).index_add_(
        0, answers.label, answers.logits.softmax(1)
    )
    first, second = torch.combinations(torch.tensor(present)).T
    order = (confusion + confusion.T)[first, second].argsort(descending=True)[:_MOST_PAIRS]
    return list(zip(first[order].tolist(), second[order].tolist(), strict=True))


def _separation(answers: HeldOut, a: int, b: int) -> float:
    """The area under the ROC curve of one class against another, above a blind guess's."""
    both = (answers.label == a) | (answers.label == b)
    margin = answers.logits[both, a] - answers.logits[both, b]
    return float(roc_auc_score(answers.label[both] == a, margin)) - 0.5
