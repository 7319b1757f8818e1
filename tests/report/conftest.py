import numpy as np
import pytest
from PIL import Image

from unconfound import commands
from unconfound.commands.evidence import gather_evidence
from unconfound.data.examples import Examples
from unconfound.inspection.evaluation import Evaluation
from unconfound.model.storage import save_model
from unconfound.pipeline.configure import make_config
from unconfound.pipeline.fit import fit_on
from unconfound.pipeline.inputs import read_data
from unconfound.pipeline.setup import set_up
from unconfound.report.bench import BenchTable, Cell, bench_report
from unconfound.report.evaluation import evaluation_report
from unconfound.report.fit import fit_report

NAMES = ["<script>alert(1)</script>", "$x$ {{ 7 * 7 }}", "قطة 猫", "W" * 255]
COLOURS = np.array([[200, 0, 0], [0, 200, 0], [0, 0, 200], [200, 200, 0]])


@pytest.fixture(scope="session")
def odd_names():
    return NAMES


@pytest.fixture(scope="session")
def listing(tmp_path_factory):
    """Colour gives the class away, except in the group 'swapped', a fifth of the images."""
    folder, rng = tmp_path_factory.mktemp("private") / "images", np.random.default_rng(0)
    folder.mkdir()
    lines = ["path,label,group"]
    for row in range(120):
        label, is_swapped = row % 4, row % 5 == 0
        pixels = COLOURS[(label + is_swapped) % 4] + rng.integers(0, 55, (12, 12, 3))
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{row}&lt;.png")
        lines.append(f"{row}&lt;.png,{NAMES[label]},{'<i>swapped' if is_swapped else 'usual'}")
    (folder / "list.csv").write_text("\n".join(lines), encoding="utf-8")
    return folder / "list.csv"


@pytest.fixture(scope="session")
def fitted(listing):
    settings = {"widths": (16,), "selection": "last", "gallery": 4}
    options = make_config(method="erm", backbone="mlp", epochs=20, settings=settings)
    return fit_on(set_up(read_data(listing, None, options), options), always_audit=True)


@pytest.fixture(scope="session")
def model_folder(fitted, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    save_model(fitted.model, folder, overwrite=False, report="the model's own")
    return folder


@pytest.fixture(scope="session")
def pages(fitted, model_folder, listing, tmp_path_factory):
    """One report of each kind."""
    out = tmp_path_factory.mktemp("reports")
    rival = {"against": lambda images: np.eye(4)[[0] * len(images)], "classes": NAMES}
    commands.evaluate(
        model_folder, listing, **rival, by="group", include_seen=True, out=out / "evaluation"
    )
    commands.check(model_folder, listing, reference=listing, out=out / "check")
    commands.audit(listing, out=out / "audit")

    rng = np.random.default_rng(0)
    classes = [f"species number {number}" for number in range(996)] + NAMES
    labels = np.arange(20_000) % 1000
    groups = rng.choice([f"site {number}" for number in range(50)], len(labels))
    predicted = np.where(rng.random(len(labels)) < 0.7, labels, (labels + 1) % 1000)
    examples = Examples(np.zeros((len(labels), 1)), np.array(classes)[labels], groups)
    crowded = Evaluation(examples, classes, predicted, rng.random(len(labels)))

    rows = [
        ("erm", [Cell(0.429, 0.031, 3, 0.43)] * 7 + [None]),
        ("csg-ind", [Cell(0.826, 0.04, 3, None)] * 8),
        (NAMES[0], [Cell(0.5, 0, 1, None)] * 8),
    ]
    table = BenchTable("Accuracy", [*NAMES, "a", "b", "c", "d"], rows)
    return {
        "fit": fit_report(fitted.model, gather_evidence(fitted)),
        "evaluation": (out / "evaluation/report.html").read_text(encoding="utf-8"),
        "audit": (out / "audit/report.html").read_text(encoding="utf-8"),
        "check": (out / "check/report.html").read_text(encoding="utf-8"),
        "crowded": evaluation_report(crowded),
        "bench": bench_report("Digits", NAMES, [table]),
    }
