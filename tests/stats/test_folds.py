from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unconfound.stats.folds import fold_numbers, held_out_rows, quantile_bins

CLUSTERED = st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 9)), min_size=1)


def letters(text):
    return np.array(list(text))


def test_hold_out_keeps_proportions_and_follows_the_seed():
    labels, groups = letters("a" * 50 + "b" * 21 + "c"), letters("x" * 40 + "y" * 30 + "zz")
    held, again, other = (held_out_rows(labels, None, 0.2, seed, groups) for seed in (0, 0, 1))
    assert Counter(np.char.add(labels, groups)[held]) == {"ax": 8, "ay": 2, "by": 4}
    assert held.tolist() == again.tolist() != other.tolist()


@given(CLUSTERED, st.floats(0, 0.99))
def test_no_split_divides_a_cluster_or_loses_a_class(pairs, fraction):
    labels, clusters = map(np.array, zip(*pairs, strict=True))
    held = held_out_rows(labels, clusters, fraction, 0)
    assert not set(clusters[held]) & set(clusters[~held])
    assert set(labels[~held]) == set(labels)
    folds = fold_numbers(labels, clusters, 3, seed=0)
    assert len(set(zip(clusters, folds, strict=True))) == len(set(clusters))


@pytest.mark.parametrize(("size", "held_of_each"), [(4, 16), (50, 50), (100, 0)])
def test_whole_clusters_come_near_the_share(size, held_of_each):
    held = held_out_rows(np.repeat([0, 1], 100), np.arange(200) // size, 0.15, 0)
    assert held.reshape(2, 100).sum(1).tolist() == [held_of_each] * 2


@pytest.mark.parametrize("clusters", [None, np.r_[np.arange(60) // 3, 100:120]])
def test_folds_are_stratified_and_follow_the_seed(clusters):
    labels = np.repeat([0, 1], [60, 20])
    folds = fold_numbers(labels, clusters, 4, seed=0)
    assert np.bincount(folds * 2 + labels).tolist() == [15, 5] * 4
    assert (folds == fold_numbers(labels, clusters, 4, 0)).all()
    assert (folds != fold_numbers(labels, clusters, 4, 1)).any()


def test_each_fold_spans_a_number_and_has_its_share_of_a_rare_label():
    folds = fold_numbers(np.arange(200.0), None, 5, 0)
    assert (np.bincount(folds * 10 + np.arange(200) // 20) == 4).all()
    labels = np.stack([np.arange(200) % 2, np.arange(200) < 5], axis=1).astype(float)
    assert sorted(fold_numbers(labels, None, 5, 0)[:5]) == [0, 1, 2, 3, 4]


def test_ties_share_a_bin():
    assert quantile_bins(np.array([0, 0, 0, 0, 0, 0, 1, 2, 3.0]), 2).tolist() == [0] * 6 + [1] * 3
