import numpy as np
import pytest
import tiny_backbones
import torch

from unconfound.data.sources import ArrayImages
from unconfound.inspection.saliency import branch_heat_maps, heat_maps
from unconfound.report.pictures import overlay

CORNER = np.s_[:, :6, :6]  # the stamp and its rim: a sixteenth of the image


def share_on_stamp(maps):
    return (maps[CORNER].sum((1, 2)) / maps.sum((1, 2))).mean()


def peaks_on_stamp(maps):
    return (maps[CORNER].max((1, 2)) == 1).mean()


def assert_are_maps(maps, shape):
    assert maps.shape == shape
    assert maps.min() >= 0
    assert (maps.max((1, 2)) == 1).all()
    assert (maps.std((1, 2)) > 0.01).all()


def test_erm_looks_at_the_stamp_and_auto_does_not(erm, auto, stamped):
    images = ArrayImages(stamped[0][:30])
    misled, robust = heat_maps(erm.model, images), heat_maps(auto.model, images)
    assert share_on_stamp(misled) > 0.35
    assert peaks_on_stamp(misled) > 0.9
    assert share_on_stamp(robust) < 0.1
    assert peaks_on_stamp(robust) < 0.1


def test_an_mlp_shows_the_only_pixels_that_tell_the_classes_apart(train, stamped):
    pixels, labels = stamped[0].copy(), stamped[1]
    pixels[:, 5:] = np.random.default_rng(0).permutation(pixels[:, 5:])
    model = train(pixels, labels, epochs=8, backbone="mlp", settings={"widths": (32,)}).model
    assert peaks_on_stamp(heat_maps(model, ArrayImages(pixels[:9]))) == 1


def test_a_map_depends_on_the_class_and_not_on_the_batch(erm, stamped):
    images, labels = ArrayImages(stamped[0][:20]), stamped[1][:20]
    maps = heat_maps(erm.model, images)
    np.testing.assert_array_equal(maps, heat_maps(erm.model, images, labels))
    np.testing.assert_allclose(maps[18:19], heat_maps(erm.model, images.subset([18])), atol=1e-3)
    assert np.abs(maps - heat_maps(erm.model, images, (labels + 1) % 3)).max() > 0.5


@pytest.mark.parametrize(
    ("method", "backbone", "settings"),
    [
        ("csg-ind", "cnn", {}),
        ("frontdoor", "cnn", {"mediator": "map-vae", "z_draws": 2}),
        ("frontdoor", "mlp", {"z_draws": 2, "context_draws": 8}),
        ("erm", "preact-resnet18", {"widths": (16, 16)}),
        ("erm", "cnn", {"image_size": (4,), "widths": (8,)}),
    ],
)
def test_maps_leave_a_model_as_it_was(train, stamped, method, backbone, settings):
    pixels, labels = (part[:30] for part in stamped)
    model = train(pixels, labels, method, 3, settings, backbone=backbone).model
    model.method.zero_grad()
    state, random_state = str(model.method.state_dict()), torch.get_rng_state()
    with torch.no_grad():
        maps = heat_maps(model, ArrayImages(pixels[:3]))
    assert_are_maps(maps, (3, *model.frontend.preprocessing.size))
    assert str(model.method.state_dict()) == state
    assert torch.equal(torch.get_rng_state(), random_state)
    assert all(parameter.grad is None for parameter in model.method.parameters())
    assert not any(module._forward_hooks for module in model.method.modules())


@pytest.mark.parametrize("finetune", [False, True])
@pytest.mark.parametrize("write", [tiny_backbones.write_resnet, tiny_backbones.write_dinov2])
def test_pretrained_backbones_have_maps(tmp_path, train, stamped, write, finetune):
    pixels, labels = (part[:24] for part in stamped)
    choices = {"backbone": write(tmp_path), "finetune": finetune}
    model = train(pixels, labels, "erm", 4, {"image_size": (70,)}, **choices).model
    assert_are_maps(heat_maps(model, ArrayImages(pixels[:2])), (2, 70, 70))


def test_front_door_has_maps_when_it_is_certain(train, stamped):
    pixels, labels = (part[:60] for part in stamped)
    settings = {"mediator": "noise", "z_draws": 2, "context_draws": 8, "baseline": False}
    model = train(pixels, labels, "frontdoor", 10, settings).model
    model.method.classifier.bias.data[0] += 1000
    model.task = model.task.uncalibrated()
    images = ArrayImages(pixels[:3])
    assert model.probabilities(images).max(1).min() == 1
    assert_are_maps(heat_maps(model, images), (3, 24, 24))


def test_the_spurious_view_shows_only_the_pixels_that_the_branch_reads(train, stamped):
    pixels, labels = (part[:30] for part in stamped)
    model = train(pixels, labels, "frontdoor", settings={"branch": "strided"}).model
    maps, probabilities = branch_heat_maps(model, ArrayImages(pixels[:2]))
    assert (maps[:, ::6, ::6] > 0).all()
    assert not maps[:, 3::6].any()
    np.testing.assert_allclose(probabilities.sum(1), 1, atol=1e-6)


def test_an_overlay_is_bright_where_the_heat_is():
    heat = np.zeros((2, 4))
    heat[0, 3] = 1
    picture = np.asarray(overlay(np.full((20, 40, 3), 128, dtype=np.uint8), heat))
    assert picture.shape == (20, 40, 3)
    assert picture[0, -1].sum() == picture.sum(2).max() > 2 * picture[-1, 0].sum()
