import copy
from dataclasses import replace

import numpy as np
import pytest
import tiny_backbones
import torch

from unconfound.commands.evidence import add_reference
from unconfound.cues import cue_names
from unconfound.data.sources import ArrayImages
from unconfound.errors import UnconfoundError
from unconfound.inspection.gallery import Gallery, encode
from unconfound.inspection.reliance import cue_reliance, reliance_by_image, reliance_sample_size
from unconfound.model.predictor import Predictor
from unconfound.targets import Classes


def test_the_gallery_is_a_repeatable_balanced_sample_of_training_rows(erm, stamped):
    gallery = erm.model.gallery
    rows = [int(name.removeprefix("image ")) for name in erm.model.record.to_json()["gallery"]]
    assert gallery["labels"].bincount().tolist() == [10, 10, 10]
    assert set(erm.examples.splits[rows]) == {"train"}
    np.testing.assert_array_equal(gallery["labels"], stamped[1][rows])
    np.testing.assert_array_equal(gallery["thumbnails"].permute(0, 2, 3, 1), stamped[0][rows])
    expected = erm.model.representations(ArrayImages(stamped[0][rows]))
    np.testing.assert_allclose(gallery["representation"], expected, atol=1e-5)

    again = copy.copy(erm.model)
    add_reference(replace(erm, model=again))
    torch.testing.assert_close(again.gallery, gallery, rtol=0, atol=0)


def test_embeddings_have_no_gallery(train):
    assert train(np.eye(12), [0, 1] * 6, settings={"gallery": 4}).model.gallery == {}


def test_a_frozen_gallery_is_small_and_needs_no_new_features(tmp_path, train, stamped):
    pixels, labels = (part[:24] for part in stamped)
    backbone = tiny_backbones.write_resnet(tmp_path)
    fitted = train(
        pixels, labels, settings={"image_size": (40, 80), "gallery": 9}, backbone=backbone
    )
    passes = []
    fitted.model.frontend.backbone.register_forward_hook(lambda *_: passes.append(1))
    add_reference(fitted)
    assert not passes
    assert fitted.model.gallery["thumbnails"].shape[1:] == (3, 32, 64)
    assert [reliance_sample_size(fitted.model, n) for n in (5, 10**6)] == [5, 40]


@pytest.mark.parametrize(
    "damage",
    [
        {"labels": torch.full((30,), 3)},
        {"thumbnails": torch.zeros(30, 3, 24, 24)},
        {"representation": torch.zeros(30, 1)},
    ],
)
def test_a_damaged_gallery_is_refused(erm, stamped, damage):
    model = copy.copy(erm.model)
    model.gallery = model.gallery | damage
    with pytest.raises(UnconfoundError, match="damaged"):
        Gallery.kept_in(model, like=encode(model, ArrayImages(stamped[0][:1])))


def test_neighbours_are_ranked_by_angle_about_the_centre():
    known = 100 + torch.tensor([[-1.0, 0], [0, 1], [1, 0], [0, -1]])
    (found,) = Gallery(None, None, [], {"s": known}).nearest("s", 100 + torch.tensor([[4.0, 3]]), 3)
    assert [neighbour.row for neighbour in found] == [2, 1, 3]
    assert [neighbour.similarity for neighbour in found] == pytest.approx([0.8, 0.6, -0.6])


def test_reliance_names_the_stamp_for_erm_and_not_for_auto(erm, auto, stamped):
    images, labels = ArrayImages(stamped[0][:90]), stamped[1][:90]
    misled = cue_reliance(erm.model, images, labels)
    assert tuple(misled) == cue_names(removable=True)
    assert max(misled, key=misled.get) == "border"
    assert misled["border"] > 0.3 > 0.1 > misled["sharpness"]
    assert cue_reliance(auto.model, images, labels)["border"] < 0.1
    assert cue_reliance(erm.model, images, labels) == misled


class Counting(Predictor):
    """Stands in for a backbone. `rule` gives the class of each image."""

    task, image_size, passes = Classes(("a", "b", "c")), (24, 24), 0

    def __init__(self, rule):
        self.rule = rule

    def probabilities_in_pieces(self, images):
        self.passes += len(images)
        yield np.eye(3)[self.rule(images.array(range(len(images)), self.image_size))]


def test_reliance_costs_a_backbone_a_bounded_number_of_passes(stamped):
    model = Counting(lambda pixels: np.zeros(len(pixels), dtype=int))
    images, labels = ArrayImages(np.tile(stamped[0], (7, 1, 1, 1))), np.tile(stamped[1], 7)
    cue_reliance(model, images, labels)
    assert model.passes <= 0.2 * 2000 < len(images)


@pytest.mark.parametrize(
    ("count", "copies", "tried", "draws"), [(20, None, 8, 1), (2, None, 2, 4), (20, 40, 20, 2)]
)
def test_explain_shares_a_bounded_number_of_copies(stamped, count, copies, tried, draws):
    images, labels = ArrayImages(stamped[0][:count]), stamped[1][:count]
    misled = Counting(lambda pixels: pixels[:, :, :4, :4].mean((2, 3)).argmax(1))
    found = reliance_by_image(misled, images, labels, None, copies)
    assert (len(found.rows), found.draws) == (tried, draws)
    assert misled.passes == tried * (1 + draws * len(found.shares))
    assert set(labels[found.rows]) == set(labels)
    assert found.overall["border"] > found.overall["sharpness"] == 0
    assert [found.of_image(row)["border"] for row in found.rows] == found.shares["border"].tolist()
