"""Views and words through the public interface, on tiny backbones with random weights."""

import json
import pickle
import shutil

import numpy as np
import pytest
import tiny_backbones
import torch
import toy

from unconfound import Classifier, UnconfoundError, commands
from unconfound.audit.naming import name_differences
from unconfound.backbones import hub
from unconfound.backbones.views import extractor
from unconfound.backbones.views.text import TextEncoder
from unconfound.cues.photo_features import PhotoFeatures
from unconfound.pipeline.configure import make_config
from unconfound.pipeline.inputs import read_data
from unconfound.pipeline.setup import set_up
from unconfound.pipeline.steps.proposal import HeldOut
from unconfound.pipeline.steps.stacking import fit_shares
from unconfound.pipeline.steps.zero_shot_prior import as_words, trust_in_names

LABELS = np.arange(60) % 2
PLACES = np.where(np.arange(60) < 6, 1 - LABELS, LABELS)
PIXELS = toy.objects_on_backgrounds(LABELS, PLACES)
PIXEL_CUES = "colour,brightness,position,scale,sharpness,border,pattern"
QUICK = {"epochs": 30, "checks": 1, "baseline": False, "precision": "float32", "gallery": 6}

pytestmark = pytest.mark.filterwarnings("ignore::unconfound.UnconfoundWarning")


@pytest.fixture(scope="module")
def towers(tmp_path_factory):
    root = tmp_path_factory.mktemp("towers")
    dino, siglip = tiny_backbones.write_dinov2(root / "d"), tiny_backbones.write_siglip(root / "s")
    return {"backbone": str(dino), "words": str(siglip)}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return toy.write_folder(tmp_path_factory.mktemp("photos"), PIXELS, LABELS)


@pytest.fixture(scope="module")
def model(towers, photos, tmp_path_factory):
    out = tmp_path_factory.mktemp("fit") / "model"
    settings = QUICK | {"words": towers["words"]}
    commands.fit(photos, out, backbone=towers["backbone"], keep=PIXEL_CUES, settings=settings)
    return out


def classifier(towers, settings=(), **options):
    settings = QUICK | {"words": towers["words"]} | dict(settings)
    return Classifier(backbone=towers["backbone"], settings=settings, **options)


def test_auto_stays_right_when_the_background_changes(model):
    loaded = Classifier.load(model)
    assert loaded.record_["adjusted_for"] == ["background", "style"]
    unseen = toy.objects_on_backgrounds(LABELS[:20], 1 - LABELS[:20], seed=1)
    assert (loaded.predict(unseen) == LABELS[:20].astype(str)).mean() > 0.9
    alone = np.concatenate([loaded.predict_proba(unseen[row : row + 1]) for row in range(2)])
    copied = pickle.loads(pickle.dumps(loaded))
    np.testing.assert_allclose(alone, copied.predict_proba(unseen)[:2], atol=1e-5)
    assert "the background" in (model / "report.html").read_text().partition("</h1>")[0]


def test_explain_shows_the_mask_and_evaluate_the_reliance(model, photos, tmp_path):
    explained = commands.explain(model, sorted(photos.glob("*/00[01].png")), tmp_path, copies=2)
    figures = json.loads((tmp_path / "explanation.json").read_text())
    assert [0.15 < image["object_share"] < 0.4 for image in figures["images"]] == [True, True]
    assert explained.explanation.views["model"].heat.max() == 1
    assert (
        commands.evaluate(model, (PIXELS[6:14], LABELS[6:14]), include_seen=True).reliance[
            "background"
        ]
        < 0.3
    )


def test_reliance_on_the_background_is_seen_in_a_model_that_has_it(towers, tmp_path):
    classifier(towers, {"blocks": "background"}, method="erm").fit(PIXELS, PLACES).save(
        tmp_path / "m"
    )
    assert (
        commands.evaluate(tmp_path / "m", (PIXELS[:8], PLACES[:8]), include_seen=True).reliance[
            "background"
        ]
        > 0.7
    )
    alone = commands.explain(tmp_path / "m", PIXELS[:1], tmp_path / "why", copies=2)
    assert alone.explanation.reliance.overall["background"] == 1


def test_a_model_refuses_other_weights_and_finds_moved_ones(towers, tmp_path):
    own = shutil.copytree(towers["backbone"], tmp_path / "own")
    fitted = Classifier("erm", backbone=own, settings=QUICK | {"views": True}).fit(PIXELS, LABELS)
    fitted.save(tmp_path / "model")
    tiny_backbones.write_dinov2(own, seed=1)
    with pytest.raises(UnconfoundError, match="not those that this model was trained on"):
        Classifier.load(tmp_path / "model").predict(PIXELS[:2])
    moved = Classifier.load(tmp_path / "model", backbone=towers["backbone"])
    np.testing.assert_allclose(
        moved.predict_proba(PIXELS[:2]), fitted.predict_proba(PIXELS[:2]), atol=1e-5
    )


def test_the_audit_finds_the_background_and_nothing_in_shuffled_labels(towers, tmp_path):
    found = commands.audit((PIXELS, LABELS), **towers, concepts="snow", out=tmp_path)
    cues = {cue["name"]: cue for cue in found.to_json()["cues"]}
    assert cues["background"]["flagged"] and "concept: snow" in cues
    first = cues["background"]["named"][0]
    assert first["share"] > first["share_elsewhere"] + 0.1 and first["class"] in "01"
    assert (
        first["phrase"] in found.text()
        and first["phrase"] in next(tmp_path.glob("*.html")).read_text()
    )
    shuffled = commands.audit((PIXELS, np.random.default_rng(0).permutation(LABELS)), **towers)
    assert not any(cue.named or cue.flagged for cue in shuffled.cues)


def test_without_a_backbone_the_audit_says_what_it_did_not_see():
    found = commands.audit((PIXELS[:20], np.arange(20) // 10), backbone="none")
    assert "background" not in [cue.name for cue in found.cues]
    assert "were not looked at" in " ".join(found.text().split())


@pytest.fixture
def offline(monkeypatch):
    def fail(*_):
        raise hub.DownloadFailed("offline")

    monkeypatch.setattr(hub, "_download", fail)
    monkeypatch.setattr(hub, "_cached", lambda *_: None)


def test_a_failed_download_stops_the_work_and_names_the_way_out(towers, offline, monkeypatch):
    data = PIXELS[:20], LABELS[:20]
    with pytest.raises(UnconfoundError, match=r"Could not download.*--backbone none"):
        commands.audit(data)
    monkeypatch.setattr(extractor, "OBJECT_BACKBONE", towers["backbone"])
    with pytest.raises(UnconfoundError, match=r"Could not download.*siglip.*the light way"):
        Classifier().fit(*data)


def test_background_means_border_alone_where_there_are_no_views(towers):
    small = Classifier("erm", ignore="background", epochs=1).fit(*toy.bars(20)).record_
    assert (small["request"]["ignore"], small["recipe"].get("adjust", False)) == (["border"], False)
    settings = {"views": True, "copies": 1}
    record = (
        classifier(towers, settings, method="erm", ignore="background")
        .fit(PIXELS[:16], LABELS[:16])
        .record_
    )
    assert (record["recipe"]["ignore"], record["adjusted_for"]) == (("border",), ["background"])


def test_a_kept_background_is_not_adjusted_for_and_a_concept_is(towers):
    fitted = classifier(towers, keep=f"background,style,{PIXEL_CUES}", concepts=["snow"])
    assert fitted.fit(PIXELS, LABELS).record_["adjusted_for"] == ["concept: snow"]


def test_a_description_stands_in_for_the_name(towers, monkeypatch):
    asked, things = set(), TextEncoder.things
    monkeypatch.setattr(
        TextEncoder, "things", lambda t, names: asked.update(names) or things(t, names)
    )
    classifier(towers, method="view-probes", settings={"views": True}, describe={1: "a zebra"}).fit(
        PIXELS, LABELS
    )
    assert asked == {"0", "a zebra"}


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"describe": {"7": "a cat"}}, "names '7', but the classes are"),
        ({"describe": {"0": "a cat"}, "method": "erm"}, "a model that is anchored"),
        ({"concepts": [" "]}, "1 to 200 characters"),
        ({"concepts": "snow", "settings": {"adjust": False}}, "removed by adjusting"),
        ({"settings": {"views": True}, "finetune": True}, "Views need"),
        ({"settings": {"blocks": "sky"}}, "no block of features called 'sky'"),
        ({"ignore": "style", "method": "erm"}, "measured in words"),
    ],
)
def test_what_cannot_work_is_refused_by_its_cause(towers, options, said):
    with pytest.raises(UnconfoundError, match=said):
        classifier(towers, **options).fit(PIXELS, LABELS)


def test_only_names_that_find_their_class_are_trusted():
    label = torch.arange(300) % 3
    scores = torch.eye(3)[torch.tensor([0, 2, 1])[label]]  # the last two names are swapped
    assert trust_in_names(scores, label, torch.ones(300)).tolist() == pytest.approx([1, 0, 0])


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("001.Black_footed", "Black footed"),
        ("n0144 tench", "tench"),
        ("hotDog", "hot Dog"),
        ("7", "7"),
    ],
)
def test_a_folder_name_is_read_as_words(name, words):
    assert as_words([name, "other"]) == [words, "other"]
    assert as_words(["10_euro", "20_euro"]) == ["10 euro", "20 euro"]


@pytest.mark.parametrize("options", [{}, {"concepts": "snow"}, {"keep": "background"}])
def test_where_no_object_stands_out_the_background_is_not_taken_away(towers, monkeypatch, options):
    monkeypatch.setattr(PhotoFeatures, "clarity", 0.0)
    settings = QUICK | {"words": towers["words"]}
    asked = make_config(backbone=towers["backbone"], settings=settings, **options)
    setup = set_up(read_data(PIXELS, PLACES, asked), asked)
    covariates = setup.covariates
    only_asked = covariates.adjustment((), names=covariates.insisted).offsets
    torch.testing.assert_close(covariates.offsets((), setup.data.fold), only_asked)
    assert not {"background", "style"} & (set(covariates.names) - set(covariates.faded))


def test_a_head_that_only_repeats_the_cue_loses_its_share():
    label, random = torch.arange(2000) % 2, torch.Generator().manual_seed(0)
    cue = torch.where(torch.rand(2000, generator=random) < 0.9, label, 1 - label)
    honest = torch.eye(2)[label] + 0.7 * torch.randn(2000, 2, generator=random)
    heads, offsets = (
        torch.stack([honest, 3 * torch.eye(2)[cue]]),
        (0.1 + 0.8 * torch.eye(2)[cue]).log(),
    )
    answers = HeldOut(torch.arange(2000), heads.sum(0), label, heads)
    honest_share, other_share = fit_shares(answers, offsets, torch.tensor([0.5, 0.5]))
    assert honest_share > 5 * other_share


def test_a_name_needs_more_than_luck_and_a_real_gap():
    labels = np.arange(4000) % 2
    shown = {
        "bamboo": (labels == 0) & (np.arange(4000) % 5 < 2),
        "slight": np.arange(4000) % 100 < np.where(labels, 2, 8),
    }
    (found,) = name_differences(shown, labels, ["landbird", "waterbird"])
    assert found.sentence() == "landbird: bamboo in 40% of its images, against 0% elsewhere"
    assert not name_differences({"bamboo": shown["bamboo"][:20]}, labels[:20], ["a", "b"])


def test_check_looks_for_changes_in_words_and_audit_checks_labels(model, photos, towers):
    result = commands.check(model, photos, reliance=False)
    assert result.named_changes == [] and not any("in words" in line for line in result.not_given)
    audited = commands.audit(photos, **towers, predictions=commands.predict(model, photos))
    assert (audited.label_check.seen_in, audited.slice_search.count) == ("objects", len(LABELS))
