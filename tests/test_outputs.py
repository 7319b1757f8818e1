"""The one rule for --out, on every command that has the flag."""

import os
import shutil
import stat

import pytest
import toy

from unconfound import UnconfoundError, UnconfoundWarning, commands, demo
from unconfound.benchmarks import performance
from unconfound.cli import app, run
from unconfound.outputs import LEDGER, OutputFile, OutputFolder

QUICK = "--method erm --epochs 1 --backbone mlp --set widths=4 --set baseline=false"
# Add a line for each new command that has --out. {out} is a folder.
LINES = [
    "demo --out {out}",
    "audit {data} --out {out}",
    f"fit {{data}} --out {{out}} {QUICK}",
    f"validate {{data}} --folds 2 --out {{out}} {QUICK}",
    "predict {model} {new} --out {out}/labels.csv",
    "check {model} {new} --no-reliance --out {out}",
    "adapt {model} {new} --labels {new} --out {out}",
    "clean {model} --out {out}",
    "evaluate {model} {new} --no-reliance --out {out}",
    "explain {model} {one} --copies 1 --out {out}",
    "export {model} --out {out}/model.onnx",
    "bench identifiability --methods erm --seeds 1 --jobs 1 --set epochs=1 --out {out} "
    "--splits noise-0.5-correlation-0.3",
    "bench scale --out {out}",
]
WRITE_A_MODEL = ("fit", "adapt", "clean", "export")
# These go on beside the user's file, under another name.
STEPS_ASIDE = ("to-label.csv", "random-sample.csv", "runs/")


@pytest.fixture(scope="module")
def places(tmp_path_factory):
    root = tmp_path_factory.mktemp("outputs")
    data = toy.write_folder(root / "data", *toy.bars(count=18, side=8))
    new = toy.write_folder(root / "new", *toy.bars(count=12, side=8, seed=1))
    assert run(["fit", str(data), "--out", str(root / "model"), *QUICK.split()]) == 0
    return {"data": data, "new": new, "model": root / "model", "one": min(new.rglob("*.png"))}


@pytest.fixture
def small(monkeypatch):
    digits = demo.load_digits()
    digits.images, digits.target = digits.images[:60], digits.target[:60]
    monkeypatch.setattr(demo, "load_digits", lambda: digits)
    fit, quick = commands.fit, {"method": "erm", "epochs": 1, "backbone": "mlp"}
    monkeypatch.setattr(commands, "fit", lambda *given, **more: fit(*given, **more | quick))
    monkeypatch.setattr(demo, "METHODS", ("erm", "auto"))
    monkeypatch.setitem(performance.MEASUREMENTS, "scale", ("", lambda *_: iter([{"rows": 1}])))


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.stat().st_size)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_every_command_with_out_is_covered_and_has_overwrite():
    def flags(command):
        found = app[command].assemble_argument_collection(default_parameter=app.default_parameter)
        return {name for argument in found for name in argument.names}

    with_out = {name for name in app if not name.startswith("-") and "--out" in flags(name)}
    assert with_out == {line.split()[0] for line in LINES}
    assert all("--overwrite" in flags(name) for name in with_out)


@pytest.mark.parametrize("line", LINES, ids=lambda line: line.split(" --")[0].split(" {")[0])
def test_no_command_loses_a_users_file_or_edit(line, places, small, tmp_path, capsys):
    def command(out, *more):
        capsys.readouterr()
        return run([*(word.format(out=out, **places) for word in line.split()), *more])

    def assert_nothing_is_lost(out, name):
        before = contents(out)
        status, after = command(out), contents(out)
        if name.startswith(STEPS_ASIDE):
            assert status == 0 and before[name] in after.values()
        else:
            assert status == 2 and after == before, name
            (said,) = capsys.readouterr().err.splitlines()  # No work had started.
            assert "--overwrite" in said

    out = tmp_path / "out"
    assert command(out) == 0
    written = contents(out)
    # One image of each of the demo's sets stands for the rest.
    names = {n.split("/")[0] if n.count("/") == 2 and n.endswith(".png") else n: n for n in written}
    assert names
    for number, name in enumerate(names.values()):
        mine = tmp_path / f"mine-{number}"
        (mine / name).parent.mkdir(parents=True)
        (mine / name).write_text("mine")
        assert_nothing_is_lost(mine, name)
        edited = shutil.copytree(out, tmp_path / f"edited-{number}")
        (edited / name).write_bytes(written[name] + b"my notes")
        assert_nothing_is_lost(edited, name)

    moved = out.rename(tmp_path / "moved")
    (moved / "notes.txt").write_text("mine")
    for name in written:
        (moved / name).chmod(0o600)
    if line.startswith(WRITE_A_MODEL):
        assert command(moved) == 2
    else:
        assert command(moved) == 0
    replaced = next(n for n in sorted(written) if not n.startswith(STEPS_ASIDE) and LEDGER not in n)
    (moved / replaced).write_text("mine")
    assert command(moved, "--overwrite") == 0
    after = contents(moved)
    assert after.keys() == {*written, "notes.txt"}
    assert after["notes.txt"] == b"mine" != after[replaced]
    if os.name == "posix":
        assert {stat.S_IMODE((moved / name).stat().st_mode) for name in written} == {0o600}


def test_an_edit_made_while_the_command_runs_is_kept(tmp_path):
    OutputFile.checked(tmp_path / "labels.csv", overwrite=False).write("first")
    file = OutputFile.checked(tmp_path / "labels.csv", overwrite=False)
    file.path.write_text("corrected")
    with pytest.warns(UnconfoundWarning, match=r"labels\.csv\.1\.bak"):
        file.write("second")
    assert file.path.read_text() == "second"
    assert (tmp_path / "labels.csv.1.bak").read_text() == "corrected"


def test_only_unedited_earlier_outputs_are_deleted(tmp_path):
    folder = OutputFolder.checked(tmp_path, [], overwrite=True)
    folder.write(dict.fromkeys(("old.png", "edited.png", "new.png", "page.html"), "ours"))
    (tmp_path / "edited.png").write_text("mine")
    (tmp_path / "copy.png").write_text("ours")
    folder.delete_unedited("*.png", keep=["new.png"])
    assert set(contents(tmp_path)) == {"edited.png", "new.png", "copy.png", "page.html", LEDGER}


@pytest.mark.skipif(os.name != "posix", reason="needs links and /dev/null")
def test_a_link_is_written_through_and_a_device_gets_no_ledger(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link.csv").symlink_to(tmp_path / "real" / "labels.csv")
    for text in ("first", "second"):
        OutputFile.checked(tmp_path / "link.csv", overwrite=False).write(text)
    assert (tmp_path / "link.csv").is_symlink()
    assert (tmp_path / "real" / "labels.csv").read_text() == "second"
    assert OutputFile.checked(os.devnull, overwrite=False).folder is None


def test_the_wrong_kind_of_place_is_refused_even_with_overwrite(tmp_path):
    (tmp_path / "file").write_text("mine")
    (tmp_path / "report.html").mkdir()
    with pytest.raises(UnconfoundError, match="is not a folder"):
        OutputFolder.checked(tmp_path / "file", [], overwrite=True)
    with pytest.raises(UnconfoundError, match="is a folder"):
        OutputFolder.checked(tmp_path, ["report.html"], overwrite=True)
    with pytest.raises(UnconfoundError, match="Name a file"):
        OutputFile.checked(tmp_path, overwrite=True)


@pytest.mark.parametrize("flags", [[], ["--overwrite"], ["--resume"]])
def test_a_fit_deletes_no_checkpoints_but_its_own(flags, places, tmp_path):
    def fit(out):
        return run(["fit", str(places["data"]), "--out", str(out), *QUICK.split(), *flags])

    theirs = [tmp_path / "a/.checkpoints/best.safetensors"]
    theirs.append(tmp_path / ".b.checkpoints/best.safetensors")
    for path in theirs:
        path.parent.mkdir(parents=True)
        path.write_text("mine")
    assert (fit(tmp_path / "a"), fit(tmp_path / "b")) == (0, 2)
    assert [path.read_text() for path in theirs] == ["mine", "mine"]
