import numpy as np
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from unconfound import Classifier, Regressor, UnconfoundError

QUICK = {"baseline": False, "checks": 1, "lr": 0.02, "hidden": 16, "dropout": 0}
EXCEPTIONS = {
    "check_dtype_object": "Bad input raises UnconfoundError, a ValueError, never a TypeError.",
}


def line(count, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(count, 4))
    return X, 5000 + 100 * X[:, 0] + 20 * random.normal(size=count)


@pytest.mark.filterwarnings("ignore::unconfound.UnconfoundWarning")
@parametrize_with_checks(
    [Regressor("erm", epochs=8, settings=QUICK)],
    expected_failed_checks=lambda _: EXCEPTIONS,
    xfail_strict=True,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_interval_holds_nine_values_in_ten_and_is_saved(tmp_path):
    regressor = Regressor("erm", epochs=30, settings=QUICK | {"val_fraction": 0.5}).fit(*line(1000))
    regressor.save(tmp_path / "model")
    X, y = line(2000, seed=1)
    low, high = Regressor.load(tmp_path / "model").predict_interval(X).T
    assert np.mean((low <= y) & (y <= high)) == pytest.approx(0.9, abs=0.03)
    assert np.mean(high - low) == pytest.approx(2 * 1.645 * 20, rel=0.2)
    with pytest.raises(UnconfoundError, match=r"Use Regressor\.load"):
        Classifier.load(tmp_path / "model")


@pytest.mark.parametrize("method", ["csg", "csg-ind", "csg-da", "frontdoor", "view-probes"])
def test_each_method_for_any_task_learns_a_number(method):
    (X, y), (new, truth) = line(400), line(200, seed=1)
    settings = {"baseline": False, "checks": 1, "lr": 0.01, "hidden": 64}
    target = new if method == "csg-da" else None
    regressor = Regressor(method, epochs=50, settings=settings).fit(X, y, target=target)
    assert regressor.score(new, truth) > 0.8


@pytest.mark.parametrize("method", ["dann", "dfr"])
def test_a_method_that_needs_classes_says_so(method):
    with pytest.raises(UnconfoundError, match=f"{method} needs classes, and the task is a number"):
        Regressor(method).fit(*line(40))
