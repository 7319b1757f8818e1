from collections import Counter

import toy
from made_up_data import write_domains

from unconfound.benchmarks.datasets.sampling import skewed, with_absent_classes
from unconfound.benchmarks.tasks.trust import Trust, score_target
from unconfound.commands.evidence import add_reference
from unconfound.data.examples import Examples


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


def test_a_model_is_scored_on_a_target_without_being_changed_by_it():
    source, shifted = blobs(300), blobs(300, shift=4.5, seed=1)
    fitted = toy.fit(source.inputs, source.labels, epochs=4)
    add_reference(fitted)
    scores = score_target(fitted.model, shifted)
    assert scores["accuracy"] < 0.8 and scores["unfamiliar_target"] > 0.05
    assert scores["gain_chosen"] > 0 and scores["labels_covered"] > 0.9
    assert scores["too_hopeful"] == max(0, scores["range"][0] - scores["accuracy"])
    assert fitted.model.site is None
