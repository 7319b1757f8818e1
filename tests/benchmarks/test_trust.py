from collections import Counter

import numpy as np
import toy
from made_up_data import write_domains

from unconfound.benchmarks.datasets.sampling import skewed, with_absent_classes
from unconfound.benchmarks.datasets.source_model import SourceModel
from unconfound.benchmarks.tasks.trust import Trust
from unconfound.data.examples import Examples
from unconfound.pipeline.configure import make_config


def blobs(count, shift=0.0, seed=0):
    X, y = toy.blobs(count, seed=seed)
    X[:, 1] += shift
    return Examples(X, y.astype(str))


def test_lopsided_targets():
    assert Counter(skewed(blobs(300)).labels) == {"0": 100, "1": 10, "2": 100}
    assert Counter(with_absent_classes(blobs(300)).labels) == {"1": 100}


def test_there_are_fifteen_tasks_and_a_pair_tests_on_its_second_style(tmp_path):
    write_domains(tmp_path / "pacs")
    task = Trust(tmp_path, Trust.profiles["default"])
    assert sum(map(len, task.trials(None).values())) == 15
    assert {path.parts[-3] for path in task.training("photo").inputs.paths} == {"photo"}
    assert {path.parts[-3] for path in task.test("photo>sketch").inputs.paths} == {"sketch"}


def test_one_source_model_serves_targets_without_being_changed_by_them():
    model = SourceModel(blobs(300), make_config(method="erm", epochs=4, settings=toy.TINY))
    like, shifted = blobs(300, seed=1), blobs(300, shift=4.5, seed=1)
    low, high = model.check(like).estimated_accuracy
    assert 0.8 < low < model.right(like).mean() <= high + 0.01
    assert model.check(like).unfamiliar < 0.05 and model.check(blobs(30, shift=50)).unfamiliar == 1

    before, chosen = model.right(shifted), shifted.subset(model.check(shifted, 24).to_label)
    assert model.right(shifted, target=shifted).mean() > before.mean()
    assert model.right(shifted, labels=chosen).mean() > before.mean()
    assert np.array_equal(model.right(shifted), before)
