"""Validating a run, and the rules that choose which check of it to keep."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from unconfound.methods.batch import ANY_CLASSES
from unconfound.targets import Target
from unconfound.training.feeds import Feed

HistoryEntry = dict[str, Any]  # epoch, terms and, with validation data, accuracy and loss


@torch.no_grad()
def logits_of(network: nn.Module, feed: Feed) -> Tensor:
    return torch.cat([network(x).float().cpu() for x in feed.chunks()])


@dataclass(frozen=True)
class Validation:
    feed: Feed
    label: Tensor
    offset: Tensor | None = None  # added to the logits, as in training
    task: Target = ANY_CLASSES

    def score(self, network: nn.Module) -> dict[str, float]:
        logits = logits_of(network, self.feed)
        if self.offset is not None:
            logits = logits + self.offset
        return {
            "accuracy": float(self.task.credit(logits, self.label).mean()),
            "loss": -float(self.task.log_likelihood(logits, self.label).mean()),
        }


def best_check(history: list[HistoryEntry]) -> int:
    """The check with the highest validation accuracy; the later one on a tie."""
    return max(range(len(history)), key=lambda i: (history[i].get("accuracy", 0), i))


def select(rule: str, history: list[HistoryEntry], validation_size: int) -> int:
    last = len(history) - 1
    if rule == "last" or not validation_size:
        return last
    best = best_check(history)
    if rule == "best":
        return best
    # The best of several noisy scores is mostly luck, so it has to win by more than the noise.
    accuracy = history[last]["accuracy"]
    variance = abs(accuracy * (1 - accuracy)) + 1 / validation_size
    standard_error = math.sqrt(variance / validation_size)
    return best if history[best]["accuracy"] - accuracy > 2 * standard_error else last
