import numpy as np
import pytest
from scipy.spatial.distance import cdist

from unconfound.stats.gaussian import ClassGaussians


def correlated(count, width=12):
    rng = np.random.default_rng(0)
    labels = np.arange(count) % 3
    x = rng.normal(size=(count, 4)) @ rng.normal(size=(4, width)) + rng.normal(size=(count, width))
    return (x + 5 * labels[:, None]) * np.geomspace(0.01, 100, width), labels


def test_it_recovers_the_classes_and_its_samples_have_its_moments():
    x, labels = correlated(3000)
    fitted = ClassGaussians.fit(x, labels, 3)
    drawn = fitted.sample(labels, np.random.default_rng(1))
    for rows in (x, drawn):
        residuals = rows - fitted.means[labels]
        scale = residuals.std(0)
        assert np.abs(residuals.mean(0) / scale).max() < 0.1
        assert (
            np.abs((np.cov(residuals.T) - fitted.covariance()) / np.outer(scale, scale)).max() < 0.2
        )


@pytest.mark.parametrize("count", [3, 20])
def test_distances_are_mahalanobis(count):
    x, labels = correlated(count)
    fitted = ClassGaussians.from_arrays(ClassGaussians.fit(x, labels, 3).to_arrays())
    exact = cdist(x, fitted.means, "mahalanobis", VI=np.linalg.inv(fitted.covariance()))
    np.testing.assert_allclose(fitted.distances(x), exact, rtol=1e-3)


def test_neither_a_rare_class_nor_an_outlier_is_kept():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(80, 6)) @ rng.normal(size=(6, 500)) + rng.normal(size=(80, 500))
    x[0], x[1:4] = 8 * rng.normal(size=500), x[1]
    fitted = ClassGaussians.fit(x, np.array([0, 1, 1, 1, 2, 2] + [0] * 74), 4)
    assert fitted.counts.tolist() == [75, 1, 2, 0]
    assert len(fitted.factors) == 78 // 4
    assert (fitted.means[1:] == fitted.means[3]).all()
    assert cdist(x[:1], fitted.factors[:1], "cosine") == pytest.approx(1, abs=0.3)


def test_constant_columns_are_borne_and_too_few_rows_give_nothing():
    x = np.column_stack([np.arange(8.0), np.zeros(8), np.full(8, 0.1)])
    assert np.isfinite(ClassGaussians.fit(x).distances(x + 1)).all()
    assert ClassGaussians.fit(x[[0, 1, 1, 0]]) is None
    assert ClassGaussians.fit(x * np.nan) is None
