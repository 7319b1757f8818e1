"""Programs written against release 0.1 keep working. Anything may be added to what is pinned."""

import json

import numpy as np
import pytest
import toy
from released import surface
from released.released_inputs import CLASSES, HERE, IMAGES, write_shapes

from unconfound import Classifier, UnconfoundError, UnconfoundWarning, benchmarks, commands
from unconfound.benchmarks.benchmark import benchmark_class
from unconfound.methods import Erm, method_class, register_method

PINS = surface.read_pins(HERE / "surface-0.1.txt")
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
TINY = {"widths": 8, "gallery": 0}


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


def test_released_settings_and_their_choices_are_accepted(tmp_path):
    def is_accepted(method, settings):
        with pytest.raises(UnconfoundError) as refusal:
            commands.fit(tmp_path / "nowhere", tmp_path / "model", method=method, settings=settings)
        return "nowhere" in str(refusal.value)

    for name, choices in CHOICES.items():
        assert all(is_accepted("auto", {name: choice}) for choice in choices.split()), name
    for method in commands.methods():
        released = PINS.get(f"method {method['name']} settings", set())
        listed = {entry["name"]: entry["defaults"]["pixels"] for entry in method["settings"]}
        assert is_accepted(method["name"], {name: listed[name] for name in released})
    assert not is_accepted("auto", {"optimiser": "unheard-of"})


def test_the_mediators_rate_keeps_its_released_name(tmp_path):
    X, y = toy.blobs()

    def saved(**settings):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        Classifier("frontdoor", epochs=1, settings={"hidden": 4} | settings).fit(X, y).save(folder)
        return json.loads((folder / "model.json").read_text())

    released = saved(dropout=0.3)
    assert released["method"]["settings"]["dropout"] == 0.3
    default = saved()
    assert default["method"]["settings"]["dropout"] == 0.1  # The default for few features.
    assert released["weights_sha256"] != default["weights_sha256"]


def test_results_keep_their_members(sites, tmp_path):
    record = commands.fit(sites, tmp_path / "model", method="erm", epochs=1, settings=TINY)
    assert record["recipe"]["method"] == "erm"
    assert json.loads(json.dumps(record))["data"]["class_counts"] == record["data"]["class_counts"]
    predicted = commands.predict(tmp_path / "model", IMAGES)
    assert predicted.paths == sorted(map(str, IMAGES.iterdir()))
    assert [line.split(",")[1] for line in predicted.to_csv().splitlines()[1:]] == predicted.labels
    evaluated = commands.evaluate(tmp_path / "model", sites, reliance=False)
    assert f"{evaluated.to_json()['accuracy']:.1%}" in evaluated.text()
    audited = commands.audit(sites)
    assert audited.to_json()["next_command"] in audited.text()


def test_a_released_method_trains_and_reloads(plugin, sites, tmp_path):
    classifier = Classifier("greedy", backbone="mlp", epochs=2, settings=TINY)
    classifier.fit(sites, target=IMAGES).save(tmp_path / "model")
    record = classifier.record_
    assert set(record["history"][-1]["terms"]) == {"fit", "gap"}
    assert record["settings"]["lr"] == 0.02
    assert record["diagnostics"] == {"finished_on": record["data"]["training"], "groups": 6}
    loaded = Classifier.load(tmp_path / "model")
    np.testing.assert_allclose(loaded.predict_proba(IMAGES), classifier.predict_proba(IMAGES))


def test_a_released_cue_is_audited_and_ignored(plugin, sites):
    cues = {cue["name"]: cue for cue in commands.audit(sites).to_json()["cues"]}
    assert cues["redness"]["recall"][CLASSES[0]] > 0.9
    classifier = Classifier("penalised", ignore="blush", epochs=1, settings=TINY | {"penalty": 1})
    assert list(classifier.fit(sites).record_["recipe"]["ignore"]) == ["redness"]


def test_a_released_benchmark_runs(plugin, sites, tmp_path):
    result = benchmarks.bench("sites", data=sites, seeds=1, jobs=1, out=tmp_path)
    rows = {row["method"]: row for row in result.to_json()}
    assert not result.failures
    assert rows["first-class"]["accuracy"] == pytest.approx(1 / 3)
    linear = rows["linear"]
    assert [linear[key] for key in ("trained", "hidden", "width", "examples")] == ["erm", 0, 8, 24]
    assert rows["penalised"]["balanced"] == pytest.approx(rows["penalised"]["accuracy"])
    assert all(word in result.text() for word in ("worst", "Balanced accuracy", "[12.3]"))


def test_a_plug_in_keeps_a_name_that_was_free_in_the_release(own_registers):
    method = register_method(type("Probe", (Erm,), {"name": "probe"}))
    assert method_class("probe") is method

    class Waste(benchmarks.Benchmark):
        name = "waste"

    with pytest.warns(UnconfoundWarning, match="hides the built-in"):
        benchmarks.register_benchmark(Waste)
    assert benchmark_class("waste") is Waste
    with pytest.raises(UnconfoundError, match="exists"):
        benchmarks.register_benchmark(Waste)
