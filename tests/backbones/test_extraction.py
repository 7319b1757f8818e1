import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from tiny_backbones import write_dinov2, write_resnet
from torch import nn

from unconfound.backbones import extraction
from unconfound.backbones.cache import cache_summary, clear_cache
from unconfound.backbones.extraction import Extractor
from unconfound.backbones.pretrained import load_backbone, wrap_module
from unconfound.backbones.towers import WholeImage
from unconfound.data.sources import ArrayImages, FileImages
from unconfound.errors import UnconfoundError

CPU = torch.device("cpu")
PIXELS = np.random.default_rng(0).integers(0, 256, (20, 28, 28, 3), dtype=np.uint8)


class Counted(ArrayImages):
    decoded = 0
    interrupt_at = None

    def array(self, indices, size):
        if self.interrupt_at in indices:
            raise KeyboardInterrupt
        Counted.decoded += len(indices)
        return super().array(indices, size)


@pytest.fixture(autouse=True)
def _fresh(tmp_path, monkeypatch):
    monkeypatch.setenv("UNCONFOUND_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(Extractor, "fewest_for_int8", len(PIXELS))
    Counted.decoded = 0


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    return load_backbone(str(write_resnet(tmp_path_factory.mktemp("resnet"))))


@pytest.fixture(scope="module")
def dinov2(tmp_path_factory):
    backbone = load_backbone(str(write_dinov2(tmp_path_factory.mktemp("dinov2"))), (28, 42))
    generator = torch.Generator().manual_seed(0)
    for name, weights in backbone.named_parameters():
        if name.endswith(("bias", "lambda1")):  # At 0 and 1 they would hide a wrong fold.
            weights.data += 0.5 * torch.randn(weights.shape, generator=generator)
    return backbone


@pytest.fixture
def conversions(monkeypatch):
    calls, convert = [], WholeImage.convert
    monkeypatch.setattr(WholeImage, "convert", lambda tower: calls.append(tower) or convert(tower))
    return calls


def extractor(backbone, precision="float32"):
    return Extractor([WholeImage(backbone)], CPU, precision)


def features(backbone, images, precision="float32"):
    return extractor(backbone, precision)(images)["whole"]


def plain(backbone, images):
    with torch.no_grad():
        return backbone(images.pixels(range(len(images)), backbone.size) / 255).numpy()


def test_no_image_goes_through_the_backbone_twice(resnet):
    rows = [*range(20), 3, 3]
    first = features(resnet, Counted(PIXELS[rows]))
    second = features(resnet, Counted(PIXELS[::-1]))
    assert Counted.decoded == 20
    np.testing.assert_allclose(first, plain(resnet, ArrayImages(PIXELS[rows])), atol=1e-5)
    np.testing.assert_array_equal(second[::-1], first[:20])


def test_an_edited_image_is_not_served_stale(resnet, tmp_path):
    path = tmp_path / "image.bmp"
    for image in PIXELS[:2]:
        Image.fromarray(image).save(path)
        os.utime(path, (0, 0))
        images = FileImages([path])
        np.testing.assert_allclose(features(resnet, images), plain(resnet, images), atol=1e-5)


def test_an_interrupted_run_keeps_its_features(resnet):
    images = Counted(PIXELS)
    images.interrupt_at = 19
    with pytest.raises(KeyboardInterrupt):
        features(resnet, images)
    assert cache_summary()["entries"] == {resnet.name: 16}
    features(resnet, Counted(PIXELS))
    assert Counted.decoded == 20


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_features_do_not_depend_on_the_batch(dinov2, precision):
    together = features(dinov2, ArrayImages(PIXELS), precision)
    clear_cache()
    alone = features(dinov2, ArrayImages(PIXELS[13:14]), precision)
    np.testing.assert_array_equal(alone[0], together[13])


def test_large_results_are_memory_mapped(resnet, monkeypatch):
    monkeypatch.setattr(extraction, "_MAX_BYTES_IN_MEMORY", 100)
    result = extractor(resnet)(ArrayImages(PIXELS)).features
    assert isinstance(result, np.memmap)
    np.testing.assert_allclose(result, plain(resnet, ArrayImages(PIXELS)), atol=1e-5)


def test_modules_that_differ_only_in_code_do_not_share_features():
    class Function(nn.Module):
        def __init__(self, function):
            super().__init__()
            self.forward = function

    def extract(function):
        return features(wrap_module(Function(function), (28, 28)), ArrayImages(PIXELS))

    np.testing.assert_array_equal(extract(torch.neg), -extract(torch.abs))
    with pytest.raises(UnconfoundError, match="not finite for image 0"):
        extract(lambda x: x / 0)


def test_int8_is_close_to_float32_but_cached_apart(dinov2):
    exact, fast = (features(dinov2, ArrayImages(PIXELS), p) for p in ("float32", "int8"))
    assert 0 < np.linalg.norm(fast - exact) < 0.1 * np.linalg.norm(exact - exact.mean(0))


def test_a_second_fit_chooses_the_same_precision_without_the_backbone(dinov2, conversions):
    for _ in range(2):
        Counted.decoded = 0
        extract = extractor(dinov2).suited_to(Counted(PIXELS))
        assert extract.precision == "int8"
        extract(Counted(PIXELS))
    assert (Counted.decoded, len(conversions)) == (0, 1)


def test_int8_must_pay_and_must_match(resnet, dinov2, conversions, monkeypatch):
    assert extractor(resnet).suited_to(ArrayImages(PIXELS), "int8").precision == "float32"
    assert extractor(dinov2).suited_to(ArrayImages(PIXELS[:5])).precision == "float32"
    assert not conversions
    monkeypatch.setattr(extraction, "run", lambda *_: {"whole": np.ones((1, 32), np.float32)})
    assert extractor(dinov2).suited_to(ArrayImages(PIXELS)).precision == "float32"


def test_a_failed_conversion_means_float32_unless_int8_was_asked_for(dinov2, monkeypatch):
    monkeypatch.setattr(torch.onnx, "export", None)
    assert extractor(dinov2).suited_to(ArrayImages(PIXELS)).precision == "float32"
    with pytest.raises(UnconfoundError, match=r"cannot run in int8.*precision=float32"):
        features(dinov2, ArrayImages(PIXELS), "int8")


def test_the_converted_graph_is_kept_and_replaced_if_damaged(dinov2, conversions, tmp_path):
    for _ in range(2):
        WholeImage(dinov2).graph("float32")
    assert len(conversions) == 1
    (path,) = tmp_path.rglob("*.val")
    path.write_bytes(path.read_bytes()[:-1])
    WholeImage(dinov2).graph("float32")
    assert len(conversions) == 2


def test_images_that_may_not_be_cached_leave_nothing(resnet):
    images = ArrayImages(PIXELS)
    images.may_be_cached = False
    np.testing.assert_allclose(features(resnet, images), plain(resnet, images), atol=1e-5)
    assert not cache_summary()["entries"]


def test_ranks_share_the_work_without_a_shared_cache(tmp_path, monkeypatch):
    script = """
import os, sys, numpy as np, torch
from pathlib import Path
from unconfound.data.sources import ArrayImages
from unconfound.backbones.pretrained import wrap_module
from unconfound.backbones.extraction import Extractor
from unconfound.backbones.towers import WholeImage
rank, folder = int(sys.argv[1]), Path(sys.argv[2])
os.environ["UNCONFOUND_CACHE"] = str(folder / str(rank))
torch.distributed.init_process_group("gloo", (folder / "store").as_uri(), rank=rank, world_size=2)
extract = Extractor([WholeImage(wrap_module(torch.nn.Identity(), (28, 28)))], torch.device("cpu"))
np.save(folder / f"{rank}.npy", extract(ArrayImages(np.load(folder / "pixels.npy")))["whole"])
torch.distributed.destroy_process_group()
"""
    np.save(tmp_path / "pixels.npy", PIXELS)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    ranks = [subprocess.Popen([sys.executable, "-c", script, rank, tmp_path]) for rank in "01"]
    assert [process.wait() for process in ranks] == [0, 0]
    for rank in "01":
        result = np.load(tmp_path / f"{rank}.npy")
        np.testing.assert_allclose(result, PIXELS.mean((1, 2)) / 255, atol=1e-5)
        monkeypatch.setenv("UNCONFOUND_CACHE", str(tmp_path / rank))
        assert cache_summary()["entries"] == {"Identity": 10}
