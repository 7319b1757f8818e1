"""Tuning under randomised acquisition, on a tiny backbone with random weights."""

from dataclasses import replace

import numpy as np
import pytest
import tiny_backbones
import torch
import toy

from unconfound import Classifier, ExportedModel, Regressor, UnconfoundError, commands
from unconfound.data.sources import ArrayImages
from unconfound.model.storage import load_model
from unconfound.pipeline.configure import make_config
from unconfound.pipeline.inputs import read_data
from unconfound.pipeline.plan import first_recipe
from unconfound.pipeline.setup import set_up
from unconfound.pipeline.trainer import Trainer
from unconfound.pipeline.tuning import stacking
from unconfound.pipeline.tuning.changes import borne_changes
from unconfound.pipeline.tuning.head import class_head
from unconfound.training import loop

LABELS = np.arange(48) % 2
PIXELS = toy.objects_on_backgrounds(LABELS, np.arange(48) // 2 % 2)
QUICK = {
    "epochs": 100,
    "checks": 1,
    "baseline": False,
    "precision": "float32",
    "tuning_steps": 6,
    "lr": 0.02,
}

pytestmark = pytest.mark.filterwarnings("ignore::unconfound.UnconfoundWarning")


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    return str(tiny_backbones.write_dinov2(tmp_path_factory.mktemp("backbone")))


def options(backbone, **settings):
    return {"method": "view-probes", "backbone": backbone, "settings": QUICK | settings}


@pytest.fixture(scope="module")
def tuned(backbone, tmp_path_factory):
    out = tmp_path_factory.mktemp("tuned") / "model"
    Classifier(**options(backbone, tune=True, views=True)).fit(PIXELS, LABELS, out=out)
    return out


def test_a_tuned_model_is_an_ordinary_one(tuned, tmp_path):
    model = Classifier.load(tuned)
    assert model.record_["recipe"]["tune"] and model.score(PIXELS, LABELS) > 0.9
    files = sorted(toy.write_folder(tmp_path / "new", PIXELS[:4], LABELS[:4]).glob("*/*"))
    together = model.predict_proba(files)
    np.testing.assert_allclose(model.predict_proba(files[:1]), together[:1], atol=1e-5)
    predicted = commands.predict(tuned, files, probabilities=True)
    np.testing.assert_allclose(predicted.probabilities, together, atol=1e-4)
    exported = ExportedModel(commands.export(tuned, tmp_path / "model.onnx").path)
    np.testing.assert_allclose(exported.predict_proba(files), together, atol=1e-4)
    explained = commands.explain(tuned, files[:1], tmp_path / "why", copies=1)
    assert explained.explanation.views["model"].heat.max() == 1


def test_tuning_resumes_to_the_unbroken_model(backbone, tuned, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    step, taken = loop.Run.step, []

    def killed_once(run):
        if run.method.task.regime == "finetune":
            taken.append(run.state.step)
            if len(taken) == 4:
                raise KeyboardInterrupt
        step(run)

    monkeypatch.setattr(loop.Run, "step", killed_once)
    classifier = Classifier(**options(backbone, tune=True, views=True))
    with pytest.raises(KeyboardInterrupt):
        classifier.fit(PIXELS, LABELS, out=tmp_path / "model")
    classifier.fit(PIXELS, LABELS, out=tmp_path / "model", resume=True)
    assert taken == [0, 1, 2, 3, 3, 4, 5]
    unbroken = Classifier.load(tuned).predict_proba(PIXELS[:6])
    np.testing.assert_allclose(classifier.predict_proba(PIXELS[:6]), unbroken, atol=1e-6)


def test_a_change_that_erases_the_label_or_is_kept_is_left_out(backbone):
    coloured = toy.objects_on_backgrounds(np.zeros(48, int), LABELS)
    config = make_config(**options(backbone, views=True), keep="sharpness")
    setup = set_up(read_data(coloured, LABELS, config), config)
    borne = borne_changes(setup, first_recipe(Trainer(setup)), setup.frontend.trainable(56).eval())
    assert "sharpness" not in borne and borne["orientation"] == 1


@pytest.mark.parametrize("moved", [0.25, 4])
def test_auto_tunes_only_where_the_frozen_answers_move(backbone, moved, monkeypatch):
    monkeypatch.setattr(stacking, "instability", lambda *_: moved)
    record = Classifier(backbone=backbone, settings=QUICK).fit(PIXELS, LABELS).record_
    assert record["recipe"].get("tune", False) == (moved > 1)
    assert f"{moved**0.5:.2f} times" in " ".join(record["auto"]["reasons"])
    (chosen,) = (row["name"] for row in record["auto"]["candidates"] if row["chosen"])
    assert ("tuned" in chosen) == (moved > 1)


def test_the_tuned_head_leaves_out_a_site_that_is_ignored(backbone):
    """The site is a cast that goes with the class in 11 images of 12."""
    labels = np.arange(96) % 2
    sites = labels ^ (np.arange(96) % 24 < 2)

    def at(labels, sites):
        images = toy.objects_on_backgrounds(labels, np.zeros(len(labels), int))
        return (images * np.where(sites, 0.8, 1)[:, None, None, None]).astype(np.uint8)

    def lean(ignore):
        config = make_config(**options(backbone, views=True, val_fraction=0), ignore=ignore)
        data = read_data(at(labels, sites), labels, config)
        data = replace(
            data, examples=replace(data.examples, attributes={"site": sites.astype(str)})
        )
        setup = set_up(data, config)
        datasets = setup.datasets.through(setup.frontend.with_tuned(setup.frontend.trainable(56)))
        head = class_head(setup, first_recipe(Trainer(setup)), datasets)
        block = datasets.frontend.preprocessing.blocks["tuned"]
        feeds = (datasets.frontend.feed(ArrayImages(at(labels, np.full(96, s)))) for s in (0, 1))
        here, there = (head(feed.x(torch.arange(96))[:, block]).diff().detach() for feed in feeds)
        return float((there - here).mean())

    assert abs(lean("site")) < lean(()) / 2


def test_a_number_can_be_tuned_for(backbone):
    regressor = Regressor(**options(backbone, tune=True, views=True)).fit(PIXELS, LABELS * 2.5)
    assert regressor.record_["recipe"]["tune"] and regressor.score(PIXELS, LABELS * 2.5) > 0.5


def test_tuning_without_views_is_refused():
    with pytest.raises(UnconfoundError, match="needs auto on photos"):
        Classifier("erm", settings={"tune": True}).fit(*toy.bars(20))


def test_at_a_new_site_the_tuned_head_counts_a_quarter_however_often_it_is_adapted(tuned, tmp_path):
    def lead(folder):
        shares = load_model(folder).method.shares
        return float(shares[-1] / shares[:-1].sum())

    there = PIXELS // 2
    commands.adapt(tuned, there, out=tmp_path / "once")
    commands.adapt(tmp_path / "once", there, out=tmp_path / "twice")
    commands.adapt(tmp_path / "twice", PIXELS, out=tmp_path / "back")
    found = [lead(tmp_path / name) / lead(tuned) for name in ("once", "twice", "back")]
    assert found == pytest.approx([0.25, 0.25, 1])
