import numpy as np
from sklearn.neighbors import NearestNeighbors

from unconfound.stats.neighbours import nearest


def test_neighbours_are_scikit_learns():
    known, queries = 1000 + np.random.default_rng(0).normal(size=(2, 1100, 5))
    search = NearestNeighbors(n_neighbors=3).fit(known)
    for asked in (queries, None):
        (rows, distances), expected = nearest(asked, known, 3), search.kneighbors(asked)
        assert (rows == expected[1]).all()
        np.testing.assert_allclose(distances, expected[0], atol=1e-6)
    assert nearest(None, known[:2], 3)[0].tolist() == [[1], [0]]
