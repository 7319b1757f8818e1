import csv
import io
import json
import os
import signal
import subprocess
import sys

import pytest
import toy

from unconfound.cli import run
from unconfound.data.cells import from_spreadsheet_safe
from unconfound.model.storage import load_model

NAMES = ["007", "=1+1", "[red]chat é"]
QUICK = ["--epochs", "6", "--set", "batch_size=16", "--set", "gallery=6"]


@pytest.fixture
def cli(capsys):
    def call(*arguments):
        status = run([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return call


def write(folder, count=60):
    images, labels = toy.bars(count, seed=0 if count == 60 else count)
    return toy.write_folder(folder, images, [NAMES[label] for label in labels])


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="module")
def model(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fit") / "model"
    assert run(["fit", str(data), "--out", str(folder), "--method", "erm", *QUICK[2:]]) == 0
    return folder


def test_fit_leaves_three_files_and_nothing_else(model):
    found = {path.name for path in model.parent.rglob("*")}
    assert found == {"model", "model.json", "model.safetensors", "report.html"}


def test_predict_prints_csv_that_is_safe_and_can_be_read_back(cli, model, data):
    status, out, _ = cli("predict", model, data, "--probabilities")
    header, *rows = csv.reader(io.StringIO(out))
    assert (status, header[:4], len(rows)) == (0, ["path", "label", "confidence", "p(007)"], 60)
    assert {row[1] for row in rows} == {"007", "'=1+1", "[red]chat é"}
    assert all(f"/{from_spreadsheet_safe(row[1])}/" in row[0] for row in rows)


def test_predict_names_bad_files_and_finishes_the_rest(cli, model, data, tmp_path):
    (tmp_path / "broken.png").write_bytes(b"not an image")
    paths = [tmp_path / "broken.png", data / "007", tmp_path / "gone.jpg"]
    status, out, err = cli("predict", model, *paths, "--out", tmp_path / "out.csv")
    assert (status, out) == (2, "")
    assert "broken.png" in err and "gone.jpg" in err
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 21
    assert cli("predict", model, paths[0])[:2] == (2, "path,label,confidence\n")


def test_predict_does_not_write_over_someone_elses_file(cli, model, data, tmp_path):
    (tmp_path / "labels.csv").write_text("path,label\n")
    status, _, err = cli("predict", model, data, "--out", tmp_path / "labels.csv")
    assert status == 2 and "--overwrite" in err
    assert (tmp_path / "labels.csv").read_text() == "path,label\n"


def test_predict_writes_through_a_link(cli, model, data, tmp_path):
    (tmp_path / "latest.csv").symlink_to(tmp_path / "today.csv")
    assert cli("predict", model, data, "--out", tmp_path / "latest.csv")[0] == 0
    assert (tmp_path / "today.csv").read_text().startswith("path,label,confidence")


def test_json_outputs_have_the_promised_keys(cli, model, data):
    scores = json.loads(cli("evaluate", model, data, "--json")[1])
    assert (scores["accuracy"], scores["balanced_accuracy"]) == (1, 1)
    assert scores["worst_group_accuracy"] is None
    assert {"name", "score", "flagged"} <= json.loads(cli("audit", data, "--json")[1])["cues"][
        0
    ].keys()
    names = {method["name"] for method in json.loads(cli("methods", "--json")[1])}
    assert {"auto", "erm", "csg", "csg-ind", "csg-da", "frontdoor"} <= names
    assert "pi_weight" in cli("methods", "csg-ind")[1]


def test_all_bad_files_are_named_before_training_and_can_be_skipped(cli, tmp_path):
    train, val = write(tmp_path / "a", 12), write(tmp_path / "b", 6)
    (train / "007" / "first.png").write_bytes(b"")
    (val / "007" / "second.jpg").write_bytes(b"\xff\xd8\xff")
    command = ["fit", train, "--val", val, "--out", tmp_path / "model", "--method", "erm", *QUICK]
    status, _, err = cli(*command)
    assert status == 2 and all(word in err for word in ("first.png", "second.jpg", "--skip-bad"))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b"]
    assert cli(*command, "--skip-bad")[0] == 0
    counts = load_model(tmp_path / "model").record.to_json()["data"]
    assert (counts["training"], counts["validation"]) == (12, 6)


def test_the_test_split_is_never_trained_or_validated_on(cli, tmp_path):
    for split, count in (("train", 12), ("val", 6), ("test", 9)):
        write(tmp_path / "data" / split, count)
    cli("fit", tmp_path / "data", "--out", tmp_path / "model", "--method", "erm", *QUICK)
    counts = load_model(tmp_path / "model").record.to_json()["data"]
    assert (counts["training"], counts["validation"]) == (12, 6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit {data} --out {model}", "--overwrite"),
        ("fit {data} --out {model}/model.json/inside", "Cannot write"),
        ("fit {data} --out {new} --set lr", "KEY=VALUE"),
        ("fit {data} --out {new} --set speed=3", "no setting 'speed'"),
        ("fit {data} --out {new} --epochs many", "epochs"),
        ("fit {data} --out {new} --method csg-da", "--target"),
        ("fit {data} --out {new} --ignore file", "not removed"),
        ("fit {data} --out {new} --method erm --set hidden=1e15", "Out of memory"),
        ("fit {data}/007 --out {new}", "class"),
        ("fit {new} --out {new}", "does not exist"),
        ("fit {data}", "--out"),
        ("predict {data} {data}", "not a whole model"),
        ("predict {model}", "at least one"),
        ("train", "train"),
    ],
)
def test_bad_input_exits_with_two_and_a_sentence(cli, data, model, tmp_path, arguments, message):
    words = (
        word.format(data=data, model=model, new=tmp_path / "new") for word in arguments.split()
    )
    status, out, err = cli(*words)
    assert (status, out) == (2, "")
    assert message in err and "Traceback" not in err
    assert not list(tmp_path.iterdir())


def test_help_does_not_import_torch():
    script = "import sys; from unconfound.cli import run; run(['--help']); run(['fit', '--help'])"
    script += "; sys.exit('torch' in sys.modules or 'numpy' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0 and "--backbone" in done.stdout


KILLED_IN_THE_SECOND_RUN = """
import os, signal, sys
from unconfound.cli import run
from unconfound.training import loop

loop.SECONDS_BETWEEN_CHECKPOINTS = 0
step, steps = loop.Run.step, iter(range(1000))
loop.Run.step = lambda me: step(me) if next(steps) < 30 else os.kill(os.getpid(), signal.SIGKILL)
run(sys.argv[1:])
"""


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_auto_resumes_after_a_kill_to_the_same_model(cli, data, tmp_path):
    def command(out, *more):
        return ["fit", str(data), "--out", str(tmp_path / out), "--ignore", "colour", *QUICK, *more]

    killed = subprocess.run([sys.executable, "-c", KILLED_IN_THE_SECOND_RUN, *command("resumed")])
    assert killed.returncode == -signal.SIGKILL
    assert len(list(tmp_path.glob(".*/*.safetensors"))) == 2 and not (tmp_path / "resumed").exists()

    status, _, err = cli(*command("resumed", "--resume", "--seed", "1"))
    assert status == 2 and "differ: seed" in err
    assert "--resume to go on" in cli(*command("resumed"))[2]
    other_data = command("resumed", "--resume", "--val", write(tmp_path / "val", 9))
    assert "differ: data" in cli(*other_data)[2]

    assert cli(*command("resumed", "--resume"))[0] == cli(*command("unbroken"))[0] == 0
    for name in ("model.safetensors", "model.json"):
        assert (tmp_path / "resumed" / name).read_bytes() == (
            tmp_path / "unbroken" / name
        ).read_bytes()
    status, _, err = cli(*command("resumed", "--resume"))
    assert status == 0 and "already finished" in err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["resumed", "unbroken", "val"]


def test_ctrl_c_says_how_to_go_on(cli, data, tmp_path, monkeypatch):
    def interrupt(run):
        raise KeyboardInterrupt

    monkeypatch.setattr("unconfound.training.loop.Run.step", interrupt)
    status, _, err = cli("fit", data, "--out", tmp_path / "model", "--method", "erm")
    assert status == 130 and "--resume" in err
