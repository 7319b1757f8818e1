import numpy as np
import pytest
import toy

from unconfound import Classifier, UnconfoundError, commands
from unconfound.inspection.evaluation.comparison import Difference


def test_the_paired_interval_by_hand():
    difference = Difference(only_model=12, only_other=2, both=70, count=98)
    assert (difference.accuracy, difference.other_accuracy) == (82 / 98, 72 / 98)
    reach = 1.96 * (15 - 10**2 / 100) ** 0.5 / 100
    assert difference.interval == pytest.approx((0.1 - reach, 0.1 + reach), abs=1e-5)
    assert difference.is_clear and not Difference(3, 0, 20, 25).is_clear


def test_the_paired_interval_holds_the_truth_95_times_in_100():
    cells = np.random.default_rng(0).multinomial(60, [0.15, 0.05, 0.7, 0.1], 2000)
    intervals = np.array([Difference(*row[:3], 60).interval for row in cells])
    assert 0.935 < ((intervals[:, 0] < 0.1) & (intervals[:, 1] > 0.1)).mean() < 0.975


def test_against_compares_by_class_and_group_and_lists_disagreements(tmp_path):
    labels = np.arange(40) % 2
    images = np.broadcast_to(200 * labels[:, None, None, None], (40, 8, 8, 3)).astype(np.uint8)
    toy.write_folder(tmp_path / "site", images, labels)
    toy.write_folder(tmp_path / "other site", images[:2], labels[:2])

    def by_brightness(batch):
        return np.eye(2)[[int(image.getpixel((0, 0))[0] > 100) for image in batch]]

    def always_first(batch):
        return np.eye(2)[[0] * len(batch)]

    seen = []
    result = commands.evaluate(
        by_brightness, tmp_path, against=always_first, classes="0,1", when_scored=seen.append
    )
    found = result.to_json()["against"]
    assert (found["accuracy"], found["other_accuracy"], found["difference"]) == (1, 0.5, 0.5)
    assert [row["difference"] for row in found["per_class"]] == [0, 1]
    assert [(row["group"], row["count"]) for row in found["per_group"]] == [
        ("other site", 2),
        ("site", 40),
    ]
    assert [row["difference"] for row in found["per_cell"]] == [0, 0, 1, 1]
    assert len(found["disagreements"]) == 21
    assert {(row["answer"], row["other_answer"]) for row in found["disagreements"]} == {("1", "0")}
    assert "more accurate than the other" in result.text()
    assert seen[0].against and not seen[0].reliance
    assert result.reliance["brightness"] > 0.2 > result.reliance["sharpness"]


def test_errors_name_the_model_or_the_flag_that_is_at_fault(tmp_path):
    images, labels = toy.bars(18, side=8)
    for name, rows in (("three", labels < 3), ("two", labels < 2)):
        classifier = Classifier("erm", backbone="mlp", epochs=1, settings=toy.TINY)
        classifier.fit(images[rows], labels[rows], out=tmp_path / name)
    new = toy.bars(9, side=8, seed=1)
    with pytest.raises(UnconfoundError, match=r"--against .*two: "):
        commands.evaluate(tmp_path / "three", new, against=tmp_path / "two")
    file = commands.export(tmp_path / "three", tmp_path / "three.onnx").path
    with pytest.raises(UnconfoundError, match="Leave out --classes"):
        commands.evaluate(file, new, classes=["c", "b", "a"])
