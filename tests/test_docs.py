"""The code samples in the README and the docs run, and their links lead somewhere."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import toy
from PIL import Image

from unconfound.cli import run
from unconfound.cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TOO_LONG_TO_RUN = ("bench", "demo")  # These have tests of their own, and are only parsed here.


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def run_commands(page):
    for line in "".join(blocks(page, "sh")).splitlines():
        program, *arguments = shlex.split(line, comments=True) or [""]
        if program == "unconfound" and arguments[0] in TOO_LONG_TO_RUN:
            app.parse_args(arguments, exit_on_error=False)
        elif program == "unconfound":
            assert run(arguments) == 0, line


def lay_out(folder):
    for name, seed in (("photos", 0), ("test-photos", 1), ("new-photos", 2)):
        toy.write_folder(folder / name, *toy.bars(count=36, side=8, seed=seed))
    Image.fromarray(toy.bars(count=1)[0][0]).save(folder / "photo.jpg")


@pytest.mark.parametrize("page", [p for p in PAGES if p.name != "guide.md"], ids=lambda p: p.name)
def test_commands_run(page, tmp_path, monkeypatch):
    lay_out(tmp_path)
    monkeypatch.chdir(tmp_path)
    run_commands(page)


def test_the_guide_and_every_python_sample_run(tmp_path, monkeypatch):
    lay_out(tmp_path)
    monkeypatch.chdir(tmp_path)
    run_commands(ROOT / "docs" / "guide.md")
    # In a process of their own, because some register a method, a cue or a benchmark.
    samples = [sample for page in PAGES for sample in blocks(page, "python")]
    script = "import sys\nfor sample in sys.argv[1:]: exec(sample, {'__name__': '__main__'})"
    done = subprocess.run([sys.executable, "-c", script, *samples], capture_output=True, text=True)
    assert samples and done.returncode == 0, done.stderr[-3000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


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


def test_the_example_method_is_short_and_runs_in_bench(tmp_path):
    example = ROOT / "examples" / "vrex.py"
    assert len(example.read_text().splitlines()) < 40
    (tmp_path / "signs.py").write_text(BENCHMARK_WITH_GROUPS)
    command = [sys.executable, "-m", "unconfound", "bench", "signs", "--methods", "vrex", "--json"]
    command += ["--plugin", example, "--plugin", "signs.py", "--seeds", "1", "--jobs", "1"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    (row,) = json.loads(done.stdout)
    assert row["method"] == "vrex" and row["accuracy"] > 0.9
