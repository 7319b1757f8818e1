"""Labelling the target's images from their feature graph, so that a model can learn from them."""

import torch
from torch import Tensor

from unconfound.fitting.graph import NeighbourGraph
from unconfound.methods import Method
from unconfound.training.devices import generator
from unconfound.training.feeds import Feed, SubsetFeed
from unconfound.training.selection import logits_of

_MOST_IN_GRAPH = 10_000
_MOST_FOR_CLASS_MEANS = 50_000
FEWEST_IN_GRAPH = 30


class TargetGraph:
    """A sample of the target, linked by likeness in frozen features, or else as `eyes` sees it."""

    def __init__(self, target: Feed, eyes: Method) -> None:
        self.rows = _sample(len(target), _MOST_IN_GRAPH)
        self.feed = SubsetFeed(target, self.rows)
        self._is_frozen = eyes.task.regime == "features"
        see = eyes.encoder if self._is_frozen else eyes.represent
        with torch.no_grad():
            self.graph = NeighbourGraph(torch.cat([see(x).cpu() for x in self.feed.chunks()]))

    def score(self, method: Method) -> float:
        """Needs no labels: a good model gives images that look alike the same class."""
        return self.graph.agreement(logits_of(method, self.feed).argmax(1))

    @torch.no_grad()
    def labels(self, teacher: Method, source: Feed, source_label: Tensor) -> Tensor:
        """The teacher's answers, corrected for the shift and smoothed over the graph."""
        guesses = [logits_of(teacher, self.feed).softmax(1)]
        if self._is_frozen:
            guesses += self._centred_guesses(teacher, source, source_label)
        best = max(guesses, key=lambda guess: self.graph.agreement(guess.argmax(1)))
        return self.graph.smooth(best).argmax(1)

    def _centred_guesses(self, teacher: Method, source: Feed, label: Tensor) -> list[Tensor]:
        """Move the target's mean to where the source's would be with the target's class shares.

        The shares are unknown: first they are taken as equal, then as that guess finds them.
        Going round again lets a wrong guess feed itself.
        """
        rows = _sample(len(source), _MOST_FOR_CLASS_MEANS)
        vectors, label = source.x(rows), label[rows].to(source.device)
        n_classes = teacher.task.n_classes
        sums = vectors.new_zeros(n_classes, vectors.shape[1]).index_add_(0, label, vectors)
        class_means = sums / label.bincount(minlength=n_classes).clamp_min(1)[:, None]
        target = torch.cat(list(self.feed.chunks()))
        centred = target - target.mean(0)

        def guess(shares: Tensor) -> Tensor:
            moved = centred + shares.to(centred) @ class_means
            return torch.cat([teacher(x).softmax(1).cpu() for x in moved.split(512)])

        with_equal_shares = guess(torch.full((n_classes,), 1 / n_classes))
        return [with_equal_shares, guess(self.graph.smooth(with_equal_shares).mean(0))]


def _sample(count: int, most: int) -> Tensor:
    return torch.randperm(count, generator=generator("adaptation"))[:most]
