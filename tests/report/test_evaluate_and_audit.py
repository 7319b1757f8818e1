import json
import shutil
from functools import partial

import numpy as np
import pytest
from PIL import Image

from unconfound import commands
from unconfound.console import UnconfoundWarning
from unconfound.errors import UnconfoundError
from unconfound.model import Model

evaluate_all = partial(commands.evaluate, include_seen=True)


def write_list(folder, listing, rows, header="path,label"):
    lines = [header, *(",".join([f"{listing.parent}/{n}&lt;.png", *rest]) for n, *rest in rows)]
    (folder / "list.csv").write_text("\n".join(lines), encoding="utf-8")
    return folder / "list.csv"


@pytest.fixture
def no_predictions(monkeypatch):
    monkeypatch.setattr(Model, "apply", lambda *_: pytest.fail("work began before the checks"))


def test_evaluate_finds_the_group_that_the_shortcut_fails(model_folder, listing, tmp_path):
    figures = evaluate_all(model_folder, listing, out=tmp_path).to_json()
    assert (figures["accuracy"], figures["worst_group_accuracy"]) == (0.8, 0)
    assert [(row["group"], row["correct"], row["count"]) for row in figures["per_group"]] == [
        ("<i>swapped", 0, 24),
        ("usual", 96, 96),
    ]
    assert max(figures["reliance"], key=figures["reliance"].get) == "colour"
    assert json.loads((tmp_path / "evaluation.json").read_text()) == figures


def test_training_images_are_left_out_under_any_name(model_folder, fitted, listing, tmp_path):
    figures = commands.evaluate(model_folder, listing, reliance=False).to_json()
    assert (figures["count"], figures["seen"]) == (20, 100)
    row = int(np.flatnonzero(fitted.examples.splits == "train")[0])
    Image.open(fitted.examples.inputs.name(row)).save(tmp_path / "copy.bmp")
    copy = [tmp_path / "copy.bmp"], fitted.examples.labels[[row]]
    with pytest.raises(UnconfoundError, match=r"nothing to score.*--include-seen"):
        commands.evaluate(model_folder, copy)
    assert "flatters" in evaluate_all(model_folder, copy, reliance=False).text()


def test_a_test_split_loses_the_subjects_that_training_has(listing, tmp_path):
    rows = [(0, "a", "train", "p"), (1, "a", "test", "p"), (2, "a", "test", "q")]
    data = write_list(tmp_path, listing, rows, "path,label,split,patient")
    always_a = {"classes": ["a", "b"], "reliance": False}
    result = commands.evaluate(lambda images: np.eye(2)[[0] * len(images)], data, **always_a)
    assert (result.count, result.seen) == (1, 1)


def test_classes_match_by_name_and_only_the_test_split_counts(
    model_folder, listing, odd_names, tmp_path
):
    rows = [(2, odd_names[2], "test"), (6, odd_names[2], "test"), (1, "unknown", "train")]
    data = write_list(tmp_path, listing, rows, "path,label,split")
    figures = evaluate_all(model_folder, data, reliance=False).to_json()
    assert (figures["correct"], figures["count"], figures["balanced_accuracy"]) == (2, 2, 1)
    assert figures["worst_group_accuracy"] is None and figures["reliance"] is None


def test_one_image_is_enough_for_a_report(model_folder, listing, odd_names, tmp_path):
    evaluate_all(model_folder, write_list(tmp_path, listing, [(1, odd_names[1])]), out=tmp_path)
    assert "100.0% of 1 image" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_bad_input_is_refused_before_any_work(
    model_folder, listing, odd_names, tmp_path, no_predictions
):
    with pytest.raises(UnconfoundError, match="zebra"):
        evaluate_all(model_folder, write_list(tmp_path, listing, [(1, "zebra")]))
    data = write_list(tmp_path, listing, [(1, odd_names[1]), (999, odd_names[1])])
    with pytest.raises(UnconfoundError, match=r"(?s)999.*--skip-bad"):
        evaluate_all(model_folder, data, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
    with pytest.raises(UnconfoundError, match="is not a folder"):
        evaluate_all(model_folder, listing, out=data)
    with pytest.raises(UnconfoundError, match="Cannot write"):
        evaluate_all(model_folder, listing, out=data / "inside")


def test_skip_bad_scores_the_rest(model_folder, listing, odd_names, tmp_path):
    data = write_list(tmp_path, listing, [(999, odd_names[0]), (1, odd_names[1])])
    with pytest.warns(UnconfoundWarning, match="999"):
        result = evaluate_all(model_folder, data, reliance=False, skip_bad=True)
    assert (result.scores.accuracy, result.scores.overall.count) == (1, 1)


def test_a_models_own_report_is_never_replaced(model_folder, listing, tmp_path):
    folder = shutil.copytree(model_folder, tmp_path / "model")
    evaluate_all(folder, listing, out=folder, reliance=False)
    result = commands.audit(listing, out=folder)
    assert (folder / "report.html").read_text() == "the model's own"
    assert (folder / "evaluation.html").exists() and (folder / "audit.html").exists()
    assert json.loads((folder / "audit.json").read_text())["cues"][0]["name"] == "colour"
    assert str(listing) in result.next_command


def test_audit_names_bad_files_in_both_sets_or_skips_them(listing, tmp_path):
    data = write_list(tmp_path, listing, [(1, "a"), (2, "b"), (998, "b")])
    copy = shutil.copy(listing.parent / "1&lt;.png", tmp_path / "copy.png")
    data.write_text(f"{data.read_text()}\n{copy},b")
    target = [listing.parent / "3&lt;.png", tmp_path / "gone.png"]
    with pytest.raises(UnconfoundError, match=r"(?s)998.*gone\.png"):
        commands.audit(data, target=target)
    with pytest.warns(UnconfoundWarning):
        result = commands.audit(data, target=target, skip_bad=True, out=tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert result.images == 3 and "--target TARGET" in result.next_command
    assert "too few images" in page and "labels conflict" in page


def test_audit_refuses_embeddings():
    with pytest.raises(UnconfoundError, match="not embeddings"):
        commands.audit((np.zeros((4, 3)), [0, 0, 1, 1]))
