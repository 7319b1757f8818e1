import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter

from unconfound.audit.measuring import measure_sample
from unconfound.audit.scoring import guess_labels
from unconfound.benchmarks.datasets.planted_cues import PLANTED_CUES, correlated_values, plant
from unconfound.cues import IntervenedImages, Intervention, cue_names
from unconfound.cues.pixel_batch import PixelBatch
from unconfound.cues.sample import Sample
from unconfound.data.sources import ArrayImages
from unconfound.errors import UnconfoundError

LABELS = np.arange(180) % 3


def rings():
    rng = np.random.default_rng(0)
    places = (np.indices((24, 24)) - 11.5) / rng.uniform(5.5, 6.5, (len(LABELS), 2, 1, 1))
    ink = np.clip(2 - 6 * np.abs(np.linalg.norm(places, axis=1) - 1), 0, 1)
    return np.repeat(255 * ink[..., None], 3, axis=3).astype(np.uint8)


def scenes():
    rng = np.random.default_rng(0)
    shade = gaussian_filter(rng.normal(0, 170, (len(LABELS), 24, 24, 1)), (0, 0.9, 0.9, 0))
    hue = gaussian_filter(rng.normal(0, 120, (len(LABELS), 24, 24, 3)), (0, 3, 3, 0))
    return (128 + shade + hue).clip(0, 255).astype(np.uint8)


def floats(array):
    return torch.from_numpy(array).permute(0, 3, 1, 2) / 255


def intervene(names, array, labels=LABELS, seed=0):
    intervention = Intervention.fit(names, ArrayImages(array), labels, array.shape[1:3], 0)
    return intervention(floats(array), torch.Generator().manual_seed(seed))


def strength(cue, pixels):
    sample = Sample((pixels * 255).round().byte(), torch.from_numpy(LABELS))
    return guess_labels(cue, measure_sample(sample, [cue]), LABELS, sample, 0).strength


@pytest.mark.parametrize("make", [rings, scenes])
@pytest.mark.parametrize("cue", PLANTED_CUES)
def test_the_cue_no_longer_predicts_the_label(cue, make):
    planted = plant(cue, make(), LABELS, 3, seed=0)
    assert strength(cue, floats(planted)) > 0.85
    assert strength(cue, intervene(cue, planted)) < 0.3


@pytest.mark.parametrize("cue", ["colour", "brightness", "sharpness", "border", "pattern"])
def test_the_picture_survives(cue):
    clean = scenes()
    changed = intervene(cue, plant(cue, clean, LABELS, 3, seed=0))
    before, after = (x.mean(1)[:, 8:16, 8:16].flatten(1) for x in (floats(clean), changed))
    assert np.median([np.corrcoef(a, b)[0, 1] for a, b in zip(before, after, strict=True)]) > 0.75


def test_several_patterns_in_one_class_are_all_removed():
    cameras = np.arange(len(LABELS)) % 6
    patterns = np.random.default_rng(0).choice([-6, 6], (6, 24, 24, 3))
    marked = (scenes() + patterns[cameras]).clip(0, 255).astype(np.uint8)

    def camera_is_told(pixels):
        answers = (
            pixels.flatten(1) @ torch.from_numpy(patterns).permute(0, 3, 1, 2).flatten(1).T.float()
        )
        answers = answers - answers.mean(0)
        pair = answers.gather(1, torch.from_numpy(np.stack([cameras, (cameras + 3) % 6], 1)))
        return (pair[:, 0] > pair[:, 1]).float().mean()

    assert camera_is_told(floats(marked)) > 0.95
    assert camera_is_told(intervene("pattern", marked)) < 0.65


def test_moved_objects_are_whole_and_reach_the_unseen_centre():
    planted = plant("position", rings(), LABELS, 3, seed=0)
    moved = intervene("position", planted)
    kept = moved.sum((1, 2, 3)) / floats(planted).sum((1, 2, 3))
    assert kept.median() == pytest.approx(1) and kept.max() <= 1.0001

    def centred(pixels):
        return ((PixelBatch(pixels).centre - 0.5).norm(dim=1) < 0.05).float().mean()

    assert centred(floats(planted)) == 0 and centred(moved) > 0.1


def test_grey_and_unstamped_images_appear_in_training():
    recoloured = intervene("colour", plant("colour", rings(), LABELS, 3, seed=0))
    assert (recoloured.std(1).amax((1, 2)) < 0.01).float().mean() > 0.05
    covered = intervene("border", plant("border", rings(), LABELS, 3, seed=0))
    corners = covered[:, :, [*range(4), *range(20, 24)]][..., [*range(4), *range(20, 24)]]
    assert 0.2 < (corners.amax((1, 2, 3)) == 0).float().mean() < 0.6


@pytest.mark.parametrize("size", [(8, 8), (9, 31), (70, 40)])
@pytest.mark.parametrize("kind", ["noise", "blank", "dot"])
@pytest.mark.parametrize("count", [1, 12])
def test_any_size_and_content_gives_valid_pixels(size, kind, count):
    array = np.random.default_rng(0).integers(0, 256, (count, *size, 3), dtype=np.uint8)
    if kind != "noise":
        array[:] = 0
        array[:, 3, 3] = 255 * (kind == "dot")
    changed = intervene(cue_names(removable=True), array, np.arange(count) % 2)
    assert changed.shape == (count, 3, *size)
    assert changed.min() >= 0 and changed.max() <= 1


def test_only_the_given_generator_is_used():
    state = torch.get_rng_state()
    first, again, other = (intervene("colour,sharpness", scenes(), seed=s) for s in (0, 0, 1))
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert torch.equal(state, torch.get_rng_state())


def test_copies_do_not_depend_on_batch_subset_or_order():
    images = ArrayImages(scenes())
    intervention = Intervention.fit("colour,position", images, LABELS, (24, 24), 0)
    copy = IntervenedImages(images, intervention, 0)
    together = copy.pixels([3, 7, 9], (24, 24))
    assert torch.equal(copy.subset([9, 3]).pixels([1, 0], (24, 24)), together[[0, 2]])
    assert copy.pixels([3], (8, 12)).shape == (1, 3, 8, 12)

    second = IntervenedImages(images, intervention, 1)
    refitted = IntervenedImages(images, Intervention.fit("colour", images, LABELS, (24, 24), 0), 0)
    assert not torch.equal(second.pixels([3], (24, 24)), together[:1])
    assert len({source.digest(3) for source in (images, copy, second, refitted)}) == 4
    assert copy.subset([3]).digest(0) == copy.digest(3) != copy.digest(4)


def test_a_measured_only_cue_is_refused():
    with pytest.raises(UnconfoundError, match="measured but not removed"):
        intervene("file", rings())


def test_correlated_values_agree_as_often_as_asked():
    labels = np.arange(8000) % 4
    values = correlated_values(labels, 4, 0.95, np.random.default_rng(0))
    assert (values == labels).mean() == pytest.approx(0.95, abs=0.01)
    assert set(values[labels == 0]) == {0, 1, 2, 3}


@pytest.mark.parametrize("wrong_share", [0, 0.2, 0.3])
def test_a_stamp_is_covered_whole_though_some_labels_are_wrong(wrong_share):
    rng, truth = np.random.default_rng(0), np.arange(600) % 3
    array = np.zeros((len(truth), 40, 40, 3), dtype=np.uint8)
    array[:, 16:24, 16:24] = 255
    for label, (top, left) in enumerate([(1, 1), (1, 31), (31, 1)]):
        array[truth == label, top : top + 8, left : left + 8] = 200
    is_wrong = rng.random(len(truth)) < wrong_share
    labels = (truth + is_wrong * rng.integers(1, 3, len(truth))) % 3
    stamp = intervene("border", array, labels)[truth == 0][:, 0, 1:9, 1:9].flatten(1)
    assert (stamp.amax(1) == stamp.amin(1)).all()  # Another image's stamp, or none: never a part.
    assert (stamp[:, 0] == 0).float().mean() > 0.5
