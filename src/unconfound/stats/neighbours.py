"""Nearest neighbours. Only NumPy is used, since an exported model runs without scikit-learn."""

from collections.abc import Iterator

import numpy as np

_ROWS_AT_ONCE = 1024
_TABLES = 6
_BITS = 18
_WINDOW = 3


def nearest(
    queries: np.ndarray | None, known: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rows of `known` nearest to each query, nearest first, and their Euclidean distances.

    With no `queries`, each row of `known` is matched with the others. There may be fewer than
    `count` of them. Memory grows with the number of rows, not with its square.
    """
    is_own = queries is None
    queries = known if queries is None else queries
    count = min(count, len(known) - is_own)
    # Centring keeps the expanded square below accurate in float32.
    centre = known.mean(0, dtype=np.promote_types(known.dtype, np.float32))
    known = known - centre
    lengths = np.square(known).sum(1)
    rows, distances = np.empty((len(queries), count), np.int64), np.empty((len(queries), count))
    for start in range(0, len(queries) if count else 0, _ROWS_AT_ONCE):
        span = slice(start, start + _ROWS_AT_ONCE)
        chunk = queries[span] - centre
        squares = np.square(chunk).sum(1, keepdims=True) - 2 * chunk @ known.T + lengths
        if is_own:
            np.fill_diagonal(squares[:, span], np.inf)
        best = np.argpartition(squares, count - 1)[:, :count]
        rows[span] = np.take_along_axis(best, np.take_along_axis(squares, best, 1).argsort(), 1)
        distances[span] = np.sqrt(np.take_along_axis(squares, rows[span], 1).clip(0))
    return rows, distances


def directions(points: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Unit vectors from `centre`. Two at a distance d have a cosine similarity of 1 - d^2 / 2."""
    points = points - centre
    return points / np.linalg.norm(points, axis=1, keepdims=True).clip(1e-12)


def likely_copies(points: np.ndarray) -> Iterator[np.ndarray]:
    """Batches of pairs of rows, 2 x n, that include nearly all almost equal ones, in N log N time.

    Each table sorts the rows by the signs of random projections, and then by one more projection.
    Copies land side by side in some table.
    """
    shape = (points.shape[1], _TABLES * (_BITS + 1))
    planes = np.random.default_rng(0).standard_normal(shape, dtype=np.float32)
    starts = range(0, len(points), _ROWS_AT_ONCE)
    projections = np.concatenate([points[at : at + _ROWS_AT_ONCE] @ planes for at in starts])
    projections -= np.median(projections, axis=0)
    for table in np.split(projections, _TABLES, axis=1):
        keys = (table[:, 1:] > 0) @ (1 << np.arange(_BITS))
        order = np.lexsort((table[:, 0], keys))
        for gap in range(1, _WINDOW + 1):
            pairs = np.stack([order[:-gap], order[gap:]])
            pairs = pairs[:, keys[pairs[0]] == keys[pairs[1]]]
            for start in range(0, pairs.shape[1], _ROWS_AT_ONCE):
                yield pairs[:, start : start + _ROWS_AT_ONCE]
