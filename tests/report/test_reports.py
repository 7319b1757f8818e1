import base64
import copy
import io
import re
from dataclasses import replace
from html import unescape

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from unconfound.commands.evidence import gather_evidence
from unconfound.console import UnconfoundWarning
from unconfound.data.sources import FileImages, PilImages
from unconfound.model.record import Record
from unconfound.pipeline.configure import make_config
from unconfound.pipeline.fit import fit_model
from unconfound.pipeline.inputs import read_data
from unconfound.report.bench import BenchTable, Cell, bench_report
from unconfound.report.charts import Axis, confusion_matrix, training_curves
from unconfound.report.fit import fit_report
from unconfound.report.pictures import pictures, short_path


def words(page, within="body"):
    part = re.search(f"<{within}>(.*)</{within}>", page, re.DOTALL)[1]
    return " ".join(unescape(re.sub("<[^>]*>", "", part)).split())


@pytest.mark.parametrize("kind", ["fit", "evaluation", "audit", "bench", "crowded", "check"])
def test_names_stay_text_in_a_small_locked_page(pages, odd_names, kind):
    page = pages[kind]
    assert "<script" not in page and "<i>swapped" not in page
    assert all(name in words(page) for name in odd_names[1:3])
    assert "<script>" in words(page)
    assert "default-src 'none'" in page
    assert len(page.encode()) < 2e6


def test_each_report_opens_with_its_answer(pages, fitted):
    accuracy = fitted.model.record.to_json()["validation"]["accuracy"]
    assert "may lean on colour" in words(pages["fit"], "h1")
    assert f"right on {accuracy:.1%} of validation images" in words(pages["fit"], "header")
    assert "right on 80.0% of 120 images, and leans most on colour" in words(pages["evaluation"])
    assert "could lean on colour" in words(pages["audit"], "h1")
    assert "Digits, csg-ind has the highest" in words(pages["bench"], "h1")
    assert "reaches 82.6% against 42.9%" in words(pages["bench"], "header")


def test_mistakes_have_heat_maps_and_files_keep_their_names(pages):
    assert pages["evaluation"].count('alt="Heat map of') == 8
    assert re.search(r"images/\d+&lt;\.png", words(pages["evaluation"]))


def test_many_classes_show_the_weakest_and_fold_the_rest(pages):
    assert "The weakest 20 of 1,000 classes" in words(pages["crowded"])
    assert "Show all 1,000 classes" in words(pages["crowded"])


def test_a_report_holds_no_local_paths(pages, fitted, listing):
    model = copy.deepcopy(fitted.model)
    spec = model.frontend.preprocessing
    model.frontend.preprocessing = replace(spec, backbone="/home/ada/nets/small")
    assert listing.parent.parent.name not in pages["fit"]
    assert listing.parent.parent.name not in pages["audit"]
    assert "Backbone./small" in words(fit_report(model, None))
    assert short_path(r"C:\Users\ada\cats\1.png") == short_path("/cats/1.png") == "cats/1.png"


def test_an_adjusted_model_says_so_first(fitted):
    model = copy.deepcopy(fitted.model)
    model.record = replace(
        model.record, recipe=model.record.recipe.taking(adjust=True), adjusted_for=["colour"]
    )
    page = fit_report(model, gather_evidence(fitted))
    assert words(page, "h1").startswith("This model was adjusted to lean less on colour")


def test_auto_shows_its_candidates_beside_erm(fitted):
    model = copy.deepcopy(fitted.model)
    scores = {"ordinary": 0.97, "unconfounded": 0.123, "target": None}
    candidates = [{"name": name, "chosen": name != "erm"} | scores for name in ("erm", "other")]
    record = model.record.to_json()
    record["auto"] = {"reasons": ["Because."], "kept": [], "candidates": candidates, "cost": 0}
    record["recipe"]["ignore"] = ["colour"]
    record["validation"] |= {"intervened_accuracy": 0.9, "erm_intervened_accuracy": 0.25}
    model.record = Record.from_json(record)
    page = fit_report(model, None)
    assert words(page, "h1") == "This model was trained to ignore colour."
    assert re.search(r"right on 90\.0% .* \(plain ERM\) gets 25\.0%", words(page, "header"))
    assert "Because." in page and "12.3%" in page and "on the target" not in page


@pytest.mark.parametrize("fraction", [0, 0.3])
def test_embeddings_with_and_without_validation(fraction):
    options = make_config(method="csg", epochs=1, settings={"val_fraction": fraction})
    X = np.random.default_rng(0).normal(size=(40, 5))
    result = fit_model(read_data(X, np.arange(40) % 2, options), options)
    page = fit_report(result.model, gather_evidence(result))
    assert "not checked for shortcuts" in page and "<img" not in page
    assert ("Confusion matrix" in page) == bool(fraction)
    assert ("accuracy is unknown" in words(page, "header")) != bool(fraction)


def test_failed_heat_maps_cost_only_the_heat_maps(fitted, monkeypatch):
    def run_out_of_memory(*arguments):
        raise RuntimeError("out of memory")

    monkeypatch.setattr("unconfound.inspection.saliency.heat_maps", run_out_of_memory)
    wrong = replace(fitted, validation_probabilities=1 - fitted.validation_probabilities)
    with pytest.warns(UnconfoundWarning, match="no heat maps: out of memory"):
        page = fit_report(fitted.model, gather_evidence(wrong))
    assert "left out: heat maps" in page and "Said" in page and "<img" in page


def test_the_report_outlives_its_images(fitted, tmp_path):
    gone = FileImages([tmp_path / "gone.png"] * len(fitted.examples))
    evidence = replace(gather_evidence(fitted), examples=replace(fitted.examples, inputs=gone))
    with pytest.warns(UnconfoundWarning):
        page = fit_report(fitted.model, evidence)
    assert "Confusion matrix" in page and "No shortcut was found" not in page
    assert str(tmp_path) not in page


def test_pictures_are_bounded_and_small_ones_stay_sharp():
    noise = np.random.default_rng(0).integers(0, 256, (1000, 1000, 3), dtype=np.uint8)
    images = [Image.fromarray(noise[:side, :side]) for side in (8, 96, 192, 1000)]
    drawn = pictures(PilImages([*images, Image.new("RGB", (5000, 1))]), range(5))
    assert [picture.is_small for picture in drawn] == [True, True, False, False, False]
    tiny = Image.open(io.BytesIO(base64.b64decode(drawn[0].uri.partition(",")[2])))
    assert np.array_equal(tiny, noise[:8, :8])
    most_in_a_page = 8 * 16 + 2 * 8
    assert most_in_a_page * max(len(picture.uri) for picture in drawn) < 6e6


def test_bench_names_no_winner_when_the_columns_disagree():
    high, low = Cell(0.9, 0.01, 3), Cell(0.4, 0.01, 3)
    table = BenchTable("Accuracy", ["x", "y"], [("a", [high, low]), ("b", [low, high])])
    assert "no one method leads" in words(bench_report("T", [], [table]), "h1")
    assert 'class="best"' not in bench_report("T", [], [replace(table, title="Error")])
    plain = bench_report("T", [], [replace(table, percent=False)])
    assert words(plain, "h1") == "T" and "0.9 ± 0.01" in words(plain)


@given(st.lists(st.floats(-1e9, 1e9), min_size=1))
def test_an_axis_holds_its_values(values):
    axis = Axis.around(values)
    assert all(-1e-6 <= axis.share(value) <= 1 + 1e-6 for value in values)
    assert 2 <= len({label for _, label in axis.ticks}) == len(axis.ticks) <= 7


def test_long_training_is_thinned_and_keeps_its_ends():
    history = [{"epoch": n, "terms": {"kl": 1 / n}} for n in range(1, 5001)]
    (curve,) = training_curves(history)
    assert len(curve.points) == 200
    assert (curve.points[0], curve.points[-1]) == ((1, 1), (5000, 1 / 5000))


def test_part_of_a_confusion_matrix_keeps_the_worst_mix_up_and_every_count():
    counts = {(k, k): 10 for k in range(100)} | {(k, k + 1): 1 for k in range(99)} | {(70, 90): 5}
    matrix = confusion_matrix([str(k) for k in range(100)], counts)
    row = dict(matrix.rows)["70"]
    assert len(matrix.columns) == 12
    assert (row[matrix.columns.index("90")], row[-1], sum(row)) == (5, 1, 16)


def test_a_benchmark_is_led_by_a_method_and_measured_against_its_fair_partner():
    means = {"erm": 0.3, "erm-default": 0.5, "auto": 0.8, "erm-clean": 0.9}
    rows = [(name, [Cell(mean, 0, 1)]) for name, mean in means.items()]
    page = bench_report("T", [], [BenchTable("Accuracy", ["x"], rows)])
    assert "auto has the highest" in words(page, "h1")
    assert "gain over erm-default" in page and "<b>50.0%</b>" in page
