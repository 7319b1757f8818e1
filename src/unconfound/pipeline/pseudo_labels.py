"""A second opinion on a model's answers to a target, anchored to the first.

Neighbours share backgrounds as well as classes, so their agreement is never a reason to go on.
The constants were chosen on the development tasks of docs/trust.md.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from unconfound.stats.neighbours import nearest

_NEIGHBOURS = 10
_MOST_TRUST = 0.9  # in the neighbours, against an image's own answer
_HALF_EVIDENCE = 60  # a target of this many images moves the answers half as far as an endless one
_TEMPERATURE = 0.2  # in mean margins, so that the scale of a method's logits does not matter
_LEAD = 0.2  # in probability, which a new answer needs over the old one
_RARE = 0.4  # a class gives no image to one whose answers outnumber its own by 1 / this
_FEWEST_MOVES = 5  # Fewer are as likely to be noise.
_PRIOR_IMAGES, _PRIOR_CONTRAST = 10, 0.5
_ROUNDS, _HOPS = 3, 8


def relabel(logits: Tensor, blocks: list[Tensor], usual_logits: Tensor) -> Tensor:
    """A class for each target image. `blocks` are its features.

    Row k of `usual_logits` is the mean of the logits of class k's training images.
    """
    logits, usual_logits = (x - x.mean(1, keepdim=True) for x in (logits, usual_logits))
    first, margin = logits.argmax(1), -logits.topk(2).values.diff().mean()
    if not margin > 0:
        return first
    evidence = len(logits) / (len(logits) + _HALF_EVIDENCE)
    neighbours, bias = nearest_neighbours(blocks), torch.zeros(logits.shape[1])
    for _ in range(_ROUNDS):
        own = ((logits - bias) / (_TEMPERATURE * margin)).softmax(1)
        belief = _smoothed(own, neighbours, _MOST_TRUST * evidence)
        bias = evidence * shared_bias(logits, usual_logits[belief.argmax(1)])

    best, second = belief.max(1)
    is_clear = best - belief.gather(1, first[:, None])[:, 0] > _LEAD
    # A class that the model seldom finds may be half lost already, and neighbours would finish it.
    counts = first.bincount(minlength=logits.shape[1])
    moves = is_clear & (counts[first] >= _RARE * counts[second])
    return torch.where(moves, second, first) if moves.sum() >= _FEWEST_MOVES else first


def shared_bias(logits: Tensor, expected: Tensor) -> Tensor:
    """b in: logits = b + contrast * expected. What a shift adds to every image, whatever its class.

    Each image is compared with its own class, so uneven class shares are not taken for a shift.
    """
    spread = expected - expected.mean(0)
    prior = _PRIOR_IMAGES * expected.square().sum(1).mean().clamp_min(1e-12)
    contrast = ((logits * spread).sum() + prior * _PRIOR_CONTRAST) / (spread.square().sum() + prior)
    return logits.mean(0) - contrast.clamp_min(0) * expected.mean(0)


def nearest_neighbours(blocks: list[Tensor]) -> Tensor:
    """By centred cosine, with each block counting the same."""
    points = torch.cat([F.normalize(block - block.mean(0)) for block in blocks], dim=1)
    # In a small set, ten neighbours would reach into other classes.
    count = max(1, min(_NEIGHBOURS, len(points) // 10))
    return torch.from_numpy(nearest(None, points.numpy(), count)[0])


def _smoothed(own: Tensor, neighbours: Tensor, trust: float) -> Tensor:
    """Label propagation, rescaled so that it does not feed large classes on small ones."""
    belief = own
    for _ in range(_HOPS):
        belief = torch.lerp(own, F.embedding_bag(neighbours, belief, mode="mean"), trust)
    return F.normalize(belief * (own.sum(0) + 1) / (belief.sum(0) + 1), p=1)
