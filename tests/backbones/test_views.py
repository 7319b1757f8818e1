from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import tiny_backbones
import torch
import toy
import transformers
from safetensors.numpy import load_file
from tiny_backbones import write_timm, write_transformers
from torch.nn import functional as F

from unconfound.backbones.cache import cache_summary
from unconfound.backbones.pretrained import load_backbone
from unconfound.backbones.towers import Towers
from unconfound.backbones.views.checkpoint import NoViews
from unconfound.backbones.views.extractor import open_views
from unconfound.backbones.views.objectness import object_masks
from unconfound.backbones.views.text import SHIPPED, TextEncoder
from unconfound.backbones.views.towers import SIZE
from unconfound.cues.vocabulary import vocabulary
from unconfound.data.sources import ArrayImages

CPU = torch.device("cpu")
LABELS = np.arange(12) % 2
PIXELS = toy.objects_on_backgrounds(LABELS, np.arange(12) % 3)
IMAGES = ArrayImages(PIXELS)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("towers")
    return tiny_backbones.write_dinov2(root / "dino"), tiny_backbones.write_siglip(root / "siglip")


@pytest.fixture
def views(folders, tmp_path, monkeypatch):
    monkeypatch.setenv("UNCONFOUND_CACHE", str(tmp_path))
    return open_views(*map(str, folders), True, IMAGES, CPU, "float32")


@torch.no_grad()
def test_the_towers_compute_what_transformers_does(folders, views):
    dino, siglip = (transformers.AutoModel.from_pretrained(folder).eval() for folder in folders)
    found, pixels = views(IMAGES.subset([0, 1])), IMAGES.pixels([0, 1], SIZE) / 255

    def at(side):
        resized = F.interpolate(pixels, side, mode="bicubic", antialias=True)
        return views.towers[0].load().normalise(resized)

    np.testing.assert_allclose(found["whole"], dino(at(168)).pooler_output, atol=1e-4)
    theirs = siglip.vision_model(at(160), interpolate_pos_encoding=True).pooler_output
    np.testing.assert_allclose(found["words"], F.normalize(theirs), atol=1e-4)
    numbers = torch.tensor([[4, 2, 21] + [1] * 21])  # "cat", padded
    theirs = F.normalize(siglip.text_model(numbers).pooler_output)
    np.testing.assert_allclose(views.text(["CAT"]), theirs, atol=1e-4)


def test_the_whole_vocabulary_ships_and_serves_only_its_own_weights(views, tmp_path):
    phrases = [p for part in vocabulary().values() for p in (*part.phrases, *part.decoys)]
    (fingerprint,) = {key.partition(": ")[0] for key in load_file(SHIPPED)}
    pin = replace(views.words.pin, fingerprint=fingerprint)
    without_weights = TextEncoder(replace(views.words, pin=pin, folder=tmp_path / "nowhere"))
    assert without_weights(phrases).shape == (len(phrases), 768)
    assert views.text(phrases[:1]).shape == (1, views.widths["words"]) != (1, 768)


def test_the_mask_finds_the_object(views):
    masks, truth = object_masks(views(IMAGES)["objectness"], (84, 84)), PIXELS.min(3) > 170
    assert (masks & truth).sum() / (masks | truth).sum() > 0.7


def test_each_view_is_blind_to_the_other_part(views):
    def moved(labels, places):
        pair = (
            toy.objects_on_backgrounds(np.array([k]), np.array([p]))
            for k, p in zip(labels, places, strict=True)
        )
        found = views(ArrayImages(np.concatenate(list(pair))))
        return {
            b: np.linalg.norm(np.subtract(*found[b])) for b in ("object", "background", "whole")
        }

    by_place, by_object = moved([0, 0], [0, 1]), moved([0, 1], [0, 0])
    assert by_place["object"] < 0.3 * by_place["whole"] < by_place["background"]
    assert by_object["background"] < 0.3 * by_object["whole"] < by_object["object"]


@torch.no_grad()
def test_a_batch_gives_what_each_image_does_alone(views):
    together = Towers(views.towers, views.widths)(IMAGES.pixels(range(4), SIZE) / 255)
    np.testing.assert_allclose(together, views(IMAGES).features[:4], atol=1e-4)


def test_int8_is_close_to_float32(views):
    exact, fast = views(IMAGES), views.at("int8")(IMAGES)
    for block in ("whole", "words"):
        spread = np.linalg.norm(exact[block] - exact[block].mean(0))
        assert 0 < np.linalg.norm(fast[block] - exact[block]) < 0.3 * spread


def test_more_photos_and_words_add_to_the_cache_without_voiding_it(views):
    before = type(views)(views.objects, None, views.direction, CPU)(IMAGES.subset(range(8)))
    passes = []
    views.towers[0].register_forward_hook(lambda *_: passes.append(1))
    after = views(IMAGES)
    assert len(passes) == 4
    np.testing.assert_array_equal(after["object"][:8], before["object"])
    assert sorted(cache_summary()["entries"].values()) == [12, 12]


SMALL = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 32}
SMALL |= {"patch_size": 8, "intermediate_size": 32}
TIMM = {"embed_dim": 32, "depth": 2, "num_heads": 2}


@pytest.mark.parametrize(
    "write",
    [
        partial(write_transformers, config=transformers.ViTConfig(**SMALL)),
        partial(write_transformers, config=transformers.CLIPVisionConfig(**SMALL)),
        partial(write_transformers, config=transformers.Dinov2WithRegistersConfig(**SMALL)),
        partial(write_timm, architecture="vit_tiny_patch16_224", model_args=TIMM, side=224),
        partial(
            write_timm,
            architecture="vit_small_patch14_reg4_dinov2",
            model_args=TIMM | {"init_values": 1},
            side=518,
        ),
    ],
)
def test_any_vision_transformer_gives_views_and_can_be_tuned(write, tmp_path):
    folder, images = str(write(tmp_path)), IMAGES.subset(range(3))
    views = open_views(folder, "none", False, images, CPU, "float32")
    found, fast = views(images), views.at("int8")(images)
    side = 12 * views.towers[0].backbone.patch_side
    pixels = F.interpolate(
        images.pixels(range(3), SIZE) / 255, side, mode="bicubic", antialias=True
    )
    library = load_backbone(folder, (side, side))(pixels).detach()
    np.testing.assert_allclose(found["whole"], library, atol=1e-3)
    assert 0 < np.linalg.norm(fast["whole"] - found["whole"]) < 0.1 * np.linalg.norm(library)
    assert not np.allclose(found["object"], found["background"], atol=1e-3)

    network = views.objects.tunable(side + 1)
    assert (network.size, network.grid, network.width) == ((side, side), 12, 64)
    every = torch.randperm(144, generator=torch.Generator().manual_seed(0)).expand(3, -1)
    torch.testing.assert_close(network(pixels, every), network(pixels), atol=1e-4, rtol=0)
    torch.testing.assert_close(network(pixels)[:, :32], library)
    network.train()(pixels, every[:, :50])[:, 0].sum().backward()
    assert all(weights.grad is not None for weights in network.parameters())

    network.freeze_lower_half()
    blocks = network.tokens.blocks
    learning = [{weights.requires_grad for weights in block.parameters()} for block in blocks]
    assert learning == [{False}] * (len(blocks) // 2) + [{True}] * (len(blocks) - len(blocks) // 2)
    assert not network.tokens.embed(pixels).requires_grad


def test_a_backbone_that_cannot_give_views_says_so(tmp_path):
    with pytest.raises(NoViews, match="cannot give views, as it is not a plain vision transformer"):
        open_views(str(tiny_backbones.write_resnet(tmp_path)), "none", False, IMAGES, CPU)
