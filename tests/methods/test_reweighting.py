"""CNBB, GroupDRO and DFR against their formulas, written out plainly."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale
from tiny_methods import build, make_batch, normal
from torch.nn import functional
from torch.testing import assert_close

from unconfound.methods.cnbb import balancing_weights, imbalance
from unconfound.stats.folds import held_out_by_index

BATCH = make_batch(6)


def losses_of(method, batch):
    return functional.cross_entropy(method(batch.x), batch.label, reduction="none")


def test_imbalance_compares_weighted_means_with_each_feature_on_and_off():
    codes, weights = normal(12, 4).tanh(), normal(12, seed=1).softmax(0)
    codes[:, 3] = 0.5  # never off, so it compares nothing
    c, w = codes.numpy(), weights.numpy()

    def gap(j, k):
        on = c[:, j] > 0
        return np.average(c[on, k], weights=w[on]) - np.average(c[~on, k], weights=w[~on])

    total = sum(gap(j, k) ** 2 for j, k in permutations(range(4), 2) if j != 3)
    assert imbalance(codes, weights).item() == pytest.approx(total / 12, rel=1e-4)


def test_balancing_makes_two_correlated_features_independent():
    codes = torch.tensor([[1.0, 1.0]] * 4 + [[-1.0, -1.0]] * 4 + [[1.0, -1.0], [-1.0, 1.0]])
    weights = balancing_weights(codes, steps=100, lr=0.1, penalty=0)
    assert_close(weights, torch.tensor([1 / 16] * 8 + [1 / 4] * 2), atol=1e-3, rtol=0)
    held_back = balancing_weights(codes, steps=100, lr=0.02, penalty=1)
    assert 0.11 < held_back[-1] < 0.24


def test_cnbb_weighs_the_cross_entropy_and_rewards_saturated_codes():
    balancing = {"balancing_steps": 3, "balancing_lr": 20, "weight_penalty": 0.001}
    method = build("cnbb", hidden=5, dropout=0, quantisation_weight=0.1, **balancing)
    features = method.represent(BATCH.x).detach()
    codes = (features - features.mean(0)).tanh()
    weights, terms = balancing_weights(codes, 3, 20, 0.001), method.loss(BATCH)
    assert weights.max() > 1.2 * weights.min()
    assert_close(terms["cross_entropy"], weights @ losses_of(method, BATCH))
    assert_close(terms["quantisation"], -0.1 * codes.square().mean())


def test_summed_cnbb_descends_the_papers_objective_on_sigmoid_features():
    balancing = {"balancing_steps": 1, "balancing_lr": 0.05, "weight_penalty": 0.1}
    method = build(
        "cnbb", hidden=5, dropout=0, reduction="sum", quantisation_weight=0.1, **balancing
    )
    method.task = replace(method.task, activation="sigmoid")
    method.neck[1] = torch.nn.Sigmoid()
    batch = make_batch(12, x=5 * normal(12, 4))
    f, w = method.represent(batch.x).detach(), torch.full((12,), 1 / 12, requires_grad=True)

    def mean(rows, k):
        return w[rows] @ f[rows, k] / w[rows].sum()

    pairs = permutations(range(5), 2)
    gaps = sum((mean(f[:, j] > 0.5, k) - mean(f[:, j] <= 0.5, k)) ** 2 for j, k in pairs)
    slope = torch.autograd.grad(gaps + 0.1 * w @ w, w)[0]
    stepped = w - 0.05 * (slope - slope.mean())
    assert stepped.min() < 0
    weights, terms = stepped.abs() / stepped.abs().sum(), method.loss(batch)
    assert_close(terms["cross_entropy"], weights @ losses_of(method, batch))
    assert_close(terms["quantisation"], -0.1 * (f - 0.5).square().sum())


def test_groupdro_multiplies_each_weight_by_the_exponent_of_its_groups_loss():
    method, q = build("groupdro", dropout=0, group_lr=2), torch.ones(3) / 3
    batch = replace(BATCH, group=torch.tensor([2, 0, 0, 0, 1, 2]))
    losses = losses_of(method, batch).detach()
    by_group = torch.stack([losses[batch.group == group].mean() for group in range(3)])
    for _ in range(3):
        q = q * (2 * by_group).exp()
        q = q / q.sum()
        assert_close(method.loss(batch)["robust_cross_entropy"], q @ by_group)
    assert_close(method.state_dict()["log_weights"].softmax(0), q)


def test_groupdro_leaves_absent_groups_out():
    method = build("groupdro", groups=50, dropout=0, group_lr=1)
    loss = method.loss(replace(BATCH, group=torch.full((6,), 7)))["robust_cross_entropy"]
    assert_close(loss, losses_of(method, BATCH).mean())
    assert method.log_weights.nonzero().tolist() == [[7]]


@pytest.mark.parametrize("period", [1, 2, 5, 10])
def test_dfr_holds_out_its_share_of_classes_that_take_turns(period):
    held_out = held_out_by_index(torch.arange(2000), 0.2).reshape(-1, period).double().mean(0)
    assert_close(held_out, torch.full_like(held_out, 0.2), atol=0.02, rtol=0)
    assert not held_out_by_index(torch.arange(2000), 0).any()


def test_dfr_trains_its_features_without_the_held_out_rows():
    method, batch = build("dfr", hidden=5, dropout=0, held_out=0.4), make_batch(20)
    held_out = held_out_by_index(batch.index, 0.4)
    assert_close(method.loss(batch)["cross_entropy"], losses_of(method, batch)[~held_out].mean())
    assert method.loss(make_batch(2, index=batch.index[held_out][:2]))["cross_entropy"] == 0


def test_dfr_refits_on_held_out_rows_but_uses_all_of_a_tiny_group():
    method, index = build("dfr", held_out=0.2, fewest_held_out=3), torch.arange(105)
    group = torch.tensor([2] + [1] * 4 + [0] * 100)
    weights = method.refit_weights(index, group)
    assert_close(weights[:5], torch.tensor([1 / 3] + [1 / 12] * 4))
    assert_close(weights[5:].sum(), torch.tensor(1 / 3))
    assert torch.equal(weights[5:] > 0, held_out_by_index(index[5:], 0.2))


def test_dfr_on_frozen_features_is_scikit_learns_group_weighted_logistic_regression():
    label, group = torch.arange(60) % 3, (torch.arange(60) >= 50).long()
    x = 5 + torch.tensor([0.1, 1, 3, 10]) * (normal(60, 4) + functional.one_hot(label, 4))
    method = build("dfr", groups=2, penalty=2).eval()
    parts = torch.arange(60).split(25)
    method.finish(make_batch(x=x[i], label=label[i], index=i, group=group[i]) for i in parts)

    weights, standard = np.where(group, 1 / 20, 1 / 100), scale(x.double())
    reference = LogisticRegression(C=1 / 2, tol=1e-8)
    reference.fit(standard, label, sample_weight=weights / np.square(weights).sum())
    expected = torch.from_numpy(reference.predict_proba(standard)).float()
    assert_close(method(x).softmax(1), expected, atol=2e-3, rtol=0)
