"""Backbones from the Hugging Face Hub stay put. A folder stands in for the Hub."""

import json
import shutil
from fnmatch import fnmatch

import huggingface_hub
import numpy as np
import pytest
import toy
from timm.layers import QuickGELU
from tiny_backbones import write_dinov2, write_resnet, write_timm

from unconfound.backbones import hub
from unconfound.backbones.pretrained import load_backbone
from unconfound.data.sources import ArrayImages
from unconfound.errors import UnconfoundError
from unconfound.model.storage import load_model, save_model

NAME, OLD, NEW = "someone/model", "a" * 40, "b" * 40
IMAGES, LABELS = toy.bars(count=12)
PROBE = ArrayImages(IMAGES[:3])


class Remote:
    """Each commit is a folder. `main` is None while there is no connection."""

    def __init__(self, root):
        self.root, self.cache, self.main = root, root / "cache", OLD

    def download(self, name, allow_patterns, revision=None, ignore_patterns=""):
        if self.main is None:
            raise OSError("no network")
        repository = self.cache / f"models--{name.replace('/', '--')}"
        snapshot = repository / "snapshots" / (revision or self.main)
        snapshot.mkdir(parents=True, exist_ok=True)
        for path in (self.root / snapshot.name).iterdir():
            is_allowed = any(fnmatch(path.name, pattern) for pattern in allow_patterns)
            if is_allowed and not fnmatch(path.name, ignore_patterns):
                shutil.copy(path, snapshot)
        if revision is None:
            (repository / "refs").mkdir(exist_ok=True)
            (repository / "refs" / "main").write_text(self.main)
        return str(snapshot)


@pytest.fixture
def remote(tmp_path, monkeypatch):
    remote = Remote(tmp_path)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(remote.cache))
    monkeypatch.setattr(huggingface_hub, "snapshot_download", remote.download)
    return remote


def fit_and_save(folder):
    model = toy.fit(IMAGES, LABELS, backbone=NAME, settings={"image_size": 28}).model
    save_model(model, folder, overwrite=False)
    return model.probabilities(PROBE)


def test_a_model_keeps_its_weights_when_the_main_branch_moves(remote, tmp_path):
    write_resnet(tmp_path / OLD)
    write_resnet(tmp_path / NEW, seed=1)
    expected = fit_and_save(tmp_path / "model")
    description = json.loads((tmp_path / "model/model.json").read_text())
    assert description["preprocessing"]["revision"] == OLD

    def assert_opens():
        found = load_model(tmp_path / "model").probabilities(PROBE)
        np.testing.assert_allclose(found, expected, atol=1e-6)

    remote.main = NEW
    shutil.rmtree(remote.cache)
    assert load_backbone(NAME).revision == NEW
    assert_opens()  # by fetching its own revision

    remote.main = None
    del description["preprocessing"]["revision"], description["preprocessing"]["decoding"]
    (tmp_path / "model/model.json").write_text(json.dumps(description | {"format": 1}))
    assert_opens()  # by its hash, among the cached snapshots

    shutil.rmtree(remote.cache)
    with pytest.raises(UnconfoundError, match=r"no network.*Connect once") as error:
        assert_opens()
    assert "cnn" not in str(error.value)


def test_a_processor_that_the_cache_lacks_is_fetched_and_never_guessed(remote, tmp_path):
    write_dinov2(tmp_path / OLD)
    remote.download(NAME, ["config.json", "*.safetensors"])  # as AutoModel fills the cache
    remote.main = None
    with pytest.raises(UnconfoundError, match=r"normalised.*connect once"):
        load_backbone(NAME)
    remote.main = NEW
    assert load_backbone(NAME).architecture["mean"] == [0.5, 0.4, 0.3]


def test_a_gated_model_is_called_gated(remote, monkeypatch):
    class Gated(huggingface_hub.errors.GatedRepoError):
        def __init__(self, *arguments, **options):
            raise self

    monkeypatch.setattr(huggingface_hub, "snapshot_download", Gated)
    with pytest.raises(UnconfoundError, match=r"it is gated.*hf auth login"):
        load_backbone(NAME)


def test_further_files_are_fetched_on_request(remote, tmp_path):
    (write_resnet(tmp_path / OLD) / "tokenizer.json").write_text("{}")
    assert not hub.is_cached(NAME)
    hub.locate(NAME)
    assert hub.is_cached(NAME) and not hub.is_cached(NAME, ["tokenizer*"])
    _, folder = hub.locate(NAME, ["tokenizer*"])
    remote.main = None
    assert hub.is_cached(NAME, ["tokenizer*"]) and hub.locate(NAME, ["tokenizer*"])[1] == folder


def test_a_timm_name_gives_its_own_network_though_it_shares_a_repository(remote, tmp_path):
    small = {"embed_dim": 16, "depth": 1, "num_heads": 2}
    write_timm(tmp_path / OLD, "vit_base_patch32_clip_224", small, side=224)
    quick, plain = (
        load_backbone(f"vit_base_patch32_clip_{kind}224.openai") for kind in ("quickgelu_", "")
    )
    activations = [type(b.network.blocks[0].mlp.act) for b in (quick, plain)]
    assert activations[0] is QuickGELU and activations[1] is not QuickGELU
    assert quick.structure_hash != plain.structure_hash


def test_a_failed_download_does_not_suggest_another(remote):
    remote.main = None
    with pytest.raises(UnconfoundError, match=r"no network.*folder.*`cnn`") as error:
        load_backbone("facebook/dinov2-small")
    assert str(error.value).count("dinov2-small") == 1
    with pytest.raises(UnconfoundError, match="neither a folder"):
        load_backbone("resnet19")
