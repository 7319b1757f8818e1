"""Which rows belong together: exact and near copies, and the images of one subject.

Such rows form a cluster. A split that divides a cluster tests the model on what it has seen.
"""

import hashlib
from collections.abc import Sequence

import numpy as np

from unconfound.console import progress
from unconfound.data.examples import Examples
from unconfound.data.images import Images, Inputs
from unconfound.stats.neighbours import likely_copies

_THUMBNAIL = (16, 16)
_CHUNK = 2048
_TOLERANCE = 0.06  # the difference between near copies, as a share of their contrast


def copy_numbers(parts: Sequence[Inputs]) -> np.ndarray:
    """A number for each row of the parts, end to end, that its copies share.

    Images are compared by their thumbnails. Embeddings are copies only if they are equal.
    """
    if images := [part for part in parts if isinstance(part, Images)]:
        return _link_copies(_thumbnails(images))
    numbers: dict[bytes, int] = {}
    rows = (row for part in parts if isinstance(part, np.ndarray) for row in part)
    digests = (hashlib.sha256(row.tobytes()).digest() for row in rows)
    return np.array([numbers.setdefault(digest, len(numbers)) for digest in digests])


def cluster_numbers(examples: Examples) -> np.ndarray:
    """A number for each row, shared by its known copies and by its subject's other images."""
    rows = np.arange(len(examples))
    edges = [np.stack([rows, rows])]
    if examples.copies is not None:
        edges.append(_to_first_alike(rows, examples.copies))
    if examples.subjects is not None:
        edges.append(_to_first_alike(rows[examples.subjects != ""], examples.subjects))
    return _components(np.concatenate(edges, axis=1), len(rows))


def _to_first_alike(rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    _, first, inverse = np.unique(values[rows], return_index=True, return_inverse=True)
    return np.stack([rows, rows[first][inverse]])


def _thumbnails(sets: list[Images]) -> np.ndarray:
    """N x 3 x 256 bytes."""
    chunks = []
    with progress("Looking for duplicates", sum(map(len, sets))) as advance:
        for images in sets:
            for start in range(0, len(images), _CHUNK):
                rows = range(start, min(start + _CHUNK, len(images)))
                chunks.append(np.asarray(images.pixels(rows, _THUMBNAIL)).reshape(len(rows), 3, -1))
                advance(len(rows))
    return np.concatenate(chunks)


def _link_copies(thumbnails: np.ndarray) -> np.ndarray:
    """A number for each image, shared by its copies."""
    chunks = np.array_split(thumbnails, 1 + len(thumbnails) // _CHUNK)
    contrast = np.concatenate([np.sqrt(c.var(2, dtype=np.float32).mean(1)) for c in chunks])
    links: list[np.ndarray] = [np.empty((2, 0), dtype=np.int64)]
    for pairs in likely_copies(thumbnails.reshape(len(thumbnails), -1)):
        difference = thumbnails[pairs[0]].astype(np.float32) - thumbnails[pairs[1]]
        distance = np.sqrt(np.square(difference).mean((1, 2)))
        links.append(pairs[:, distance <= _TOLERANCE * contrast[pairs].min(0)])
    return _components(np.concatenate(links, axis=1), len(thumbnails))


def _components(edges: np.ndarray, count: int) -> np.ndarray:
    from scipy.sparse import coo_array  # imported late, since predicting has no need of it
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(edges.shape[1], dtype=bool), tuple(edges)), shape=(count, count))
    return connected_components(graph, directed=False)[1].astype(np.int64)
