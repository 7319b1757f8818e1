import numpy as np
import pytest
import torch
import toy

from unconfound.model.record import Record
from unconfound.model.summary import summarise
from unconfound.pipeline.pseudo_labels import relabel, shared_bias


def answers(fitted, inputs):
    return fitted.model.probabilities(inputs).argmax(1)


def second_opinion(counts, gap, shift=0.0, foreign=0):
    """Gaussian classes under their best linear model. The shift is towards class 1."""
    rng, centres = np.random.default_rng(0), gap * np.eye(len(counts), 16)
    truth = np.repeat(np.arange(len(counts)), counts)
    x = centres[truth] + rng.normal(size=(len(truth), 16)) + shift * centres[1]
    x = torch.tensor(np.concatenate([x, 4 + rng.normal(size=(foreign, 16))])).float()
    weights = torch.tensor(centres.T).float()
    first, second = (x @ weights).argmax(1), relabel(x @ weights, [x], weights.T @ weights)
    return truth, first.numpy()[: len(truth)], second.numpy()[: len(truth)]


@pytest.mark.parametrize("gap", [1.7, 3])
@pytest.mark.parametrize(
    ("counts", "foreign"),
    [
        ((300, 300, 300), 0),
        ((600, 60, 60), 0),
        ((300, 300, 0), 0),
        ((600, 60), 0),
        ((600, 0), 0),
        ((10, 10, 10), 0),
        ((200, 200, 200), 300),
    ],
)
def test_a_model_that_is_already_the_best_is_not_harmed(counts, foreign, gap):
    truth, first, second = second_opinion(counts, gap, foreign=foreign)
    gain = (second == truth).astype(float) - (first == truth)
    assert gain.mean() >= -0.01
    assert min(gain[truth == label].mean() for label in set(truth)) >= -0.1


@pytest.mark.parametrize("counts", [(300, 300, 300), (600, 60, 60), (300, 300, 0)])
def test_a_shift_is_undone_whatever_the_class_shares(counts):
    truth, first, second = second_opinion(counts, gap=5, shift=0.8)
    assert (first == truth).mean() < 0.9 and (second == truth).mean() > 0.95


def test_uneven_shares_are_not_taken_for_a_shift():
    expected = (3 * torch.eye(3) - 1)[torch.tensor([0] * 900 + [1] * 90)]
    bias = torch.tensor([0.0, 1, -1])
    assert shared_bias(0.5 * expected + bias, expected).tolist() == pytest.approx(bias, abs=1e-4)


def test_a_model_without_an_opinion_is_left_alone():
    assert not relabel(torch.zeros(40, 3), [torch.ones(40, 4)], torch.zeros(3, 3)).any()


@pytest.mark.parametrize("method", ["auto", "view-probes", "groupdro"])
def test_a_fit_gains_from_a_shifted_target_and_counts_the_answers_that_changed(method):
    X, y = toy.blobs(150)
    target, truth = toy.blobs(300, seed=1)
    target[:, 1] += 4.5
    options = {"method": method, "epochs": 8, "groups": np.arange(150) % 2}
    plain, adapted = (toy.fit(X, y, target=t, **options) for t in (None, target))
    before, after = answers(plain, target), answers(adapted, target)
    assert (after == truth).mean() > (before == truth).mean() + 0.02

    record = Record.from_json(adapted.model.record.to_json())
    changed, favoured = (before != after).sum(), record.adaptation.classes[1]
    assert record.adaptation.changed == changed
    assert (favoured.before, favoured.after) == ((before == 1).sum(), (after == 1).sum())
    assert favoured.lost == ((before == 1) & (after != 1)).sum() > 0
    assert f"Adapting changed {changed} of 300 target answers" in "\n".join(summarise(record))


def test_on_pixels_a_target_that_asks_for_no_change_leaves_the_model_as_it_was():
    images, labels = toy.bars(90)
    target = toy.bars(45, seed=1)[0]
    plain, adapted = (toy.fit(images, labels, target=t, epochs=12) for t in (None, target))
    assert adapted.model.record.adaptation.changed == 0
    assert toy.same_weights(plain.model.method, adapted.model.method)


def test_a_method_with_its_own_use_for_a_target_is_compared_with_erm():
    X, y = toy.blobs()
    record = toy.fit(X, y, method="dann", target=X + 1, settings={"baseline": True}).model.record
    assert (record.adaptation.against, record.adaptation.images) == ("erm", 90)
