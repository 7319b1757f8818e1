import json

import numpy as np
import pytest
import toy
from sklearn.metrics import roc_auc_score

from unconfound import commands
from unconfound.cli import run
from unconfound.data.attributes import site_attribute
from unconfound.data.examples import Examples
from unconfound.errors import UnconfoundError
from unconfound.inspection.validation import run as running
from unconfound.inspection.validation.folds import attribute_folds

QUICK = {"method": "erm", "epochs": 8, "settings": {"checks": 1, "lr": 0.03}}


def at_sites(sites, count=90, **columns):
    x, labels = toy.blobs(count)
    attributes = {"site": np.array(sites(labels, np.arange(count)))}
    return Examples(x, np.array(list("abc"))[labels], attributes=attributes, **columns)


TWO_SITES = at_sites(lambda labels, rows: np.where(rows < 45, "north", "south"))


@pytest.fixture
def no_fits(monkeypatch):
    monkeypatch.setattr(running, "fit_model", lambda *_: pytest.fail("it trained before checking"))


def test_labels_that_cannot_be_learnt_score_chance_unless_subjects_are_divided():
    rng, subjects = np.random.default_rng(0), np.arange(600) // 6
    x = (rng.normal(size=(100, 60))[subjects] + 0.2 * rng.normal(size=(600, 60))).astype("f")
    data = x, rng.permutation(100)[subjects] % 2
    whole = commands.validate(data, subjects=subjects, folds=3, **QUICK).to_json()
    low, high = whole["intervals"]["accuracy"]
    assert low < 0.5 < high and (whole["count"], whole["subjects"]) == (600, 100)
    assert sum(fold["subjects"] for fold in whole["folds"]) == 100
    divided = commands.validate(data, folds=3, **QUICK).to_json()
    assert divided["accuracy"] > 0.8 and "No subjects" in " ".join(divided["not_checked"])


def test_the_site_is_held_out_unasked_and_its_gap_to_random_folds_is_shown():
    x = TWO_SITES.inputs.copy()
    x[45:] = np.roll(x[45:], 3, axis=1)
    result = commands.validate(
        Examples(x, TWO_SITES.labels, attributes=TWO_SITES.attributes), **QUICK
    )
    figures = json.loads(json.dumps(result.to_json(), allow_nan=False))
    assert [(fold["held_out"], fold["count"]) for fold in figures["folds"]] == [
        ("north", 45),
        ("south", 45),
    ]
    gap = figures["random_folds"]["gaps"]["balanced_accuracy"]
    assert gap["interval"][1] < 0 and figures["random_folds"]["accuracy"] > 0.9
    answers = result.overall.labels, result.overall.probabilities
    assert figures["roc_auc"] == pytest.approx(roc_auc_score(*answers, multi_class="ovr"))
    assert "records the site as 'site'" in result.text()


def test_a_site_that_lacks_a_class_or_has_all_of_one_says_so():
    data = at_sites(lambda labels, rows: np.where((rows < 45) & (labels > 0), "north", "south"))
    result = commands.validate(data, hold_out="SITE", **QUICK)
    north, south = result.to_json()["folds"]
    assert north["absent_classes"] == ["a"] and north["balanced_accuracy"] > 0.9
    assert [row["accuracy"] > 0.8 for row in south["per_class"]] == [False, True, True]
    assert "'north' has no 'a'" in result.text() and "'south' has all of 'a'" in result.text()


def test_a_subject_at_two_sites_and_an_unknown_site_never_train_against_the_test():
    sites, subjects = np.array(["x", "x", "y", "y", ""]), np.array([0, 1, 1, 2, 3])
    examples = Examples(
        np.zeros((5, 1)), sites, attributes={"body_site": sites, "Hospital ID": sites}
    )
    folds = attribute_folds(examples, site_attribute(examples), subjects)
    assert site_attribute(examples) == "Hospital ID"
    assert [(f.train.tolist(), f.test.tolist()) for f in folds] == [([3], [0, 1]), ([0], [2, 3])]


def test_labelled_target_images_are_never_tested():
    few = TWO_SITES.inputs[:9], TWO_SITES.labels[:9]
    assert commands.validate(TWO_SITES, folds=2, target_labels=few, **QUICK).overall.count == 81


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (TWO_SITES, {"hold_out": "ward"}, "no such attribute.*site"),
        (TWO_SITES, {"by": "ward"}, "no such attribute"),
        (TWO_SITES, {"hold_out": "site", "folds": 2}, "Give it or --folds"),
        (TWO_SITES, {"folds": 1}, "from 2 to"),
        (TWO_SITES, {"positive": "d"}, "not a class"),
        (TWO_SITES, {"positive": "a", "sensitivity": 0.9}, "needs 22"),
        (TWO_SITES, {"method": "groupdro"}, "needs groups"),
        (TWO_SITES, {"folds": 3, "subjects": np.arange(90) // 45}, "as many subjects"),
        (at_sites(lambda labels, _: ["one"] * 90), {"hold_out": "site"}, "only the value 'one'"),
        (
            at_sites(lambda y, _: (y > 0).astype(str)),
            {"hold_out": "site"},
            "'True' held out.*one class",
        ),
    ],
)
def test_bad_input_is_refused_before_any_training(data, options, cause, no_fits):
    with pytest.raises(UnconfoundError, match=cause):
        commands.validate(data, **options)


def test_it_resumes_with_the_finished_folds(monkeypatch):
    fit_model, fits = running.fit_model, []

    def killed_once(*arguments):
        fits.append(fit_model(*arguments))
        if len(fits) == 2:
            raise KeyboardInterrupt
        return fits[-1]

    expected = commands.validate(TWO_SITES, folds=3, **QUICK).to_json()
    monkeypatch.setattr(running, "fit_model", killed_once)
    with pytest.raises(KeyboardInterrupt):
        commands.validate(TWO_SITES, folds=3, **QUICK)
    assert commands.validate(TWO_SITES, folds=3, resume=True, **QUICK).to_json() == expected
    assert len(fits) == 4


def test_the_page_names_no_image_or_subject_unless_asked(tmp_path, capsys):
    images, labels = toy.bars(48, classes=2)
    files = sorted(toy.write_folder(tmp_path / "MARK", images, labels).glob("*/*"))
    rows = [f"{f},{n % 2},{'<b>y'[n < 24 :]},MARK{n // 2}" for n, f in enumerate(files)]
    (tmp_path / "list.csv").write_text("\n".join(["path,label,site,patient_id", *rows]))
    flags = ["--method", "erm", "--epochs", "1", "--set", "widths=4,8", "--folds", "2", "--json"]

    def page(*more):
        assert (
            run(["validate", str(tmp_path / "list.csv"), *flags, "--out", str(tmp_path), *more])
            == 0
        )
        return (tmp_path / "report.html").read_text(encoding="utf-8")

    everything = page() + (printed := capsys.readouterr().out)
    assert not any(mark in everything for mark in ("MARK", ".png", "data:image", str(tmp_path)))
    assert "&lt;b&gt;y" in everything and json.loads(printed)["command"] == (
        "unconfound validate list.csv --folds 2 --method erm "
        "--set epochs=1 --set widths=4,8 --seed 0"
    )
    assert "data:image" in page("--pictures")


def test_a_number_and_several_labels_are_validated(tmp_path):
    x, labels = toy.blobs(120)
    number = Examples(x, 10.0 * labels, task="number", label_names=("age",))
    figures = commands.validate(number, folds=2, out=tmp_path, **QUICK | {"epochs": 60}).to_json()
    assert figures["mean_absolute_error"] < figures["blind_error"] / 2
    assert "Predicted against true" in (tmp_path / "report.html").read_text(encoding="utf-8")
    several = Examples(x, np.eye(3, 2, dtype="f")[labels], task="labels", label_names=("p", "q"))
    figures = commands.validate(several, folds=2, out=tmp_path, **QUICK).to_json()
    assert [row["roc_auc"] > 0.95 for row in figures["per_label"]] == [True, True]
