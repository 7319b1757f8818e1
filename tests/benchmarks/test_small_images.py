"""The benchmarks that are painted on MNIST and CIFAR-10."""

import pickle
import shutil
import tarfile
from collections import Counter

import numpy as np
import pytest
from made_up_data import write_cifar, write_domains, write_mnist

from unconfound.benchmarks import bench
from unconfound.benchmarks.benchmark import AUTO, ERM_CLEAN, benchmark_class, benchmark_names
from unconfound.benchmarks.datasets import small_images
from unconfound.benchmarks.datasets.small_images import read_cifar
from unconfound.benchmarks.runner.rows import choose_rows, config_for
from unconfound.benchmarks.tasks.shifted_mnist import shift
from unconfound.errors import UnconfoundError


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    write_mnist(folder / "mnist", per_class=30)
    write_cifar(folder / "cifar10-subset.npz")
    write_domains(folder / "pacs", ["art_painting", "cartoon"], "abc", per_class=20)
    write_domains(folder / "pacs", ["photo", "sketch"], "a", per_class=1)
    return folder


def make(name, data):
    kind = benchmark_class(name)
    return kind(data, next(iter(kind.profiles.values())))


def pixels(examples):
    traits = examples.inputs.traits(0)
    batch = examples.inputs.pixels(range(len(examples)), (traits.height, traits.width))
    return batch.permute(0, 2, 3, 1).numpy().astype(int)


def offsets(examples):
    return (pixels(examples)[:, 4, :, 0] > 0).argmax(1) - 12


@pytest.mark.parametrize("name", benchmark_names())
def test_every_profile_gives_valid_options_and_misspells_no_setting(name):
    kind = benchmark_class(name)
    rows = choose_rows(kind, None)
    assert {row for m in kind.metrics.values() for row in m.published} <= {r.name for r in rows}
    for profile in kind.profiles.values():
        used = {key for row in rows for key in config_for(row, profile, {}, False, "cpu").settings}
        groups = [profile.settings, profile.with_target, *profile.by_method.values()]
        assert {key for group in groups for key in group} <= used


def test_shifts_are_whole_pixels_and_do_not_wrap():
    rows = np.array([[[1, 2, 3]], [[1, 2, 3]]], dtype=np.uint8)
    assert shift(rows, np.array([0.8, -2.2])).tolist() == [[[0, 1, 2]], [[3, 0, 0]]]


def test_shifted_mnist_follows_the_paper(data):
    task = make("shifted-mnist", data)
    training = task.training("train")
    for label, mean in (("0", -5), ("1", 5)):
        moved = offsets(training)[training.labels == label]
        assert moved.mean() == pytest.approx(mean, abs=0.6) and 0.6 < moved.std() < 1.5
    assert not offsets(task.test("unshifted")).any() and offsets(task.test("shifted")).any()
    assert Counter(task.test("shifted").labels) == {"0": 4, "1": 4}


def test_the_development_task_never_sees_the_real_test(data):
    task = make("shifted-mnist-dev", data)
    training, test = (pixels(part) for part in (task.training("train"), task.test("unshifted")))
    assert offsets(task.training("train"))[task.training("train").labels == "0"].min() > 0
    assert (test[test > 0] % 2 == 1).all()
    inks = [{image[image > 0].tobytes() for image in part} for part in (training, test)]
    assert not inks[0] & inks[1]


def test_each_digit_has_two_colours_of_its_own(data):
    def pairs(examples):
        return set(zip(examples.labels, map(tuple, pixels(examples)[:, 0, 0]), strict=True))

    task = make("colored-mnist", data)
    trained = pairs(task.training("train"))
    colours = {colour for _, colour in trained}
    assert len(trained) == len(colours) == 20 and pixels(task.test("random")).shape[1:3] == (32, 32)
    assert pairs(task.test("confounded")) <= trained
    random = pairs(task.test("random"))
    assert {colour for _, colour in random} <= colours and len(random & trained) < len(random) / 3
    assert not colours & {c for _, c in pairs(make("colored-mnist-dev", data).training("train"))}


def test_the_authors_colours_overwrite_whole_channels(data):
    def codes(examples):
        def code(channel):
            return "d" if np.ptp(channel) else {128: "0", 255: "1"}[channel[0, 0]]

        return ["".join(map(code, image.transpose(2, 0, 1))) for image in pixels(examples)]

    kind = benchmark_class("colored-mnist")
    task = kind(data, kind.profiles["paper"])
    training = task.training("train")
    assert len(training) == 2 * 300 and (training.labels[::2] == training.labels[1::2]).all()
    assert set(np.array(codes(training))[training.labels == "3"]) == {"1dd", "d10"}
    assert {code.count("d") for code in codes(task.test("random"))} == {1, 2}


def test_each_class_has_two_faint_patterns(data):
    def patterns(marked, clean):
        added = pixels(marked) - pixels(clean)
        assert (abs(added) == 8).all()
        return set(zip(marked.labels, (pattern.tobytes() for pattern in added), strict=True))

    task, other = make("cifar-invisible", data), make("cifar-invisible-dev", data)
    assert list(task.trials(ERM_CLEAN)) == ["clean"]
    trained = patterns(task.training("train"), task.training("clean"))
    assert len({pattern for _, pattern in trained}) == len(trained) == 20
    assert patterns(task.test("confounded"), task.test("clean")) <= trained
    assert not patterns(other.test("confounded"), other.test("clean")) & trained


def test_planted_cues_follow_the_label_only_in_training(data):
    def share_in_own_corner(examples):
        corners = pixels(examples).any(3).reshape(-1, 28, 28)
        ends = (slice(0, 6), slice(22, 28))
        lit = [corners[:, ends[v % 2], ends[v // 2]].any((1, 2)) for v in range(4)]
        return (np.argmax(lit, axis=0) == examples.labels.astype(int)).mean()

    task = make("planted", data)
    assert (len(task.trials(AUTO)), len(task.trials(ERM_CLEAN))) == (28, 14)
    assert share_in_own_corner(task.training("mnist-border-100")) == 1
    assert 0.85 < share_in_own_corner(task.training("mnist-border-95")) < 1
    assert share_in_own_corner(task.training("mnist-border-random")) < 0.45
    assert share_in_own_corner(task.test("mnist-border-100")) < 0.6


def test_harmless_tasks_are_what_they_say(data):
    task = make("harmless", data)
    assert Counter(task.test("skewed-target").labels) == {"a": 20, "b": 2, "c": 20}
    assert Counter(task.test("absent-class").labels) == {"b": 2, "c": 20}
    assert len(set(task.training("colour-and-shape").labels)) == 12
    for inked in (task.training("colour-is-signal"), task.test("colour-is-signal")):
        strongest = pixels(inked).sum((1, 2)).argmax(1)
        assert len(set(zip(inked.labels, strongest, strict=True))) == 3


@pytest.mark.parametrize(
    ("name", "methods", "splits"),
    [
        ("shifted-mnist", ["csg-da"], ["unshifted", "shifted"]),
        ("colored-mnist", ["frontdoor"], ["confounded", "random"]),
        ("cifar-invisible", ["frontdoor", "erm-clean"], ["clean"]),
        ("harmless", ["erm"], ["cifar"]),
    ],
)
def test_end_to_end(data, tmp_path, name, methods, splits):
    given = {"methods": methods, "splits": splits, "settings": {"epochs": 1}}
    scores = bench(name, data=data, seeds=1, jobs=1, out=tmp_path, **given).to_json()
    assert [(s["method"], s["split"]) for s in scores] == [(m, s) for m in methods for s in splits]


def test_planted_reports_the_audit(tmp_path):
    data = write_cifar(tmp_path / "cifar10.npz", per_class=30)
    given = {"splits": ["cifar-border-100"], "settings": {"epochs": 1, "backbone": "mlp"}}
    result = bench("planted", data=data, seeds=1, jobs=1, out=tmp_path, **given)
    erm, auto, _ = result.to_json()
    assert auto["ranked_first"] and auto["silent_when_shuffled"] and "recipe" not in erm
    assert f"{auto['recipe']} (1)" in result.text()


def test_mnist_that_is_cut_short_is_refused(data, tmp_path):
    folder = shutil.copytree(data / "mnist", tmp_path / "cut")
    images = next(folder.glob("t10k-images*"))
    images.write_bytes(images.read_bytes()[:-784])
    with pytest.raises(UnconfoundError, match="as MNIST"):
        small_images.read_mnist(folder)


def test_mnist_is_downloaded_only_without_data(data, monkeypatch):
    def offline(download, folder):
        raise UnconfoundError(f"Cannot download {download.url}.")

    monkeypatch.setattr(small_images, "fetch", offline)
    assert len(small_images.read_mnist(data / "mnist")[0]) == 300
    with pytest.raises(UnconfoundError, match=r"Cannot download .*train-images.*with --data"):
        small_images.read_mnist(None)


@pytest.fixture
def batches(tmp_path):
    folder = tmp_path / "cifar-10-batches-py"
    folder.mkdir()
    row = np.repeat(np.array([[1, 2, 3]], dtype=np.uint8), 1024, axis=1)
    for label, name in enumerate([*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]):
        (folder / name).write_bytes(pickle.dumps({"data": row, "labels": [label]}, protocol=4))
    return folder


def test_cifar_is_read_from_its_folder_or_archive(batches, tmp_path):
    with tarfile.open(archive := tmp_path / "a.tar.gz", "w:gz") as tar:
        tar.add(batches, batches.name)
    for place in (tmp_path, batches, archive):
        training, test = read_cifar(place)
        assert training.labels.tolist() == [0, 1, 2, 3, 4] and test.labels.tolist() == [5]
        assert (test.images == [1, 2, 3]).all()


def test_a_cifar_pickle_cannot_run_code(batches, tmp_path):
    (batches / "data_batch_1").write_bytes(f"cos\nmkdir\n(V{tmp_path / 'made'}\ntR.".encode())
    with pytest.raises(UnconfoundError, match=r"asks to run os\.mkdir"):
        read_cifar(batches)
    assert not (tmp_path / "made").exists()
