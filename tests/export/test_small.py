"""`export --small`, with tiny backbones as teacher and student."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import tiny_backbones
import torch
import toy

from unconfound import Classifier, ExportedModel, Regressor, UnconfoundError, commands
from unconfound.commands.models import open_model
from unconfound.data.sources import ArrayImages
from unconfound.export import small as trial
from unconfound.pipeline.distillation import untying_weights
from unconfound.pipeline.distillation.student import Student
from unconfound.training import loop

LABELS = np.arange(72) % 2


def red_or_blue(places, seed=0):
    pixels = toy.objects_on_backgrounds(0 * LABELS, places, seed=seed)
    tints = np.array([(1, 0.4, 0.2), (0.2, 0.6, 1)])[LABELS][:, None, None]
    return np.where(pixels > 170, pixels * tints, pixels).astype(np.uint8)


PIXELS = red_or_blue(np.arange(72) // 2 % 2)
QUICK = {"epochs": 40, "checks": 1, "baseline": False, "precision": "float32"}
STUDENT = {"side": 42, "steps": 30, "lr": 2e-3}

pytestmark = pytest.mark.filterwarnings("ignore::unconfound.UnconfoundWarning")


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    return str(tiny_backbones.write_dinov2(tmp_path_factory.mktemp("backbone")))


@pytest.fixture(scope="module")
def teacher(backbone, tmp_path_factory):
    out = tmp_path_factory.mktemp("teacher") / "model"
    Classifier("erm", backbone=backbone, settings=QUICK | {"views": True}).fit(
        PIXELS, LABELS, out=out
    )
    return out


def export(teacher, out, student, images=PIXELS, settings=STUDENT, **options):
    return commands.export(
        teacher, out, small=True, images=images, student=student, settings=settings, **options
    )


def test_it_resumes_agrees_and_flags_the_unfamiliar(teacher, backbone, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    step, taken = loop.Run.step, []

    def killed_once(run):
        taken.append(run.state.step)
        if len(taken) == 3:
            raise KeyboardInterrupt
        step(run)

    monkeypatch.setattr(loop.Run, "step", killed_once)
    with pytest.raises(KeyboardInterrupt):
        export(teacher, tmp_path / "small.onnx", backbone)
    exported = export(teacher, tmp_path / "small.onnx", backbone, resume=True)
    assert taken[:5] == [0, 1, 2, 2, 3]
    assert [path.name for path in tmp_path.iterdir()] == ["small.onnx"]
    assert "style" not in exported.small.changes and "background" in exported.small.changes
    assert "held-back" in exported.text()

    small, new = ExportedModel(exported.path), red_or_blue(LABELS, seed=1)
    assert np.mean(np.array(small.predict(new)) == LABELS.astype(str)) > 0.9
    noise = np.random.default_rng(0).integers(256, size=(1, 84, 84, 3), dtype=np.uint8)
    flags = commands.predict(exported.path, [*new[:20], *noise], details=True).answers["unfamiliar"]
    assert flags[-1] and np.mean(flags[:-1]) < 0.3


@pytest.mark.parametrize("estimator", [Regressor, Classifier])
def test_it_serves_a_number_and_several_labels(estimator, backbone, tmp_path):
    y = LABELS * 2.5 if estimator is Regressor else np.column_stack([LABELS, 1 - LABELS])
    y = y + np.arange(72) % 7 / 3 if estimator is Regressor else y
    model = estimator("erm", backbone=backbone, settings=QUICK).fit(
        PIXELS, y, out=tmp_path / "model"
    )
    small = ExportedModel(export(tmp_path / "model", tmp_path / "small.onnx", backbone).path)
    if estimator is Regressor:
        assert np.abs(small.predict(PIXELS) - model.predict(PIXELS)).mean() < 0.5
    else:
        assert np.mean((small.predict_proba(PIXELS) > 0.5) == y) > 0.9


def test_images_against_the_tie_weigh_more_if_the_teacher_was_adjusted(teacher):
    places = np.where(np.arange(72) < 8, 1 - LABELS, LABELS)
    given = ArrayImages(red_or_blue(places)), torch.eye(2)[LABELS], np.arange(72)
    plain = open_model(teacher, "cpu", None)
    assert untying_weights(plain, *given) is None
    adjusted = replace(plain, record=replace(plain.record, adjusted_for=["background"]))
    weights = untying_weights(adjusted, *given)
    assert weights[:8].mean() > 3 * weights[8:].mean()


def test_nothing_is_written_if_the_student_disagrees(teacher, backbone, tmp_path, monkeypatch):
    monkeypatch.setattr(Student, "start_head", lambda student, _: student.head.weight.data.zero_())
    untrained = STUDENT | {"steps": 1, "lr": 1e-30}
    with pytest.raises(UnconfoundError, match=r"nothing was written. Give more --images"):
        export(teacher, tmp_path / "small.onnx", backbone, settings=untrained)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("images", "cause"),
    [(None, "at least 60"), (PIXELS[:30], "at least 60"), (PIXELS[[0] * 70], "the same answer")],
)
def test_too_few_or_uniform_images_are_refused(teacher, backbone, tmp_path, images, cause):
    with pytest.raises(UnconfoundError, match=cause):
        export(teacher, tmp_path / "small.onnx", backbone, images)


def test_a_student_that_has_learnt_the_shortcut_is_refused(teacher, monkeypatch):
    places = np.where(np.arange(72) < 4, 1 - LABELS, LABELS)
    by_place = SimpleNamespace(probabilities=lambda images: np.eye(2)[places])
    monkeypatch.setattr(trial, "quantised", lambda *_: (b"", by_place))
    monkeypatch.setattr(trial, "seconds_for_one", lambda *_: 0.0)
    images = ArrayImages(red_or_blue(places))
    given = open_model(teacher, "cpu", None), None, images, images, images, ()
    assert trial.export_small(*given, None)[1].agreement == pytest.approx(68 / 72)
    with pytest.raises(UnconfoundError, match=r"on 5\d% .* shortcut weighted away"):
        trial.export_small(*given, np.where(places == LABELS, 1, 16))
