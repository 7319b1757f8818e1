"""Programs that follow the last release's docs keep working. Anything may be added.

A pin leaves surface.txt only with an upgrade step in CHANGELOG.md.
"""

import numpy as np
import pytest
from released import surface
from released.released_inputs import HERE, IMAGES, write_shapes

from unconfound import Classifier, UnconfoundError, benchmarks, commands

PINS = surface.read_pins(HERE / "surface.txt")
PARTS = {
    ("unconfound",): lambda folder: surface.python_surface(),
    ("command",): lambda folder: surface.command_surface(),
    ("method", "cue", "benchmark"): lambda folder: surface.name_surface(),
    ("json", "files", "csv"): surface.output_surface,
}
CHOICES = {
    "activation": "relu sigmoid gelu",
    "augment": "none crop crop-flip",
    "precision": "float32 int8 auto",
    "optimiser": "adamw adam rmsprop sgd",
    "schedule": "cosine constant",
    "selection": "validation best last",
    "mediator": "dropout noise vae map-vae",
    "branch": "strided conv3 conv5 projection none auto",
    "decoder": "mlp dcgan auto",
    "adjust": "true false auto",
    "image_size": "32 32,48",
    "epochs": "3 auto",
}
TINY = {"widths": 8}


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sites")
    write_shapes(folder / "a", 8)
    write_shapes(folder / "b", 8, seed=1)
    return folder


@pytest.mark.parametrize("starts", PARTS, ids="-".join)
def test_the_public_surface_has_lost_nothing(starts, tmp_path):
    pinned = {subject: words for subject, words in PINS.items() if subject.startswith(starts)}
    assert pinned
    assert surface.broken_promises(pinned, PARTS[starts](tmp_path)) == []


def test_the_pins_notice_losses_and_allow_additions():
    pinned = {"f takes": {"a", "a@0"}, "f requires": {"a"}, "json f": {".n:number"}}

    def broken(changes):
        return surface.broken_promises(pinned, pinned | changes)

    assert not broken({"f takes": {"a", "a@0", "b"}, "f requires": set(), "g takes": {"c"}})
    assert not broken({"json f": surface.keys({"n": None, "more": [1]})})
    assert broken({"f takes": {"a", "a@1"}}) == ["f takes: a@0"]
    assert broken({"f requires": {"a", "b"}}) == ["f requires: b"]
    assert broken({"json f": surface.keys({"n": "1"})}) == ["json f: .n:number"]
    assert len(surface.broken_promises(pinned, {})) == 3


def test_released_choices_of_settings_are_accepted(tmp_path):
    def is_accepted(method, settings):
        with pytest.raises(UnconfoundError) as refusal:
            commands.fit(tmp_path / "nowhere", tmp_path / "model", method=method, settings=settings)
        return "nowhere" in str(refusal.value)

    for name, choices in CHOICES.items():
        assert all(is_accepted("auto", {name: choice}) for choice in choices.split()), name
    assert not is_accepted("auto", {"optimiser": "unheard-of"})


def test_results_keep_their_members(sites, tmp_path):
    commands.fit(sites / "a", tmp_path / "model", method="erm", epochs=1, settings=TINY)
    predicted = commands.predict(tmp_path / "model", IMAGES)
    paths = [line.split(",")[0] for line in predicted.to_csv().splitlines()[1:]]
    assert paths == sorted(map(str, IMAGES.iterdir()))
    evaluated = commands.evaluate(tmp_path / "model", sites / "b", reliance=False)
    assert f"{evaluated.to_json()['accuracy']:.1%}" in evaluated.text()
    audited = commands.audit(sites)
    assert audited.to_json()["next_command"] in audited.text()


def test_a_released_method_trains_and_reloads(plugin, sites, tmp_path):
    classifier = Classifier("greedy", backbone="mlp", epochs=2, settings=TINY)
    classifier.fit(sites, target=IMAGES).save(tmp_path / "model")
    record = classifier.record_
    assert set(record["history"][-1]["terms"]) == {"fit", "gap"}
    assert record["settings"]["lr"] == 0.02
    assert record["diagnostics"] == {"finished_on": record["data"]["training"]}
    loaded = Classifier.load(tmp_path / "model")
    np.testing.assert_allclose(loaded.predict_proba(IMAGES), classifier.predict_proba(IMAGES))


def test_a_released_cue_is_audited_and_ignored(plugin, sites):
    cues = {cue["name"]: cue for cue in commands.audit(sites).to_json()["cues"]}
    assert cues["redness"]["flagged"]
    classifier = Classifier("penalised", ignore="blush", epochs=1, settings=TINY | {"penalty": 1})
    assert list(classifier.fit(sites).record_["recipe"]["ignore"]) == ["redness"]


def test_a_released_benchmark_runs(plugin, sites, tmp_path):
    result = benchmarks.bench("scanners", data=sites, seeds=1, jobs=1, out=tmp_path)
    rows = {row["method"]: row for row in result.to_json()}
    assert set(rows) == {"penalised", "linear"} and rows["linear"]["balanced"] == 1
    assert all(word in result.text() for word in ("worst", "Balanced accuracy", "[12.3]"))
