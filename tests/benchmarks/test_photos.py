"""PACS, VLCS, ImageCLEF-DA and Waterbirds, on small trees in their real layouts."""

import csv
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import tiny_backbones
from made_up_data import PACS_STYLES, write_classes, write_domains, write_image
from PIL import Image

from unconfound.benchmarks import bench
from unconfound.benchmarks.benchmark import benchmark_class
from unconfound.benchmarks.tasks import domains, pacs_confounded, photos
from unconfound.benchmarks.tasks.imageclef import CLASSES, read_entries
from unconfound.console import UnconfoundWarning
from unconfound.errors import UnconfoundError

HEADER = "img_id,img_filename,y,split,place,place_filename\n"


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    return str(tiny_backbones.write_resnet(tmp_path_factory.mktemp("net")))


@pytest.fixture
def run(tmp_path, backbone):
    settings = {"backbone": backbone, "epochs": 1, "image_size": 32}
    usual = {"data": tmp_path, "methods": ["erm"], "seeds": 1, "jobs": 1, "settings": settings}
    return lambda name, **given: bench(name, out=tmp_path / "out", **usual | given)


def make(name, data):
    kind = benchmark_class(name)
    return kind(data, next(iter(kind.profiles.values())))


def cells(examples):
    return Counter(zip(examples.labels, examples.groups, strict=True))


def means(result):
    table = result.tables[0]
    return dict(zip(table.columns, (cell.mean for cell in table.rows[0][1]), strict=True))


def test_pacs_leaves_one_domain_out(run, tmp_path):
    write_domains(tmp_path / "PACS")
    task = make("pacs", tmp_path)
    assert set(task.training("photo").groups) == {"art_painting", "cartoon", "sketch"}
    assert {path.parts[-3] for path in task.test("photo").inputs.paths} == {"photo"}
    found = means(run("pacs"))
    assert list(found) == [*PACS_STYLES, "mean"]
    assert found["mean"] == pytest.approx(np.mean([found[style] for style in PACS_STYLES]))
    assert list(means(run("pacs", splits=["photo"], profile="paper"))) == ["photo"]


def test_pacs_dev_is_a_fixed_subset_with_uneven_classes(tmp_path, monkeypatch):
    monkeypatch.setattr(domains, "_DEV_CLASS_SIZES", (1, 3))
    write_domains(tmp_path / "pacs", per_class=4)
    first, second = (make("pacs-dev", tmp_path).test("photo") for _ in range(2))
    assert sorted(Counter(first.labels).values()) == [1, 3]
    assert list(first.inputs.paths) == list(second.inputs.paths)


def test_one_source_is_averaged_by_source(run, tmp_path):
    write_domains(tmp_path / "pacs")
    task = make("pacs-one-source", tmp_path)
    assert {path.parts[-3] for path in task.test("photo>sketch").inputs.paths} == {"sketch"}
    splits = [split for group in task.trials(None).values() for split in group]
    expected = {f"from {style}": 3 * n + 1 for n, style in enumerate(PACS_STYLES)} | {"mean": 5.5}
    assert task.columns({split: n for n, split in enumerate(splits)}) == expected
    assert list(means(run("pacs-one-source", splits=["photo>sketch"]))) == ["photo>sketch"]


def test_unreadable_images_are_left_out_with_a_warning(run, tmp_path):
    write_domains(tmp_path / "pacs")
    (tmp_path / "pacs/photo/dog/cut.jpg").write_bytes(b"\xff\xd8\xff")
    with pytest.warns(UnconfoundWarning, match=r"(?s)1 of 9 images cannot be read.*cut\.jpg"):
        assert not run("pacs", splits=["photo"]).failures


def test_confounded_pacs_and_its_development_task_share_no_image(run, tmp_path, monkeypatch):
    monkeypatch.setattr(pacs_confounded, "_IN_OWN_STYLE", 5)
    monkeypatch.setattr(pacs_confounded, "_TESTED", 2)
    write_domains(tmp_path / "pacs", per_class=14)
    real, other = make("pacs-confounded", tmp_path), make("pacs-confounded-dev", tmp_path)
    parts = [part for task in (real, other) for part in (task.training(""), task.test(""))]
    usual = [{cell for cell, count in cells(part).items() if count == 5} for part in parts[::2]]
    assert usual[0] == {("dog", "art_painting"), ("horse", "cartoon")}
    assert len(usual[1]) == 2 and not usual[0] & usual[1]
    paths = [path for part in parts for path in part.inputs.paths]
    assert len(paths) == len(set(paths)) == 4 * 16
    (score,) = run("pacs-confounded").to_json()
    assert score["worst_group_accuracy"] <= score["accuracy"]


def test_confounded_pacs_is_built_as_the_lists_are(real_data, tmp_path):
    for style in PACS_STYLES:
        (tmp_path / style).symlink_to(real_data / "pacs" / style)
    listed, built = make("pacs-confounded", real_data), make("pacs-confounded", tmp_path)
    assert cells(listed.training("")) == cells(built.training(""))
    assert cells(listed.test("")) == cells(built.test(""))
    with (real_data / "pacs-confounded-test.csv").open() as file:
        names = [Path(row["path"]).parts[-3:] for row in csv.DictReader(file)]
    assert sorted(path.parts[-3:] for path in listed.test("").inputs.paths) == sorted(names)


def test_vlcs_in_both_layouts(run, tmp_path):
    write_domains(tmp_path / "VLCS", ["Caltech101", "LabelMe", "SUN09", "VOC2007"])
    assert list(means(run("vlcs", splits=["SUN09"]))) == ["SUN09"]
    for domain in ("CALTECH", "LABELME", "PASCAL", "SUN"):
        write_domains(tmp_path / "dassl" / domain, ["train", "crossval", "test"], per_class=1)
    test = make("vlcs", tmp_path / "dassl").test("VOC2007")
    assert Counter(test.labels) == {"dog": 3, "horse": 3}
    assert {path.parts[-4] for path in test.inputs.paths} == {"PASCAL"}


def test_imageclef_in_class_folders(run, tmp_path):
    write_domains(tmp_path / "image_CLEF", "bcip", ["2", "10"])
    assert list(means(run("imageclef"))) == ["c>i", "c>p", "i>c", "i>p", "p>c", "p>i", "mean"]


@pytest.mark.parametrize(
    ("name", "line"), [("{}_list.txt", "/data/clef/{}/{}"), ("list/{}List.txt", "{}/113.bird/{}")]
)
def test_imageclef_with_lists(tmp_path, name, line):
    (tmp_path / "list").mkdir()
    for domain in "cip":
        files = [write_image(tmp_path / domain / f"a {n}.JPEG", 0).name for n in (2, 11)]
        text = f"{line.format(domain, files[0])} 2\n\n{line.format(domain, files[1])} 11\n"
        (tmp_path / name.format(domain)).write_text(text)
    test = make("imageclef", tmp_path).test("c>p")
    assert test.labels.tolist() == ["bird", "people"]
    assert test.inputs.paths == [tmp_path / "p/a 2.JPEG", tmp_path / "p/a 11.JPEG"]
    (tmp_path / name.format("c")).write_text("c/a.jpg 12\n")
    with pytest.raises(UnconfoundError, match="Line 1"):
        make("imageclef", tmp_path).training("c")


@pytest.mark.parametrize("domain", "cp")
def test_the_real_imageclef_lists(real_data, domain):
    entries = read_entries(real_data / f"lists/imageclef-{domain}List.txt")
    assert not any("/" in name for name, _ in entries)
    assert Counter(label for _, label in entries) == dict.fromkeys(CLASSES, 50)


def test_waterbirds_weights_groups_as_in_training(run, tmp_path, monkeypatch):
    root = write_classes(tmp_path / "waterbirds", ["001.Albatross"], per_class=18)
    rows = [(0, 0, 0)] * 6 + [(0, 0, 1), (1, 0, 0), (1, 0, 1), (1, 0, 1)]
    rows += [(y, split, place) for split in (1, 2) for y in (0, 1) for place in (0, 1)]
    lines = [f"{n},001.Albatross/{n}.jpg,{y},{s},{p},x\n" for n, (y, s, p) in enumerate(rows)]
    (root / "metadata.csv").write_text(HEADER + "".join(lines))

    def by_background(fitted, test):
        assert len(fitted.examples) == 10  # The balanced validation split is not among them.
        return (test.labels == "waterbird") == (test.groups == "water")

    monkeypatch.setattr(photos, "right_answers", by_background)
    (score,) = run("waterbirds").to_json()
    assert (score["accuracy"], score["worst_group_accuracy"]) == (0.5, 0)
    assert score["average_accuracy"] == pytest.approx(0.8)
    (root / "metadata.csv").write_text("img_filename,y\na.jpg,0\n")
    with pytest.raises(UnconfoundError, match="lacks a column"):
        run("waterbirds")


def test_the_real_waterbirds_groups(real_data, tmp_path):
    rows = (real_data / "lists/waterbirds-splits.csv").read_text().partition("\n")[2]
    (tmp_path / "metadata.csv").write_text(f"img_id,img_filename,split,y,place\n{rows}")
    task = make("waterbirds", tmp_path)
    training = task.training("train+val")
    parts = [training.subset(np.flatnonzero(training.splits == s)) for s in ("train", "val")]
    counts = [[n for _, n in sorted(cells(part).items())] for part in (*parts, task.test("test"))]
    assert counts == [[3498, 184, 56, 1057], [467, 466, 133, 133], [2255, 2255, 642, 642]]


def test_pets_stand_before_their_own_scene_only_in_training(tmp_path):
    for number, kind in enumerate("abcd"):
        (tmp_path / "scenes" / "train" / kind).mkdir(parents=True)
        for name in "01":
            scene = Image.new("RGB", (8, 8), (0, 0, 60 * number))
            scene.save(tmp_path / "scenes" / "train" / kind / f"{name}.png")
    (tmp_path / "scenes" / "test").mkdir()
    for part, picture in (("images", ("RGB", (8, 8), "red")), ("trimaps", ("L", (8, 8), 1))):
        for breed in ("cat", "dog"):
            (tmp_path / "pets" / part / breed).mkdir(parents=True)
            for number in range(32):
                Image.new(*picture).save(tmp_path / "pets" / part / breed / f"{number}.png")
    task = make("pets-on-scenes", tmp_path)
    training, test = task.training("train"), task.test("test")
    assert cells(training) == {("cat", "b"): 19, ("cat", "d"): 1, ("dog", "d"): 19, ("dog", "b"): 1}
    assert set(cells(test).values()) == {12}
    is_pet = test.inputs.array([0], (256, 256))[0, 0] > 127
    assert (is_pet == task._parts["test"][1][0]).mean() > 0.99
