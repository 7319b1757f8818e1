import numpy as np
import pytest
import toy

from unconfound import Classifier, ExportedModel, commands
from unconfound.data.examples import Examples
from unconfound.errors import UnconfoundError
from unconfound.pipeline.trainer import Trainer

QUICK = {"method": "erm", "epochs": 10, "settings": {"checks": 1, "lr": 0.03}}


def overlapping(count, seed):
    labels = np.arange(count) % 3 == 0
    x = np.random.default_rng(seed).normal(size=(count, 4)) + 0.7 * labels[:, None]
    return x.astype(np.float32), np.where(labels, "ill", "well")


def test_the_estimator_evaluate_and_the_export_all_apply_the_decision(tmp_path):
    aims = {"positive": "ill", "sensitivity": 0.9, "abstain": 0.25}
    Classifier(**QUICK, **aims).fit(*overlapping(300, 0), out=tmp_path / "model")
    model, (x, y) = Classifier.load(tmp_path / "model"), overlapping(3000, 1)
    assert model.record_["data"]["validation"] > 45 and "'ill'" in model.record_["thresholds"][0]
    answers, figures = model.predict(x), commands.evaluate(tmp_path / "model", (x, y)).to_json()
    answered = np.array([answer is not None for answer in answers])
    assert figures["sensitivity"] > 0.9 > np.mean(model.predict_proba(x)[y == "ill", 0] > 0.5)
    assert 0.1 < figures["answered"] == answered.mean() < 1
    assert figures["answered_accuracy"] == np.mean(answers[answered] == y[answered]) > 0.75
    assert model.score(x, y) == figures["accuracy"]
    commands.export(tmp_path / "model", tmp_path / "model.onnx")
    assert ExportedModel(tmp_path / "model.onnx").predict(x) == answers.tolist()
    with pytest.raises(UnconfoundError, match="nothing to score"):
        commands.evaluate(tmp_path / "model", overlapping(300, 0))


def test_one_of_several_labels_gets_its_threshold():
    def examples(count, seed):
        x, y = overlapping(count, seed)
        labels = np.stack([x[:, 0] > 0, y == "ill"], axis=1).astype(np.float32)
        return Examples(x, labels, task="labels", label_names=("other", "ill"))

    model = toy.fit(examples(300, 0), positive="ill", specificity=0.95, **QUICK).model
    new = examples(3000, 1)
    said = model.task.present(model.probabilities(new.inputs))[:, 1]
    assert 0 < said[new.labels[:, 1] == 0].mean() < 0.05


@pytest.mark.parametrize(
    ("aims", "cause"),
    [
        ({"positive": "sick"}, "not a class"),
        ({"sensitivity": 0.9}, "--positive"),
        ({"positive": "ill", "sensitivity": 90}, "between 0 and 1"),
        ({"positive": "ill", "sensitivity": 0.9}, "needs 22 held-out images of 'ill'.* 15"),
        ({"abstain": 0.01}, "needs 230"),
    ],
)
def test_aims_that_cannot_be_met_are_refused_before_any_training(aims, cause, monkeypatch):
    monkeypatch.setattr(Trainer, "train", lambda *_: pytest.fail("it trained before checking"))
    with pytest.raises(UnconfoundError, match=cause):
        Classifier(**aims).fit(*overlapping(90, 0))
