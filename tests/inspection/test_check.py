import csv
import html
import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import toy
from PIL import Image

from unconfound import Classifier, commands
from unconfound.cli import run
from unconfound.commands.evidence import add_reference
from unconfound.data.reading import read_unlabelled
from unconfound.errors import UnconfoundError
from unconfound.inspection.answers import Answers
from unconfound.inspection.check.active_learning import worth_labelling
from unconfound.inspection.check.changes import NamedChange
from unconfound.inspection.check.reference import Reference, own_embedder
from unconfound.inspection.check.run import check_inputs
from unconfound.model.storage import load_model, save_model
from unconfound.report.check import check_report
from unconfound.targets import Classes, Labels, Number

NOISE = np.random.default_rng(0).integers(0, 256, (30, 12, 12, 3), dtype=np.uint8)


def saved(fitted, folder):
    add_reference(fitted)
    save_model(fitted.model, folder, overwrite=False)
    return folder


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Bars that no cue gives away, saved without a gallery."""
    settings = {"val_fraction": 0.4, "widths": "8,16"}
    fitted = toy.fit(*toy.bars(150), epochs=8, ignore="colour,position", settings=settings)
    return saved(fitted, tmp_path_factory.mktemp("bars"))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return toy.write_folder(tmp_path_factory.mktemp("new"), *toy.bars(30, seed=1))


def test_images_like_the_training_set_pass(model):
    images, labels = toy.bars(90, seed=1)
    found = commands.check(model, images[labels < 2]).to_json()
    low, high = found["estimated_accuracy"]
    assert 0.75 < low < 0.99 < high
    assert found["unfamiliar"] < 0.1
    assert not any(cue["changed"] for cue in found["cues"] if cue["name"] == "colour")
    assert found["class_shares"] == {"0": 0.5, "1": 0.5, "2": 0}
    assert found["reference_class_shares"] == pytest.approx(dict.fromkeys("012", 1 / 3))


def test_noise_is_unfamiliar_and_the_range_is_not_trusted(model):
    result = commands.check(model, NOISE, reliance=False)
    found = result.to_json()
    assert found["unfamiliar"] == 1 and not found["trusted"]
    assert found["estimated_accuracy"][0] < 0.6
    assert "brightness" in [cue.name for cue in result.changed_cues]
    assert "100% of the images are unfamiliar" in result.text()
    assert "shortcut was not measured" in result.text()


def test_a_model_that_follows_a_shortcut_gets_no_all_clear(erm, stamped, tmp_path):
    pixels, labels = stamped[0][:45].copy(), stamped[1][:45]
    pixels[:, :4, :4] = np.random.default_rng(0).permutation(pixels[:, :4, :4])
    result = commands.check(saved(erm, tmp_path), pixels)
    low, high = result.estimated_accuracy
    assert low < (result.answers.predicted == labels).mean() < high
    assert any("leans on border" in doubt for doubt in result.doubts)


@pytest.mark.parametrize(("gallery", "words"), [(True, "leans on border"), (False, "old values")])
def test_a_shortcut_that_is_the_same_in_every_image_is_seen(erm, stamped, tmp_path, gallery, words):
    fitted = erm.model if gallery else replace(erm.model, gallery={})
    save_model(fitted, tmp_path, overwrite=False)
    result = commands.check(tmp_path, stamped[0][stamped[1] == 0][:30])
    assert any(words in doubt for doubt in result.doubts)


@pytest.mark.parametrize(
    ("estimate", "words"),
    [((0.95, 1), "No sign"), ((0.7, 1), "may be less"), ((0.6, 0.7), "probably less")],
)
def test_the_verdict_follows_the_range(model, estimate, words):
    result = commands.check(model, NOISE, reliance=False)
    assert "Label some" in result.verdict
    assert words in replace(result, expected=estimate, doubts=[]).verdict


def test_the_command_writes_a_page_and_never_replaces_typed_labels(model, files, tmp_path, capsys):
    command = ["check", model, files, "--out", tmp_path, "--to-label", 5, "--no-reliance", "--json"]
    for _ in range(2):
        capsys.readouterr()
        assert run(list(map(str, command))) == 0
    found, listing = json.loads(capsys.readouterr().out), tmp_path / "to-label.csv"
    assert found == json.loads((tmp_path / "check.json").read_text())
    rows = list(csv.reader(listing.read_text().splitlines()))
    assert rows == [["path", "label"], *([path, ""] for path in found["to_label"])]
    assert len(read_unlabelled(listing)) == 5
    assert len(read_unlabelled(tmp_path / "random-sample.csv")) == 30

    typed = f"path,label\n{found['to_label'][0]},1\n"
    listing.write_text(typed)
    run(list(map(str, command)))
    assert listing.read_text() == typed and (tmp_path / "to-label-2.csv").exists()


def test_a_model_without_a_reference_says_what_it_lacks_until_given_one(model, files, tmp_path):
    save_model(replace(load_model(model), reference={}), tmp_path, overwrite=False)
    bare = commands.check(tmp_path, NOISE)
    found = bare.to_json()
    assert found["estimated_accuracy"] is found["unfamiliar"] is None
    assert len(found["to_label"]) == 24 and found["reference_class_shares"]
    assert "--reference" in bare.text() and "--reference" in check_report(bare)
    helped = commands.check(tmp_path, NOISE, reference=files)
    assert (helped.unfamiliar, helped.known_accuracy.count) == (1, 30)


@pytest.mark.parametrize("fraction", [0, 0.15])
def test_very_few_validation_images_still_find_the_unfamiliar(tmp_path, fraction):
    fitted = toy.fit(*toy.bars(24, classes=2), epochs=10, settings={"val_fraction": fraction})
    result = commands.check(saved(fitted, tmp_path), NOISE[:4])
    assert result.unfamiliar == 1
    assert any(f"rests on {4 if fraction else 0} labelled" in doubt for doubt in result.doubts)


def test_a_saved_classifier_of_embeddings_can_be_checked(tmp_path):
    Classifier("erm", epochs=10).fit(*toy.blobs(300)).save(tmp_path)
    new = toy.blobs(100, seed=1)[0]
    new[:10] += 20
    result = commands.check(tmp_path, new)
    assert set(result.unfamiliar_rows[:10]) == set(range(10)) and result.unfamiliar < 0.15
    assert result.is_trusted and "Embeddings have no pixels" in result.text()


def test_a_damaged_reference_is_refused(model, tmp_path):
    loaded = load_model(model)
    loaded.reference["held_out"] = loaded.reference["held_out"][:1]
    save_model(loaded, tmp_path, overwrite=False)
    with pytest.raises(UnconfoundError, match="damaged"):
        commands.check(tmp_path, NOISE)


def test_results_show_their_pages_in_a_notebook(model, files):
    result = commands.check(model, [Image.fromarray(NOISE[0])])
    for one, words in [
        (result, "The least familiar images"),
        (commands.evaluate(model, files, reliance=False), "Confusion matrix"),
        (commands.audit(files), "Made by unconfound"),
    ]:
        frame = pickle.loads(pickle.dumps(one))._repr_html_()
        assert frame.count("<") == 2 and words in html.unescape(frame)
    named = replace(result, named_changes=[NamedChange("<b>snow", 0.4, 0.02, [0])])
    assert "&lt;b&gt;snow" in check_report(named) and "snow: 40%, against 2%" in named.text()


def test_each_image_is_embedded_once_for_labelling_and_familiarity(model):
    loaded, images = load_model(model), read_unlabelled(toy.bars(40, seed=1)[0])
    embed, seen = own_embedder(loaded), []

    def in_pieces(inputs):
        seen.append(len(inputs))
        return iter(np.array_split(np.concatenate(list(embed(inputs))), 3))

    reference = Reference.kept_in(loaded)
    found = check_inputs(loaded, images, reference, in_pieces, 5, reliance=False)
    vectors = np.concatenate(list(embed(images)))
    assert seen == [40]
    expected = worth_labelling(found.answers.margin, vectors, 5)
    assert found.to_label.tolist() == expected.tolist()
    assert set(found.unfamiliar_rows) == set(np.flatnonzero(loaded.familiarity.unfamiliar(vectors)))


def test_samples_of_the_training_distribution_raise_no_alarm(tmp_path):
    Classifier("erm", epochs=10).fit(*toy.blobs(300)).save(tmp_path)
    checks = [commands.check(tmp_path, toy.blobs(40, seed=seed)[0]) for seed in range(1, 13)]
    assert sum(not found.verdict.startswith("No sign") for found in checks) <= 1


def test_a_random_sample_of_labels_gives_the_interval_and_no_other_will_do(model, files, tmp_path):
    commands.check(model, files, out=tmp_path, to_label=8, reliance=False)

    def check_with(name, label_of):
        _, *rows = csv.reader((tmp_path / name).read_text().splitlines())
        typed = [f"{path},{label_of(int(Path(path).parent.name))}" for path, _ in rows[:20]]
        (tmp_path / name).write_text("\n".join(["path,label", *typed, *map(",".join, rows[20:])]))
        return commands.check(model, files, labels=tmp_path / name, to_label=8, reliance=False)

    found = check_with("random-sample.csv", lambda label: (label + 1) % 3)
    assert (found.labelled.correct, found.labelled.count) == (0, 20)
    assert found.estimated_accuracy[1] < 0.2 and "probably less" in found.verdict
    with pytest.raises(UnconfoundError, match="harder than most"):
        check_with("to-label.csv", int)
    images, labels = toy.bars(150)
    trained = load_model(model).seen.contains(read_unlabelled(images))
    with pytest.raises(UnconfoundError, match="learnt from every image"):
        commands.check(model, NOISE, labels=(images[trained], labels[trained]), reliance=False)


def test_adapting_makes_a_site_familiar_but_only_labels_settle_its_threshold(tmp_path):
    def site(offset, seed):
        x, y = toy.blobs(200, classes=2, seed=seed)
        return x + np.float32(offset) * (np.arange(8) > 1), y

    def check(name, offset):
        return commands.check(tmp_path / name, site(offset, seed=3)[0])

    aims = {"positive": "1", "sensitivity": 0.8}
    Classifier("erm", epochs=10, **aims).fit(*site(0, seed=0)).save(tmp_path / "model")
    commands.adapt(tmp_path / "model", site(4, seed=1)[0], tmp_path / "moved")
    commands.adapt(tmp_path / "model", site(4, seed=1)[0], tmp_path / "set", labels=site(4, seed=2))
    before, after = check("model", 4), check("moved", 4)
    assert before.unfamiliar > 0.9 > 0.1 > after.unfamiliar
    assert after.shift == before.shift > 0
    assert "threshold is in doubt" in before.text() and after.threshold_in_doubt
    assert not check("model", 0).threshold_in_doubt and not check("set", 4).threshold_in_doubt
    assert check("set", 0).threshold_in_doubt


def moved_blobs(seed, towards_one_class=0.0, aside=0.0):
    x, y = toy.blobs(300, classes=2, seed=seed)
    step = towards_one_class * (x[y == 1].mean(0) - x[y == 0].mean(0))
    return (x + step + aside * (np.arange(8) > 1)).astype(np.float32), y


def test_a_site_that_moves_all_to_one_class_gets_a_low_end_below_its_accuracy(tmp_path):
    model = Classifier("erm", epochs=10).fit(*moved_blobs(0))
    model.save(tmp_path)
    x, y = moved_blobs(1, towards_one_class=1.5, aside=0.5)
    found = commands.check(tmp_path, x)
    assert found.answers.confidence.mean() > 0.95 and model.score(x, y) < 0.55
    assert found.estimated_accuracy[0] < model.score(x, y)


def test_an_offset_that_was_wrongly_removed_lowers_the_low_end(tmp_path):
    Classifier("erm", epochs=10).fit(*moved_blobs(0)).save(tmp_path / "model")
    commands.adapt(tmp_path / "model", moved_blobs(1, 1.0, aside=4)[0], tmp_path / "moved")
    x, y = moved_blobs(2)
    found = commands.check(tmp_path / "moved", x)
    assert found.estimated_accuracy[0] < (found.answers.predicted == y).mean() < 0.7


def test_a_far_site_that_changes_no_answer_keeps_a_narrow_range(tmp_path):
    x, y = toy.blobs(1500, classes=2)
    model = Classifier("erm", epochs=10).fit(x, y)
    model.save(tmp_path)
    x, y = moved_blobs(1, aside=1.5)
    found = commands.check(tmp_path, x)
    low, high = found.estimated_accuracy
    assert found.shift > 0.5 and 0.8 < low <= model.score(x, y) <= high


def test_another_reading_supports_an_answer_as_far_as_it_gives_it():
    def support(task, own, other):
        return Answers.joined(task, [np.array(own)]).support(np.array(other))

    assert support(Classes(("a", "b")), [[0.9, 0.1]], [[0.3, 0.7]]) == pytest.approx(0.3)
    assert support(Labels(("a", "b")), [[0.9, 0.1]], [[0.5, 0.2]]) == pytest.approx(0.4)
    own, others = [[0.0, -1, 1]] * 3, [[0.0, -1, 1], [1, 0, 2], [9, 8, 10]]
    assert support(Number(("age",)), own, others) == pytest.approx([0.9, 0.5, 0], abs=0.001)
