"""What a fit holds out, and what it says of splits that it is given."""

import numpy as np
import pytest
from PIL import Image
from toy import fit

from unconfound import Classifier
from unconfound.cli import run
from unconfound.data.hints import NO_HINTS, Hints
from unconfound.errors import UnconfoundError
from unconfound.model.summary import summarise
from unconfound.pipeline.configure import make_config
from unconfound.pipeline.inputs import read_data

pytestmark = pytest.mark.filterwarnings("error::unconfound.console.UnconfoundWarning")

RNG = np.random.default_rng(0)
IMAGES = RNG.integers(10, 245, (48, 16, 16, 3), dtype=np.uint8)
PATIENTS = np.arange(48) // 4


def read(X, y=None, hints=NO_HINTS, **others):
    return read_data(X, y, make_config(**hints.arguments()), **others)


def divided(data, owners):
    return set(owners[data.fold.train]) & set(owners[data.fold.val])


def listed(folder, images=IMAGES, **columns):
    columns = {"path": [f"{row}.png" for row in range(48)], "label": PATIENTS % 2} | columns
    for name, image in zip(columns["path"], images, strict=True):
        Image.fromarray(image).save(folder / name)
    rows = [columns, *zip(*columns.values(), strict=True)]
    (folder / "a.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
    return folder / "a.csv"


def test_copies_are_held_out_together():
    near_copies = IMAGES[PATIENTS] + RNG.integers(0, 3, IMAGES.shape, dtype=np.uint8)
    for X in (near_copies, RNG.normal(size=(12, 5))[PATIENTS]):
        data = read(X, PATIENTS % 2)
        assert len(data.fold.val) == 8 and not divided(data, PATIENTS)
        assert data.clusters.tolist() == PATIENTS.tolist()


def test_subjects_are_held_out_whole(tmp_path):
    for data in (
        read(listed(tmp_path, patient_id=PATIENTS)),
        read(listed(tmp_path, cow=PATIENTS), hints=Hints(subject_column="cow")),
        read(IMAGES, PATIENTS % 2, subjects=PATIENTS),
    ):
        assert len(data.fold.val) == 8 and not divided(data, PATIENTS)


def test_groups_that_look_like_subjects_are_held_out_whole():
    assert not divided(read(IMAGES, PATIENTS % 2, groups=PATIENTS), PATIENTS)
    assert divided(read(IMAGES, PATIENTS % 2, groups=PATIENTS % 4), PATIENTS)


def test_a_class_of_copies_is_not_validated_on_itself():
    assert len(read(IMAGES[PATIENTS % 2], PATIENTS % 2).fold.val) == 0


def test_a_given_split_loses_the_rows_that_leak(tmp_path):
    splits = ["train"] * 38 + ["val"] * 10
    assert len(read(listed(tmp_path, split=splits)).fold.val) == 10
    data = read(listed(tmp_path, split=splits, patient=PATIENTS))
    assert set(data.examples.subjects[data.fold.val]) == {"10", "11"}
    data = read(listed(tmp_path, IMAGES[[*range(47), 5]], split=splits))
    assert (len(data.fold.train), len(data.fold.val)) == (38, 9)


def test_labelled_target_images_never_validate():
    y = PATIENTS % 2
    val = IMAGES[32:], y[32:]
    assert (
        len(read(IMAGES[:32], y[:32], val=val, target_labels=(IMAGES[40:], y[40:])).fold.val) == 8
    )
    data = read(IMAGES[:32], y[:32], val=val, target_labels=val)
    assert len(data.examples) == 32 and len(data.fold.val) and not data.validation_was_given
    assert read(IMAGES, y, target_labels=(IMAGES[:24], y[:24])).fold.val.min() >= 24


def test_the_summary_names_rare_classes_that_its_figure_hides():
    X, y = RNG.normal(size=(204, 4)), ["a"] * 200 + ["b"] * 3 + ["c"]
    lines = summarise(fit(X, y, epochs=5).model.record)
    assert lines[-3:-1] == [
        "That says nothing of 'c': none was held out.",
        "It got every validation image of 'b' wrong.",
    ]


def test_a_damaged_test_image_does_not_stop_a_fit(tmp_path):
    file = listed(tmp_path, split=["train"] * 47 + ["test"])
    (tmp_path / "47.png").write_text("damaged")
    assert len(read(file).examples) == 47


def test_whole_numbers_that_hardly_repeat_are_not_classes(tmp_path):
    with pytest.raises(UnconfoundError, match="measurements, not classes: 48 different numbers"):
        read(listed(tmp_path, label=100 + 3 * np.arange(48)))


def test_the_flags_reach_audit_and_the_classifier(tmp_path, capsys):
    file = listed(tmp_path, kind=np.array(["x", "y"])[PATIENTS // 6], cow=PATIENTS)
    assert run(["audit", str(file), "--label-column", "kind", "--subject-column", "cow"]) == 0
    out, err = capsys.readouterr()
    assert "2 classes: x (24), y (24)\n  12 subjects" in err
    assert out.rstrip().endswith("--label-column=kind --subject-column=cow")
    settings = {"baseline": False, "gallery": 0}
    classifier = Classifier("erm", epochs=1, settings=settings, label_column="kind").fit(file)
    assert classifier.classes_.tolist() == ["x", "y"]
    assert classifier.score(file) == np.mean(classifier.predict(file) == np.repeat(["x", "y"], 24))
