import json
import shlex

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter

from unconfound.audit import audit_examples, measure_cues
from unconfound.benchmarks.datasets.planted_cues import PLANTED_CUES, correlated_values, plant
from unconfound.data.examples import Examples
from unconfound.data.sources import ArrayImages, FileImages
from unconfound.errors import UnconfoundError

LABELS = np.arange(240) % 3


def scenes(count=240, side=24, seed=0):
    rng = np.random.default_rng(seed)
    shade = gaussian_filter(rng.normal(0, 170, (count, side, side, 1)), (0, 0.9, 0.9, 0))
    hue = gaussian_filter(rng.normal(0, 120, (count, side, side, 3)), (0, 3, 3, 0))
    return (128 + shade + hue).clip(0, 255).astype(np.uint8)


def audit(array, labels=LABELS, splits=None, **options):
    examples = Examples(ArrayImages(array), np.asarray(labels).astype(str), splits=splits)
    return audit_examples(examples, **options)


def finding(result, name):
    return next(cue for cue in result.cues if cue.name == name)


@pytest.mark.parametrize("cue", PLANTED_CUES)
def test_the_planted_cue_ranks_first_and_its_counter_examples_are_found(cue):
    values = correlated_values(LABELS, 3, 0.95, np.random.default_rng(0))
    first = audit(plant(cue, scenes(), values, 3, seed=0)).cues[0]
    assert (first.name, first.flagged, first.explained_by) == (cue, True, None)
    assert first.score == pytest.approx((values == LABELS).mean(), abs=0.04)
    assert first.counter_examples == round((1 - first.score) * 240)
    assert (values != LABELS)[first.counter_indices].mean() > 0.7
    assert (values == LABELS)[first.typical_indices].all()


def test_side_effects_are_explained_but_a_second_shortcut_is_not():
    result = audit(plant("colour", plant("position", scenes(), LABELS, 3, 0), LABELS, 3, 0))
    assert {cue.name for cue in result.shortcuts} == {"colour", "position"}
    assert finding(result, "border").explained_by in ("colour", "position")


@pytest.mark.parametrize(("count", "classes"), [(40, 2), (40, 8), (240, 3), (4000, 1000)])
def test_shuffled_labels_flag_nothing(count, classes):
    labels = np.arange(count) % classes
    planted = plant("colour", scenes(count, side=12), labels, classes, seed=0)
    result = audit(planted, np.random.default_rng(1).permutation(labels))
    assert result.chance == 1 / classes
    assert not any(cue.flagged for cue in result.cues)


def test_the_shape_of_an_aligned_object_is_not_a_pattern():
    rng = np.random.default_rng(0)
    bars = np.zeros((240, 24, 24, 3))
    bars[::2, 5:19, 10:14] = bars[1::2, 10:14, 5:19] = 200
    noisy = (bars + rng.normal(25, 6, bars.shape)).clip(0, 255).astype(np.uint8)
    assert not any(cue.flagged for cue in audit(noisy, np.arange(240) % 2).cues)


def test_one_class_of_many_is_given_away():
    labels = np.arange(400) % 20
    array = scenes(400)
    array[labels == 7, ..., 2] //= 3
    first = audit(array, labels).cues[0]
    assert (first.name, first.flagged, first.gives_away) == ("colour", True, ["7"])
    assert first.strength < 0.25


def test_jpeg_quality_is_a_file_cue(tmp_path):
    paths = [tmp_path / f"{row}.jpg" for row in range(40)]
    for row, pixels in enumerate(scenes(40)):
        Image.fromarray(pixels).save(paths[row], quality=90 + 5 * (row % 2))
    result = audit_examples(Examples(FileImages(paths), np.array(["a", "b"] * 20)))
    assert (result.cues[0].name, result.cues[0].score) == ("file", 1)
    assert "--ignore file" not in result.text()


@pytest.mark.parametrize("cue", ["colour", "pattern"])
def test_the_target_shows_which_cues_moved(cue):
    result = audit(plant(cue, scenes(), LABELS, 3, 0), target=ArrayImages(scenes(seed=1)))
    assert finding(result, cue).moved and finding(result, cue).moved_score > 0.9
    assert finding(result, "file").moved is False


def test_a_target_like_the_data_moves_nothing():
    assert not any(cue.moved for cue in audit(scenes(), target=ArrayImages(scenes(seed=1))).cues)


def test_duplicates_are_found_and_told_apart():
    array, target = scenes(), scenes(10, seed=1)
    array[231] = array[0]
    array[2] = (array[1] + np.random.default_rng(0).integers(-2, 3, (24, 24, 3))).clip(0, 255)
    target[4] = array[50]
    splits = np.array(["train"] * 200 + ["test"] * 40)
    found = audit(array, splits=splits, target=ArrayImages(target)).duplicates
    kinds = [(d.exact, d.across_splits, d.conflicting_labels, d.in_target) for d in found]
    assert kinds == [
        (True, True, False, False),
        (False, False, True, False),
        (True, False, False, True),
    ]
    assert found[0].names == [ArrayImages(array).name(row) for row in (0, 231)]


def test_copies_do_not_vouch_for_each_other():
    result = audit(np.repeat(scenes(30), 16, axis=0), np.repeat(np.arange(30) % 3, 16))
    assert len(result.duplicates) == 30 and not result.shortcuts
    assert result.cues[0].scored == 30


def test_a_subject_with_one_label_counts_once_and_others_in_full():
    subjects = np.r_[np.arange(48) // 4, 100 + np.arange(24) // 6].astype(str)
    labels = np.r_[np.arange(48) // 4 % 2, np.arange(24) % 2].astype(str)
    result = audit_examples(Examples(ArrayImages(scenes(72)), labels, subjects=subjects))
    assert max(cue.scored for cue in result.cues) == 12 + 24


def test_tiny_classes_are_left_out_of_the_scores():
    result = audit(scenes(23), ["a"] * 10 + ["b"] * 10 + ["c", "d", "d"])
    assert (result.unscored_classes, result.chance) == (["c", "d"], 0.5)
    assert "No cue could be scored" in audit(scenes(3), ["a", "b", "b"]).text()


def test_text_is_safe_and_ends_with_the_command():
    names = np.array(["\x1b[2J", "b", "c"])[LABELS]
    planted = plant("colour", scenes(), LABELS, 3, 0)
    result = audit(planted, names, source="my data; ls", target_source="-new")
    assert "\x1b" not in result.text() and "\\x1b[2J" in result.text()
    assert result.text().endswith(result.next_command)
    assert shlex.split(result.next_command)[1:5] == ["fit", "my data; ls", "--target", "./-new"]
    first = json.loads(json.dumps(result.to_json(), allow_nan=False))["cues"][0]
    assert (first["name"], first["flagged"]) == ("colour", True)


def test_embeddings_and_single_classes_are_refused():
    with pytest.raises(UnconfoundError, match="not embeddings"):
        audit_examples(Examples(np.zeros((4, 8), np.float32), np.array(list("abab"))))
    with pytest.raises(UnconfoundError, match="two classes"):
        audit(scenes(4), ["a"] * 4)


def test_measurements_of_a_known_picture():
    array = np.zeros((1, 20, 40, 3), np.uint8)
    array[0, 10:20, 5:15] = (255, 0, 0)
    measured = measure_cues(ArrayImages(array))
    assert measured["position"][0] * 4 == pytest.approx([0.75, 0.25], abs=1e-3)
    assert measured["scale"][0, 0] * 4 == pytest.approx(0.48, abs=0.01)
    assert measured["brightness"][0, 0] == pytest.approx(1 / 24)
