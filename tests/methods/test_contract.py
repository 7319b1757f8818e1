"""What every registered method promises, on pixels, on frozen features and on embeddings."""

import math

import numpy as np
import pytest
import torch
import toy
from tiny_backbones import write_resnet

from unconfound.backbones.pretrained import load_backbone
from unconfound.data.examples import Examples
from unconfound.data.reading import read_unlabelled
from unconfound.methods import method_class, method_names
from unconfound.model.storage import load_model, save_model
from unconfound.settings import names_in
from unconfound.training import loop
from unconfound.training.state import RunState

METHODS = method_names()
NARROW = {"hidden": 64, "v_dim": 8, "decoder_width": 16, "adversary_width": 16, "context_draws": 16}


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backbone")
    write_resnet(folder)
    return load_backbone(str(folder), (32, 32))


def train(method, kind, resnet=None, classes=3, target=None, is_narrow=True, **options):
    make = toy.blobs if kind == "embeddings" else toy.bars
    X, y = make(count=39, classes=classes)  # leaves 33 to train, one more than two batches
    if target is None and method_class(method).needs.target:
        target = make(count=20, classes=classes, seed=1)[0]
    if kind in ("frozen", "finetune"):
        options |= {"backbone": resnet, "finetune": kind == "finetune"}
    elif kind != "embeddings":
        options |= {"backbone": kind}
    known = names_in(method_class(method).Settings)
    # Default widths are kept where they matter: in learning the easy task.
    narrow = {name: width for name, width in NARROW.items() if name in known and is_narrow}
    options["settings"] = narrow | options.get("settings", {})
    groups = np.arange(len(y)) // classes % 2
    model = toy.fit(X, y, groups=groups, target=target, method=method, **options).model
    return model, read_unlabelled(X[:7])


@pytest.mark.parametrize("kind", ["embeddings", "mlp", "cnn", "frozen", "finetune"])
@pytest.mark.parametrize("method", METHODS)
def test_a_reloaded_model_predicts_the_same_whatever_the_batch(method, kind, resnet, tmp_path):
    classes = 2 if kind == "mlp" else 3
    model, inputs = train(method, kind, resnet, classes, epochs=1)
    terms = [
        value for check in model.record.to_json()["history"] for value in check["terms"].values()
    ]
    assert terms and all(map(math.isfinite, terms))

    probabilities = model.probabilities(inputs)
    assert probabilities.shape == (7, classes)
    np.testing.assert_allclose(probabilities.sum(1), 1, atol=1e-5)
    save_model(model, tmp_path, overwrite=False)
    reloaded = load_model(tmp_path)
    np.testing.assert_allclose(reloaded.probabilities(inputs), probabilities, atol=1e-6)
    alone = inputs[3:4] if kind == "embeddings" else inputs.subset([3])
    np.testing.assert_allclose(reloaded.probabilities(alone)[0], probabilities[3], atol=1e-4)


@pytest.mark.parametrize("method", METHODS)
def test_the_seed_alone_decides_the_model(method):
    torch.manual_seed(1)
    first = train(method, "cnn")[0].method
    torch.manual_seed(2)
    state = torch.get_rng_state()
    assert toy.same_weights(first, train(method, "cnn")[0].method)
    assert torch.get_rng_state().equal(state)
    assert not toy.same_weights(first, train(method, "cnn", seed=1)[0].method)


@pytest.mark.parametrize("method", METHODS)
def test_target_labels_change_nothing(method):
    X, y = toy.blobs(count=150, seed=1)
    X[:, 1] += 4  # far enough for adaptation to change some answers
    true, scrambled = (Examples(X, labels.astype(str)) for labels in (y, np.roll(y, 1)))
    first, second = (train(method, "embeddings", target=t)[0] for t in (true, scrambled))
    assert np.array_equal(first.probabilities(X), second.probabilities(X))
    if method_class(method).needs.target:  # Other methods' weights never see the target.
        other = train(method, "embeddings", target=X[::-1] + 1)[0].method
        assert not toy.same_weights(first.method, other)


@pytest.mark.parametrize("method", METHODS)
def test_an_easy_task_is_learnt(method):
    model, _ = train(method, "embeddings", is_narrow=False, epochs=25)
    X, y = toy.blobs(seed=2)
    assert (model.probabilities(X).argmax(1) == y).mean() > 0.9


@pytest.mark.parametrize("method", METHODS)
def test_resuming_equals_not_stopping(method, tmp_path, monkeypatch):
    settings = {"average": 0.8, "selection": "best", "checks": 3}
    unbroken, _ = train(method, "cnn", settings=settings)
    save = RunState.save

    def save_then_stop(state, path):
        if state.step == 5:
            save(state, path)
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", 0)
        patch.setattr(RunState, "save", save_then_stop)
        train(method, "cnn", settings=settings, checkpoints=tmp_path)
    steps = []
    step = loop.Run.step
    monkeypatch.setattr(loop.Run, "step", lambda run: (steps.append(run.state.step), step(run)))
    resumed, _ = train(method, "cnn", settings=settings, checkpoints=tmp_path)
    assert steps == [5]
    assert toy.same_weights(unbroken.method, resumed.method)
    assert unbroken.record.to_json()["history"] == resumed.record.to_json()["history"]
