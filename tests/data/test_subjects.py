import numpy as np
import pytest
from made_up_data import read_as_lists

from unconfound.data.examples import Examples
from unconfound.data.hints import Hints
from unconfound.data.subjects import with_subjects


def listed(folder, heading, cells, names="abcd", **hints):
    rows = [f"{name}.png,{'xy'[at % 2]},{cells[at]}" for at, name in enumerate(names)]
    (folder / "a.csv").write_text("\n".join([f"path,label,{heading}", *rows]))
    return read_as_lists(folder / "a.csv", Hints(**hints)).subjects


@pytest.mark.parametrize("heading", ["Patient ID", "video", "Slide", "lesion", "StudyInstanceUID"])
def test_subjects_in_a_column(tmp_path, heading):
    assert listed(tmp_path, heading, ["1", "1.0", "2", "3"]) == ["1", "1", "2", "3"]
    assert listed(tmp_path, heading, "1123", subject_column="none") is None


@pytest.mark.parametrize(
    ("heading", "cells"),
    [("patient", "7777"), ("patient", "xyxy"), ("lesion", "0110"), ("lesion", "abca")],
)
def test_what_is_no_subject(tmp_path, heading, cells):
    assert listed(tmp_path, heading, cells) is None


def test_subjects_in_file_names(tmp_path):
    names = ["patient7_left", "x_patient7", "sub-02_T1", "staircase_3"]
    assert listed(tmp_path, "note", "aaaa", names) == ["patient7", "patient7", "sub-02", ""]


def test_many_subfolders_of_a_class_are_subjects(tmp_path):
    for number, name in enumerate("abcdefghij"):
        (folder := tmp_path / "xy"[number // 5] / f"{name}{name}").mkdir(parents=True)
        (folder / "1.png").touch()
        (folder / "2.png").touch()
    assert read_as_lists(tmp_path).subjects[:3] == ["aa", "aa", "bb"]


def test_rows_that_share_either_identifier_are_one_subject():
    examples = Examples(np.eye(5), np.array([*"xyxyx"]), subjects=np.array([*"abb", "c", ""]))
    subjects = with_subjects(examples, np.array(["1", "1", "2", "", ""])).subjects
    assert len(set(subjects[:3])) == 1 and subjects[3:].tolist() == ["c", ""]
