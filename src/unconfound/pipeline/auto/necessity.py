"""Whether a task can be solved without a cue.

Accuracy cannot say: removing a planted shortcut also takes a model from 100% down to what the
objects allow. But without real signal, some classes merge while others stay well apart.
"""

import math
from dataclasses import replace

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

from unconfound.pipeline.steps import HeldOut

_TRACE = 0.15  # of a cue's lead over chance, which an intervention may leave behind
_MOST_PAIRS = 500
_FRACTION = 0.25  # of the usual pair's separation, and of all the classes


def stands_without(with_cue: HeldOut, without_cue: HeldOut) -> bool:
    """Whether the labels have a signal besides the cue.

    Only shifted images count. On the others, the least bias towards the cue looks like skill.
    """
    lead, luck = without_cue.task.lead(without_cue.logits, without_cue.label)
    trace = _TRACE * with_cue.task.lead(with_cue.logits, with_cue.label)[0]
    return lead > max(2 * luck, trace)


def needs_the_cue(with_cue: HeldOut, without_cue: HeldOut) -> str | None:
    """Words for the part of the task that only the cue solves, if there is one."""
    task = with_cue.task
    if task.name == "classes" and (pairs := merged_classes(with_cue, without_cue)):
        return "'{}' and '{}' cannot be told apart".format(*(task.names[k] for k in pairs[0]))
    if task.name == "labels":
        for column, name in enumerate(task.names):
            before, after = (_one_label(one, column) for one in (with_cue, without_cue))
            lead, luck = task.lead(before.logits, before.label)
            # A label that is hard to find either way shows nothing.
            is_lost = task.lead(after.logits, after.label)[0] < lead / 2
            if lead > 4 * luck and is_lost and not stands_without(before, after):
                return f"'{name}' cannot be found"
    return None


def _one_label(held_out: HeldOut, column: int) -> HeldOut:
    logits, label = held_out.logits[:, [column]], held_out.label[:, [column]]
    return replace(held_out, logits=logits, label=label)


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
