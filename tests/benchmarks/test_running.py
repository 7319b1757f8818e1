import json
import os
import threading
from dataclasses import replace
from typing import ClassVar

import numpy as np
import pytest
import tiny_backbones
import torch
from made_up_data import write_domains
from PIL import Image

from unconfound.benchmarks import Benchmark, Metric, Profile, bench, describe_benchmarks
from unconfound.benchmarks import benchmark as framework
from unconfound.benchmarks.runner import runs, workers
from unconfound.console import UnconfoundWarning
from unconfound.data.examples import Examples
from unconfound.data.reading import read_labelled
from unconfound.errors import UnconfoundError
from unconfound.methods import Erm, Needs, register_method


@pytest.fixture(autouse=True)
def signs(own_registers):
    """A benchmark of embeddings: `same` can be solved, and `flipped` has the labels reversed."""

    def points(count, seed):
        labels = np.arange(count) % 2
        x = np.random.default_rng(seed).normal(size=(count, 3)) + 10 * labels[:, None]
        return Examples(
            x.astype(np.float32), labels.astype(str), (np.arange(count) % 3).astype(str)
        )

    @framework.register_benchmark
    class Signs(Benchmark):
        name, reference, has_groups, size = "signs", "Nobody", True, 40
        profiles: ClassVar = {
            "quick": Profile(
                "less than the paper",
                settings={"epochs": 10, "lr": 0.05, "hidden": 4, "dropout": 0, "v_dim": 2},
                with_target={"lr": 0.01},
                by_method={"csg-da": {"hidden": 6, "epochs": 1}},
            )
        }
        metrics: ClassVar = {
            "accuracy": Metric("Accuracy", published={"erm": {"same": 12.3}}),
            "number": Metric("Seed", is_fraction=False),
        }

        def trials(self, row):
            return {"train": ["same", "flipped"]}

        def training(self, trial):
            return points(self.size, 0)

        def test(self, split):
            test = points(300, 1)
            return test if split == "same" else replace(test, labels=test.labels[::-1])

        def score(self, fitted, split, test):
            seed = fitted.model.record.to_json()["request"]["seed"]
            extra = {"number": seed, "process": os.getpid(), "threads": torch.get_num_threads()}
            return super().score(fitted, split, test) | extra

    return Signs


@pytest.fixture
def run(tmp_path):
    usual = {"methods": ["erm"], "seeds": 1, "jobs": 1, "out": tmp_path / "out", "device": "cpu"}
    return lambda name="signs", **given: bench(name, **usual | given)


@pytest.fixture
def fits(monkeypatch):
    """The data and options of every fit."""
    seen, fit = [], runs.fit_on
    monkeypatch.setattr(runs, "fit_on", lambda s: seen.append((s.data, s.config)) or fit(s))
    return seen


def test_results_are_listed_tabulated_and_written(run, tmp_path):
    result = run(seeds=3)
    found = [(s["method"], s["split"], s["seed"], s["accuracy"]) for s in result.to_json()]
    assert found == [("erm", s, n, a) for n in range(3) for s, a in (("same", 1), ("flipped", 0))]
    assert "100.0 ± 0.0 [12.3]" in result.text() and "1 ± 1" in result.text()
    assert json.loads((tmp_path / "out/results.json").read_text()) == result.to_json()
    assert "| erm | 100.0 ± 0.0 [12.3] | 0.0 ± 0.0 |" in (tmp_path / "out/results.md").read_text()
    for name in ("results.md", "report.html"):
        assert "less than the paper" in (tmp_path / "out" / name).read_text()


def test_only_changed_or_damaged_runs_are_repeated(run, fits, signs, tmp_path):
    assert run().to_json() == run(settings={"hidden": "4", "checks": 6}).to_json()
    assert len(fits) == 1
    next((tmp_path / "out/runs").glob("*.json")).write_text('{"scores": {')
    run()
    run(seeds=2)
    run(settings={"hidden": 5})
    signs.size = 42
    run()
    assert [options.seed for _, options in fits] == [0, 0, 1, 0, 0]


def test_rows_get_only_what_they_are_entitled_to(run, fits):
    @register_method
    class Grouped(Erm):
        name, needs = "grouped", Needs(groups=True)

    run(methods=["erm", "grouped", "csg-da", "auto", "auto+target"], settings={"epochs": 1})
    given = [(o.method, d.target is not None, d.examples.groups is not None) for d, o in fits]
    assert given == [
        ("erm", False, False),
        ("grouped", False, True),
        *[("csg-da", True, False)] * 2,
        ("auto", False, False),
        *[("auto", True, False)] * 2,
    ]


def test_settings_are_layered(run, fits):
    rows = ["erm", "csg-da", "erm-default", "frontdoor-z-only"]
    run(methods=rows, splits=["same"], settings={"s_dim": 3, "epochs": 1})
    erm, adapted, default, z_only = (options.settings for _, options in fits)
    assert (erm["lr"], erm["hidden"]) == (0.05, 4) and "v_dim" not in erm
    assert [adapted[name] for name in ("lr", "hidden", "v_dim", "s_dim")] == [0.01, 6, 2, 3]
    assert default == {"baseline": False, "calibrate": False, "epochs": 1}
    assert z_only["branch"] == "none"


def test_the_oracle_selects_on_the_target_and_is_marked(run, fits, tmp_path):
    run()
    result = run(selection="oracle", splits=["flipped"])
    (honest, _), (oracle, options) = fits
    rows = [data.examples.inputs[data.fold.train.numpy()] for data in (honest, oracle)]
    assert np.array_equal(*rows) and options.settings["selection"] == "best"
    validation = oracle.examples.subset(oracle.fold.val.numpy())
    assert len(validation) == 256
    assert np.array_equal(validation.inputs[:, 0] > 5, validation.labels == "0")
    assert {score["selection"] for score in result.to_json()} == {"oracle"}
    assert all("oracle" in table.title for table in result.tables)


def test_a_failed_run_is_reported_and_loses_no_other(run):
    @register_method
    class Broken(Erm):
        name = "broken"

        def loss(self, batch):
            raise RuntimeError("no <luck>")

    with pytest.warns(UnconfoundWarning, match="1 of 2 runs failed"):
        result = run(methods=["broken", "erm"])
    assert {score["method"] for score in result.to_json()} == {"erm"}
    assert "broken on same, flipped, seed 0 failed. RuntimeError: no <luck>" in result.text()
    assert r"no \<luck>" in result.markdown()
    with pytest.raises(UnconfoundError, match=r"No run succeeded.*luck"):
        run(methods=["broken"])


def test_two_benches_on_one_folder_share_the_work(run, monkeypatch):
    both_started, seeds, results = threading.Barrier(2, timeout=60), [], []

    def scores(self, run):
        seeds.append(run.config.seed)
        both_started.wait()
        return {split: {"accuracy": 0.5} for split in run.splits}

    monkeypatch.setattr(runs.Session, "scores", scores)
    other = threading.Thread(target=lambda: results.append(run(seeds=2)))
    other.start()
    results.append(run(seeds=2))
    other.join()
    assert sorted(seeds) == [0, 1]
    assert [len(result.to_json()) for result in results] == [4, 4]


def test_workers_run_plugins_and_methods_defined_here(run, tmp_path):
    @register_method
    class Local(Erm):
        name = "local"

    plugin = tmp_path / "plugin.py"
    plugin.write_text(
        "from unconfound.methods import Erm, register_method\n"
        "@register_method\nclass Plugged(Erm):\n    name = 'plugged'\n"
    )
    scores = run(methods=["local", "plugged"], plugins=[plugin], jobs=2).to_json()
    assert [(s["method"], s["accuracy"]) for s in scores[::2]] == [("local", 1), ("plugged", 1)]
    assert all(s["process"] != os.getpid() and s["threads"] == 1 for s in scores)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"name": "pacz"}, "Did you mean 'pacs'"),
        ({"methods": ["ern"]}, "Did you mean 'erm'"),
        ({"profile": "paper"}, "no profile 'paper'"),
        ({"splits": ["sane"]}, "Did you mean 'same'"),
        ({"settings": {"v_dim": 3}}, "no setting 'v_dim'"),
        ({"settings": {"epochs": 0}}, "epochs.* 1, not 0"),
        ({"selection": "best"}, "no selection rule"),
        ({"seeds": 0}, "number of seeds"),
        ({"jobs": 0}, "number of jobs"),
        ({"name": "pacs"}, r"with --data.*<domain>/<class>"),
        ({"name": "shifted-mnist", "data": "nowhere"}, "no MNIST at nowhere.*train-images"),
        ({"name": "shifted-mnist", "data": "nowhere", "methods": ["groupdro"]}, "needs groups"),
        ({"name": "imagenet-9", "data": "nowhere", "selection": "oracle"}, "no oracle rule"),
    ],
)
def test_bad_requests_are_refused(run, given, message):
    with pytest.raises(UnconfoundError, match=message):
        run(**given)


def test_benchmarks_are_described_and_names_are_unique(signs):
    described = {entry["name"]: entry for entry in describe_benchmarks()}
    assert described["signs"]["profiles"] == {"quick": "less than the paper"}
    with pytest.raises(UnconfoundError, match="exists"):
        framework.register_benchmark(signs)


def test_features_are_extracted_before_the_workers_start(run, fits, tmp_path, monkeypatch):
    handed_on = []
    monkeypatch.setattr(workers, "_in_workers", lambda runs, *_: handed_on.extend(runs) or [])
    settings = {"backbone": str(tiny_backbones.write_resnet(tmp_path / "net")), "epochs": 1}
    data = write_domains(tmp_path / "pacs")
    run("pacs", data=data, splits=["photo"], settings=settings, seeds=2, jobs=2)
    assert [waiting.config.seed for waiting in handed_on] == [1] and fits[0][1].seed == 0


def test_the_markdown_has_its_command_and_one_table_for_one_split(run, signs):
    signs.metrics = {"accuracy": Metric("Accuracy"), "number": Metric("Seed")}
    markdown = run(splits=["same"], settings={"lr": 0.1}).markdown()
    command = "bench signs --profile quick --seeds 1 --methods erm --splits same --set lr=0.1"
    assert f"```sh\nunconfound {command}\n```" in markdown
    assert "| % | Accuracy | Seed |\n| --- | --- | --- |\n| erm | 100.0 | 0.0 |" in markdown


def test_deep_images_are_scaled_in_bench_as_in_fit(run, fits, signs, tmp_path):
    for number in range(8):
        (folder := tmp_path / "deep" / str(number % 2)).mkdir(parents=True, exist_ok=True)
        levels = np.random.default_rng(number).integers(30_000, 30_100, (8, 8), dtype=np.uint16)
        Image.fromarray(levels).save(folder / f"{number}.png")
    signs.training = signs.test = lambda self, name: read_labelled(tmp_path / "deep")
    run(splits=["same"], settings={"epochs": 1})
    ((data, _),) = fits
    assert np.ptp(data.examples.inputs.array([0], (8, 8))) > 200
