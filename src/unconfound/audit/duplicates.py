"""Exact and near copies, found by hashing thumbnails instead of comparing every pair."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from unconfound.console import progress
from unconfound.data.images import Images

_THUMBNAIL = (16, 16)
_CHUNK = 2048
_TABLES = 6
_BITS = 18
_WINDOW = 3
_TOLERANCE = 0.06  # the difference between near copies, as a share of their contrast


@dataclass(frozen=True)
class Duplicates:
    """Images that are copies of each other."""

    names: list[str]
    exact: bool
    across_splits: bool
    in_target: bool
    conflicting_labels: bool


def find_duplicates(
    images: Images, labels: np.ndarray, splits: np.ndarray | None, target: Images | None
) -> tuple[list[Duplicates], np.ndarray]:
    """The sets of copies that include a labelled image, and the first row of each distinct one."""
    sets = [images] if target is None else [images, target]
    owners = _link_copies(_thumbnails(sets))
    order = np.argsort(owners, kind="stable")
    starts = np.flatnonzero(np.diff(owners[order], prepend=-1))
    ends = np.append(starts[1:], len(order))

    found = []
    for start, end in zip(starts[ends - starts > 1], ends[ends - starts > 1], strict=True):
        rows = order[start:end]
        own = rows[rows < len(images)]
        if not len(own):
            continue
        members = [
            (sets[row >= len(images)], row - len(images) * (row >= len(images)))
            for row in rows.tolist()
        ]
        found.append(
            Duplicates(
                names=[source.name(row) for source, row in members],
                exact=len({source.digest(row) for source, row in members}) == 1,
                across_splits=splits is not None and len(set(splits[own])) > 1,
                in_target=len(own) < len(rows),
                conflicting_labels=len(set(labels[own])) > 1,
            )
        )
    return found, np.sort(np.unique(owners[: len(images)], return_index=True)[1])


def _thumbnails(sets: list[Images]) -> np.ndarray:
    """N x 3 x 256 bytes."""
    chunks = []
    with progress("Looking for duplicates", sum(map(len, sets))) as advance:
        for images in sets:
            for start in range(0, len(images), _CHUNK):
                rows = range(start, min(start + _CHUNK, len(images)))
                chunks.append(images.pixels(rows, _THUMBNAIL).flatten(2).numpy())
                advance(len(rows))
    return np.concatenate(chunks)


def _link_copies(thumbnails: np.ndarray) -> np.ndarray:
    """A number for each image, shared by its copies.

    Each table sorts the images by the signs of random projections, and then by one more
    projection. Copies land side by side in some table, so only close neighbours are compared.
    """
    count = len(thumbnails)
    shape = (thumbnails[0].size, _TABLES * (_BITS + 1))
    planes = np.random.default_rng(0).standard_normal(shape, dtype=np.float32)
    projections, contrast = np.empty((count, shape[1]), np.float32), np.empty(count, np.float32)
    for start in range(0, count, _CHUNK):
        chunk = thumbnails[start : start + _CHUNK].astype(np.float32)
        projections[start : start + _CHUNK] = chunk.reshape(len(chunk), -1) @ planes
        contrast[start : start + _CHUNK] = np.sqrt(chunk.var(2).mean(1))
    projections -= np.median(projections, axis=0)

    links: list[np.ndarray] = [np.empty((2, 0), dtype=np.int64)]
    for table in np.split(projections, _TABLES, axis=1):
        keys = (table[:, 1:] > 0) @ (1 << np.arange(_BITS))
        order = np.lexsort((table[:, 0], keys))
        for gap in range(1, _WINDOW + 1):
            pairs = np.stack([order[:-gap], order[gap:]])
            pairs = pairs[:, keys[pairs[0]] == keys[pairs[1]]]
            for start in range(0, pairs.shape[1], _CHUNK):
                first, second = batch = pairs[:, start : start + _CHUNK]
                difference = thumbnails[first].astype(np.float32) - thumbnails[second]
                distance = np.sqrt(np.square(difference).mean((1, 2)))
                links.append(batch[:, distance <= _TOLERANCE * contrast[batch].min(0)])
    edges = np.concatenate(links, axis=1)
    graph = coo_array((np.ones(edges.shape[1], dtype=bool), tuple(edges)), shape=(count, count))
    return connected_components(graph, directed=False)[1]
