import numpy as np
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, Ridge

from unconfound.stats.probe import fit_probe, out_of_fold

X = np.random.default_rng(0).normal(size=(90, 4))
LOGISTIC = LogisticRegression(C=1 / (0.1 * 90), class_weight="balanced")


def test_a_probe_of_classes_or_of_a_number_is_scikit_learns():
    classes, number = X[:, :3].argmax(1), 5 + X[:, 0] - 2 * X[:, 1]
    expected = LOGISTIC.fit(X, classes).decision_function(X)
    assert_allclose(fit_probe(X, classes, 0.1)(X), expected, atol=0.01)
    assert_allclose(
        fit_probe(X, number, 0.1)(X)[:, 0], Ridge(9).fit(X, number).predict(X), atol=0.01
    )


def test_each_of_several_labels_is_fitted_where_it_is_known():
    labels = (X[:, :2] > 0.5).astype(float)
    found = fit_probe(np.r_[X, 9 * X], np.r_[labels, labels * np.nan], 0.1)(X)
    assert_allclose(found[:, 1], LOGISTIC.fit(X, labels[:, 1]).decision_function(X), atol=0.01)


def test_no_row_informs_its_own_answer_and_a_negative_fold_informs_none():
    y, folds, fitted = np.arange(90) % 2, np.arange(90) // 30 - 1, []
    out_of_fold(X, y, folds, lambda rows: fitted.append(set(rows)) or (lambda x: x[:, :2]))
    assert fitted == [set(range(60, 90)), set(range(30, 60))]
