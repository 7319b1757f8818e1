"""The code samples in the README and the docs run, and their links lead somewhere."""

import importlib
import json
import re
import shlex
from pathlib import Path

import pytest
import toy
from cyclopts import CycloptsError
from PIL import Image

from unconfound import UnconfoundError
from unconfound.benchmarks.benchmark import benchmark_class
from unconfound.benchmarks.performance import MEASUREMENTS
from unconfound.benchmarks.runner.rows import check_given, choose_rows
from unconfound.cli import run
from unconfound.cli.app import app
from unconfound.cli.arguments import comma_list, parse_settings

server_run = importlib.import_module("unconfound.server.run")
ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
GUIDE = ROOT / "docs" / "guide.md"
TOO_LONG_TO_RUN = ("bench", "demo")  # These have tests of their own. Their names are checked here.


@pytest.fixture(autouse=True)
def _brief_training(monkeypatch):
    """These tests show that the samples run. Others show that the models learn."""
    monkeypatch.setattr("unconfound.training.settings._MOST_EPOCHS", 5)
    monkeypatch.setattr("uvicorn.Server.run", lambda *_: None)
    listen = server_run._listen
    monkeypatch.setattr(server_run, "_listen", lambda host, _: listen(host, 0))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def commands_in(page):
    """The arguments of each call of unconfound in the page's `sh` blocks."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    calls = [shlex.split(line, comments=True) for line in lines]
    return [call[1:] for call in calls if call[:1] == ["unconfound"]]


def run_commands(page):
    assert commands_in(page)
    for arguments in commands_in(page):
        if arguments[0] in TOO_LONG_TO_RUN:
            check_without_running(arguments)
        else:
            if "--labels" in arguments:
                label_as_a_user_would(Path(arguments[arguments.index("--labels") + 1]))
            assert run(arguments) == 0, shlex.join(arguments)


def label_as_a_user_would(file):
    """The made-up images lie in folders named after their classes."""
    images = [line.rstrip(",") for line in file.read_text().splitlines()[1:]]
    file.write_text("path,label\n" + "".join(f"{p},{Path(p).parent.name}\n" for p in images))


def check_without_running(arguments):
    given = app.parse_args(arguments, exit_on_error=False)[1].arguments
    if (name := given.get("name")) and name not in MEASUREMENTS and not given.get("plugin"):
        kind = benchmark_class(name)
        rows = choose_rows(kind, comma_list(given.get("methods", ())))
        check_given(rows, parse_settings(given.get("settings", ())))
        assert given.get("profile") in (None, *kind.profiles)


def lay_out(folder):
    for name, seed in (("photos", 0), ("test-photos", 1), ("new-photos", 2)):
        toy.write_folder(folder / name, *toy.bars(count=36, side=8, seed=seed))
    toy.write_folder(folder / "next-lab", *toy.bars(count=36, side=8, seed=3))
    files = enumerate(sorted(folder.glob("photos/*/*")))
    rows = [f"{file},{file.parent.name},{'ab'[number % 2]}\n" for number, file in files]
    (folder / "cells.csv").write_text("path,label,site\n" + "".join(rows))
    Image.fromarray(toy.bars(count=1)[0][0]).save(folder / "photo.jpg")


@pytest.mark.parametrize(
    "page", [p for p in PAGES if p != GUIDE and commands_in(p)], ids=lambda p: p.name
)
def test_commands_run(page, tmp_path, monkeypatch):
    lay_out(tmp_path)
    monkeypatch.chdir(tmp_path)
    run_commands(page)


def test_the_guide_and_every_python_sample_run(tmp_path, monkeypatch, own_registers):
    """The samples use the files that the guide makes."""
    lay_out(tmp_path)
    monkeypatch.chdir(tmp_path)
    run_commands(GUIDE)
    samples = [(page, sample) for page in PAGES for sample in blocks(page, "python")]
    assert samples
    for page, sample in samples:
        exec(compile(sample, page.name, "exec"), {"__name__": "__main__"})


@pytest.mark.parametrize(
    "line", ["bench pacz", "bench pacs --methods ern", "bench pacs --set rate=1", "demo --quick"]
)
def test_a_wrong_command_in_a_page_would_be_noticed(line):
    with pytest.raises((UnconfoundError, CycloptsError)):
        check_without_running(line.split())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    def exists(name, anchor):
        file = page.parent / name if name else page
        if not (anchor and file.exists()):
            return file.exists()
        headings = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.M)
        return anchor in (re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings)

    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not exists(*link)] == []


BENCHMARK_WITH_GROUPS = """
import numpy as np
from unconfound.benchmarks import Benchmark, register_benchmark
from unconfound.data.reading import read_labelled

@register_benchmark
class Signs(Benchmark):
    name, has_groups = "signs", True
    def trials(self, row): return {"train": ["test"]}
    def training(self, trial):
        x = np.random.default_rng(len(trial)).normal(size=(200, 4))
        return read_labelled(x, x[:, 0] > 0, groups=x[:, 1] > 0)
    test = training
"""


def test_the_example_method_is_short_and_runs_in_bench(
    tmp_path, monkeypatch, capsys, own_registers
):
    example = ROOT / "examples" / "vrex.py"
    assert len(example.read_text().splitlines()) < 40
    (tmp_path / "signs.py").write_text(BENCHMARK_WITH_GROUPS)
    monkeypatch.chdir(tmp_path)
    command = ["bench", "signs", "--methods", "vrex", "--json", "--seeds", "1", "--jobs", "1"]
    assert run([*command, "--plugin", str(example), "--plugin", "signs.py"]) == 0
    (row,) = json.loads(capsys.readouterr().out)
    assert row["method"] == "vrex" and row["accuracy"] > 0.9
