import numpy as np
import pytest
import torch
import toy

from unconfound import UnconfoundWarning
from unconfound.audit.propensity import independence_weights, log_propensities
from unconfound.data.sources import ArrayImages
from unconfound.model.recipe import Recipe
from unconfound.pipeline.auto import scoring
from unconfound.pipeline.auto.necessity import merged_classes
from unconfound.pipeline.steps import HeldOut, Proposal, Shift
from unconfound.targets import Classes

TINTS = np.array([[1, 0.3, 0.3], [0.3, 1, 0.3], [0.3, 0.3, 1], [0.7, 0.7, 0.2]])
SETTINGS = {"widths": "8,16", "batch_size": 32}


def tinted(images, tints):
    return (images * TINTS[tints][:, None, None]).astype(np.uint8)


def accuracy(fitted, inputs, labels):
    inputs = ArrayImages(inputs) if inputs.ndim == 4 else inputs
    return (fitted.model.probabilities(inputs).argmax(1) == labels).mean()


def auto(X, y, **options):
    return toy.fit(X, y, **{"method": "auto", "epochs": 12, "settings": SETTINGS} | options)


def test_a_planted_colour_is_found_and_removed_unless_it_is_kept():
    images, labels = toy.bars(240)
    unseen, truth = toy.bars(120, seed=1)
    misleading = tinted(unseen, (truth + 1) % 3)
    fitted = auto(tinted(images, labels), labels)
    assert "colour" in fitted.model.record.to_json()["recipe"]["ignore"]
    assert accuracy(fitted, misleading, truth) > 0.9
    candidates = fitted.model.record.to_json()["auto"]["candidates"]
    assert candidates[0]["name"] == "erm" and candidates[0]["unconfounded"] < 0.9
    assert sum(candidate["chosen"] for candidate in candidates) == 1

    kept = auto(tinted(images, labels), labels, keep="colour", epochs=2)
    assert "colour" not in kept.model.record.to_json()["recipe"]["ignore"]


@pytest.mark.parametrize("shape_matters", [False, True])
def test_colour_that_the_task_needs_is_kept(shape_matters):
    def task(seed):
        images, shapes = toy.bars(400, classes=2, seed=seed)
        tints = np.arange(400) // 2 % 2
        return tinted(images, tints), tints + 2 * shapes * shape_matters

    fitted = auto(*task(0))
    assert "colour" not in fitted.model.record.to_json()["recipe"]["ignore"]
    assert accuracy(fitted, *task(1)) > 0.95
    if not shape_matters:
        assert fitted.model.record.to_json()["auto"]["kept"] == ["colour"]


def test_adjustment_keeps_the_network_off_a_tint_that_has_counter_examples():
    random = np.random.default_rng(0)
    images, labels = toy.bars(600)
    tints = np.where(random.random(600) < 0.9, labels, (labels + random.integers(1, 3, 600)) % 3)
    noise = random.integers(0, 200, images.shape)

    def follows_the_tint(adjust):
        settings = SETTINGS | {"adjust": adjust, "val_fraction": 0}
        fitted = toy.fit(tinted(images // 8 + noise, tints), labels, epochs=6, settings=settings)
        return accuracy(fitted, tinted(noise + 4, tints), tints)  # no bar: only the tint is left

    assert follows_the_tint(False) > 0.9 > 0.8 > follows_the_tint(True)


def test_the_cue_model_knows_nothing_about_labels_that_the_cues_do_not_predict():
    random, rows = np.random.default_rng(0), torch.arange(200)
    cues, label = (
        random.normal(size=(200, 100)) / 10,
        torch.from_numpy(random.integers(2, size=200)),
    )
    assert (log_propensities([cues], label, rows.numpy(), rows).exp() - 0.5).abs().mean() < 0.05


@pytest.mark.parametrize("steps", [{"ignore": "border,pattern"}, {"settings": {"adjust": True}}])
def test_validation_labels_reach_no_part_of_training(steps):
    images, labels = toy.bars(90)
    images = tinted(images, labels)
    settings = {"selection": "last", **steps.pop("settings", {})}
    first, second = (
        toy.fit(images[:60], labels[:60], val=(images[60:], given), settings=settings, **steps)
        for given in (labels[60:], (labels[60:] + 1) % 3)
    )
    assert toy.same_weights(first.model.method, second.model.method)


@pytest.mark.parametrize(("count", "wrong"), [(36, 0), (150, 0.2)])
def test_a_perfect_tint_is_removed_from_few_images_or_noisy_labels(count, wrong):
    images, labels = toy.bars(count)
    noisy = np.where(np.random.default_rng(0).random(count) < wrong, (labels + 1) % 3, labels)
    fitted = auto(tinted(images, labels), noisy, epochs=40 if count < 100 else 12)
    unseen, truth = toy.bars(120, seed=1)
    assert accuracy(fitted, tinted(unseen, np.arange(120) // 3 % 3), truth) > 0.85


def test_a_cue_that_was_left_in_is_a_warning_with_its_flag():
    images, tints = toy.bars(120, classes=1)[0], np.arange(120) % 2
    with pytest.warns(UnconfoundWarning, match="left in.*--ignore colour"):
        record = auto(tinted(images, tints), tints, epochs=6).model.record
    assert "--ignore colour" in record.warnings[0]
    assert "were not looked at" in record.not_seen[0]


def test_too_little_data_is_said_and_still_gives_a_model():
    fitted = auto(*toy.bars(6), epochs=1)
    assert "cannot be compared" in fitted.model.record.to_json()["auto"]["reasons"][0]


def test_a_validation_set_of_one_class_does_not_get_real_signal_removed():
    images, tints = toy.bars(90, classes=1)[0], np.arange(90) % 3
    images = tinted(images, tints)
    fitted = auto(images, tints, val=(images[::3], tints[::3]), epochs=4)
    assert fitted.model.record.to_json()["recipe"]["ignore"] == ()


def test_weights_make_cue_and_label_independent():
    label = torch.tensor([0] * 10 + [1] * 10)
    cue = torch.tensor([0] * 9 + [1] + [1] * 9 + [0])
    weights = independence_weights(torch.tensor([[0.9, 0.1], [0.1, 0.9]])[cue].log(), label)
    assert (2 * label + cue).bincount(weights).tolist() == pytest.approx([0.25] * 4)


def answers(guesses, label):
    noise = 0.1 * torch.randn(len(label), 4, generator=torch.Generator().manual_seed(0))
    return HeldOut(torch.arange(len(label)), guesses + noise, label)


def test_only_classes_that_merge_make_a_cue_necessary():
    label = torch.arange(400) % 4
    perfect = answers(torch.eye(4)[label], label)
    weak = answers(0.15 * torch.eye(4)[label], label)
    merged = answers(torch.eye(4)[label] + torch.eye(4)[label ^ 1], label)
    assert weak.accuracy() < 0.8
    assert merged_classes(perfect, weak) == []
    assert sorted(merged_classes(perfect, merged)) == [(0, 1), (2, 3)]


def test_calibration_recovers_the_temperature():
    random = torch.Generator().manual_seed(0)
    logits = 2 * torch.randn(20_000, 4, generator=random)
    label = torch.multinomial(logits.softmax(1), 1, generator=random)[:, 0]
    assert Classes(()).calibrated(3 * logits, label).temperature == pytest.approx(3, rel=0.05)


@pytest.mark.parametrize(("classes", "is_tried"), [(3, True), (101, False)])
def test_frontdoor_is_a_candidate_unless_the_classes_are_many(classes, is_tried):
    vectors = np.random.default_rng(0).normal(size=(808, 4)).astype(np.float32)
    fitted = auto(vectors, np.arange(808) % classes, epochs=1, settings={"hidden": 40})
    names = [candidate["name"] for candidate in fitted.model.record.to_json()["auto"]["candidates"]]
    assert "csg-ind" in names and ("frontdoor" in names) == is_tried


def test_the_surest_gain_is_that_of_the_best_set_of_mended_mistakes():
    lost = torch.tensor([0.0] * 50 + [0.01] * 9 + [0.3]).double()

    def margin(mended):
        difference = torch.zeros_like(lost).index_copy(0, mended, lost[mended])
        return float(difference.sum() - 2 * (difference - difference.mean()).norm())

    subsets = (torch.combinations(torch.arange(50, 60), size) for size in (1, 2, 3))
    others = [margin(subset) for of_size in subsets for subset in of_size]
    assert scoring.surest_gain(lost) == pytest.approx(margin(torch.arange(50, 59)))
    assert scoring.surest_gain(lost) > max(*others, margin(torch.arange(50, 60)), 0)


@pytest.mark.parametrize(("mistakes", "is_tried"), [(4, False), (12, True)])
def test_a_few_heavy_mistakes_are_no_reason_to_adjust(mistakes, is_tried, monkeypatch):
    rows, label = torch.arange(180), torch.zeros(180, dtype=torch.long)
    is_wrong = rows < mistakes
    answers = HeldOut(rows, torch.eye(2)[is_wrong.long()], label)
    monkeypatch.setattr(scoring, "cross_validate", lambda *_: answers)
    shift = Shift(torch.full((2,), 0.7), (), 1 + 9 * is_wrong.double())
    proposal = Proposal(Recipe("erm").taking(adjust=True), "", shift, removes=("sharpness",))
    assert scoring._has_room(None, Recipe("erm"), proposal, []) == is_tried


@pytest.mark.parametrize(
    ("count", "plain", "shifted", "stands"),
    [
        (300, 1, 0.37, False),
        (30_000, 0.4, 0.4, False),
        (36, 0.5, 0.45, False),
        (300, 0.5, 0.5, True),
    ],
)
def test_a_trace_of_the_cue_is_no_other_signal(count, plain, shifted, stands):
    rows = torch.arange(count)

    def scored(*accuracies):
        guesses = (torch.where(rows < share * count - 0.5, rows, rows + 1) for share in accuracies)
        answers = (HeldOut(rows, torch.eye(3)[guess % 3], rows % 3) for guess in guesses)
        return scoring.Scored(*answers, torch.zeros(count), accuracies[1])

    assert scored(plain, shifted).stands_without(scored(1, 1 / 3)) == stands
