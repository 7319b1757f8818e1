"""Suspect labels and weak slices, on made-up features and on digits."""

import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import toy
from sklearn.datasets import load_digits

from unconfound import UnconfoundError, commands
from unconfound.audit.label_issues import LabelFeatures, check_labels
from unconfound.audit.predictions import GivenPredictions, read_predictions
from unconfound.audit.slices import SliceFeatures, find_weak_slices
from unconfound.data.examples import Examples
from unconfound.data.reading import read_labelled
from unconfound.data.sources import ArrayImages
from unconfound.stats.probe import principal_components, unit_spread

COUNT = 600
ROWS, LABELS = np.arange(COUNT), np.arange(COUNT) % 2
BLANK = Examples(ArrayImages(np.zeros((COUNT, 2, 2), np.uint8)), np.array(["a", "b"])[LABELS])


def noisy(signal, strength, seed):
    return strength * signal[:, None] + np.random.default_rng(seed).normal(size=(COUNT, 4))


def label_check(subject, labels, cues=(), clusters=ROWS):
    evidence = LabelFeatures(
        "objects", principal_components(subject), lambda: list(map(unit_spread, cues))
    )
    return check_labels(BLANK.inputs, evidence, labels, clusters, ["a", "b", "c"], seed=0)


def test_counter_examples_are_not_called_mislabelled():
    is_minority = ROWS < 40
    place = noisy(LABELS ^ is_minority, 6, 1)
    subject = [noisy(LABELS, 1.6, 0), place]
    unadjusted, adjusted = (
        is_minority[[one.index for one in label_check(subject, LABELS, cues).suspects]].sum()
        for cues in ([], [place])
    )
    assert unadjusted > 12 and adjusted < unadjusted / 2


def test_labels_that_nothing_predicts_are_not_checked():
    found = label_check([noisy(LABELS, 0, 0)], LABELS)
    assert not found.suspects and "too few to judge by" in found.not_checked
    few = label_check([noisy(LABELS, 3, 0)], LABELS, clusters=ROWS % 6)
    assert "unrelated images" in few.not_checked


def test_copies_do_not_vouch_for_each_other_and_a_small_class_is_named():
    clusters, rng = ROWS // 10, np.random.default_rng(0)
    labels, subject = clusters % 2, [rng.normal(size=(60, 100))[clusters]]
    assert label_check(subject, labels).agreement > 0.9
    assert label_check(subject, labels, clusters=clusters).not_checked
    found = label_check([noisy(LABELS, 3, 0)], np.where(ROWS < 3, 2, LABELS))
    assert (found.small_classes, found.checked) == (["c"], COUNT - 3)


def slices(right, looks, seed=0):
    answers = GivenPredictions.of(BLANK, ROWS, np.array(["a", "b"])[LABELS ^ ~right].tolist())
    return find_weak_slices(looks, answers, LABELS, ROWS, ["a", "b"], seed).slices


def test_a_slice_joins_related_phrases_and_random_errors_give_none():
    rng = np.random.default_rng(0)
    place = rng.integers(6, size=COUNT)
    phrases = {
        name: place == at
        for at, name in enumerate(["lake", "pond", "sea", "wood", "field", "hill"])
    }
    looks = SliceFeatures(phrases, {"background": noisy(place < 3, 5, 0)})
    is_weak = (place < 3) & (LABELS == 0)
    right = rng.random(COUNT) > np.where(is_weak, 0.5, 0.03)
    (found,) = slices(right, looks)
    assert (found.label, sorted(found.indices)) == ("a", ROWS[is_weak].tolist())
    assert all(name in found.phrase for name in ("lake", "pond", "sea"))
    assert found.accuracy == right[is_weak].mean() and found.held_out.count < 0.6 * found.count
    assert found.accuracy_elsewhere == right[~is_weak & (LABELS == 0)].mean()
    assert slices(right, replace(looks, phrases={}))[0].phrase.startswith("unnamed cluster 1")
    many = SliceFeatures({str(n): rng.random(COUNT) < 0.1 for n in range(300)}, {})
    assert not any(slices(rng.permutation(right), many, seed) for seed in range(10))


def test_audit_of_small_images_lists_flipped_labels_and_a_weak_tint(tmp_path):
    digits, rng = load_digits(n_class=3), np.random.default_rng(0)
    truth, is_red = digits.target[:240], rng.random(240) < 0.4
    colours = np.where(is_red[:, None], [15, 2, 2], [2, 2, 15])[:, None, None]
    pixels = (digits.images[:240, ..., None] * colours).astype(np.uint8)
    labels = np.where(np.arange(240) < 12, (truth + 1) % 3, truth)
    answers = np.where(is_red & (labels == 1), 2, labels)
    result = commands.audit((pixels, labels), predictions=answers, out=tmp_path)

    figures = json.loads((tmp_path / "audit.json").read_text())
    top = [(one["path"], one["likely_label"]) for one in figures["suspect_labels"][:12]]
    assert len(set(top) & {(f"image {row}", str(truth[row])) for row in range(12)}) >= 9
    with (tmp_path / "suspect-labels.csv").open(newline="") as file:
        assert [row["path"] for row in csv.DictReader(file)][:12] == [path for path, _ in top]
    (weak,) = figures["weak_slices"]
    assert (weak["class"], weak["count"]) == ("1", (is_red & (labels == 1)).sum())
    assert (weak["accuracy"], weak["accuracy_elsewhere"]) == (0, 1)
    page = (tmp_path / "report.html").read_text()
    assert "The model is weakest on" in page and page.count("</bdi>?</b>") == len(
        result.suspect_labels
    )
    assert "0% of" in result.text() and "labels are suspect" in result.text()


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """train and test, each with the classes 0 and 1, each with 0.png and 1.png."""
    root = tmp_path_factory.mktemp("data")
    for seed, split in enumerate(("train", "test")):
        toy.write_folder(root / split, *toy.bars(count=4, classes=2, seed=seed))
        for folder in (root / split).iterdir():
            for number, file in enumerate(sorted(folder.iterdir())):
                file.rename(folder / f"{number}.png")
    return root


def answered(folder, tmp_path, *lines):
    (tmp_path / "answers.csv").write_text("\n".join(["path,label", *lines]))
    examples = read_labelled(folder)
    found = read_predictions(tmp_path / "answers.csv", examples, examples.inputs)
    names = ["/".join(examples.inputs.paths[row].parts[-3:]) for row in found.rows]
    return dict(zip(names, found.right.tolist(), strict=True))


@pytest.mark.parametrize("start", ["{data}/", "/elsewhere/", "C:\\photos\\", "../gone/", ""])
def test_paths_match_wherever_they_start_and_the_train_split_is_left_out(data, tmp_path, start):
    lines = ["test/0/1.png,1", "test/1/1.png,1", "train/0/0.png,0"]
    found = answered(data, tmp_path, *(start.format(data=data) + line for line in lines))
    assert found == {"test/0/1.png": False, "test/1/1.png": True}


def test_a_file_that_is_here_matches_by_content_and_not_by_name(data, tmp_path):
    shutil.copy(data / "test/1/0.png", tmp_path / "renamed.png")
    lines = ["renamed.png,0", f"{data}/train/0/0.png,0", "/gone/train/0/1.png,0"]
    assert answered(data / "test", tmp_path, *lines) == {"test/1/0.png": False}
    with pytest.raises(UnconfoundError, match="for the train split"):
        answered(data, tmp_path, lines[1])


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["0.png,0"], "could be for"),
        (["other.png,0"], "None of the predictions"),
        (["test/0/0.png,cat"], "same names"),
        (["a/test/0/0.png,0", "b/test/0/0.png,1"], "could both be"),
        ([], "lists no images"),
    ],
)
def test_predictions_that_cannot_be_matched_are_refused(data, tmp_path, lines, cause):
    with pytest.raises(UnconfoundError, match=cause):
        answered(data, tmp_path, *lines)


def test_confidence_grades_the_answers():
    found = GivenPredictions.of(BLANK, ROWS[:3], ["a", "a", "b"], [0.75, 0.75, None])
    assert found.doubt.tolist() == [0.25, 0.75, 1]
