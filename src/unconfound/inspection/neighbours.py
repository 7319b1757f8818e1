"""The training images that a model finds most like a given one."""

from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional as F


@dataclass(frozen=True)
class Neighbour:
    row: int  # in the gallery
    similarity: float


def nearest(queries: Tensor, known: Tensor, count: int) -> list[list[Neighbour]]:
    """For each query, the closest rows of `known` by cosine similarity, closest first.

    Both are centred first: after a ReLU or a sigmoid, all codes point much the same way.
    """
    centre = known.mean(0)
    similarities = F.normalize(queries - centre) @ F.normalize(known - centre).T
    values, rows = similarities.sort(dim=1, descending=True, stable=True)
    return [
        list(map(Neighbour, best_rows, best_values))
        for best_rows, best_values in zip(
            rows[:, :count].tolist(), values[:, :count].tolist(), strict=True
        )
    ]
