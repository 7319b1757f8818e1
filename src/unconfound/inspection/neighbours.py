"""The training images that a model finds most like a given one."""

from dataclasses import dataclass

from torch import Tensor

from unconfound.stats import neighbours


@dataclass(frozen=True)
class Neighbour:
    row: int  # in the gallery
    similarity: float


def nearest(queries: Tensor, known: Tensor, count: int) -> list[list[Neighbour]]:
    """For each query, the closest rows of `known` by cosine similarity, closest first.

    Both are centred first: after a ReLU or a sigmoid, all codes point much the same way.
    """
    centre = known.mean(0).numpy()
    points = (neighbours.directions(codes.numpy(), centre) for codes in (queries, known))
    rows, distances = neighbours.nearest(*points, count)
    similarities = 1 - distances**2 / 2
    return [
        list(map(Neighbour, *best))
        for best in zip(rows.tolist(), similarities.tolist(), strict=True)
    ]
