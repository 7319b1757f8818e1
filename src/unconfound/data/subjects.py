"""Finding each image's subject: the patient, slide or video that no split may divide."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from unconfound.data.examples import Examples
from unconfound.data.names import folded, whole_number
from unconfound.data.sources import FileImages

_IDENTIFIER = re.compile(
    r"(?<![a-z])(?:patient|participant|subject|subj|sub|donor|person|case|study|lesion|specimen"
    r"|slide|video|pat|pt)(?:[ _-]?(?:id|no))?[ _#-]?[a-z]{0,2}\d+"
    r"|^p\d+(?=[ _-])|^tcga-\w\w-\w{4}|^[12](?:\.\d+){6,}",  # the last is a DICOM UID
    re.IGNORECASE,
)
_UNKNOWN = {"na", "n/a", "nan", "null", "none", "unknown", "anonymous", "-", "?", "-1"}
_MANY_FOR_EACH_CLASS = 5  # styles, backgrounds and sites are fewer


def subject_in(name: str) -> str:
    """The identifier in the name of a file or folder, such as `patient_12`, or empty text."""
    match = _IDENTIFIER.search(name)
    return match[0] if match else ""


def are_like_subjects(names: Sequence[str], labels: Sequence[str]) -> bool:
    """Whether there are many names and each has one class, as patients or videos would."""
    count = len(set(names))
    are_many = _MANY_FOR_EACH_CLASS * len(set(labels)) <= count < len(names)
    return are_many and len(set(zip(names, labels, strict=True))) == count


def with_subjects(examples: Examples, patients: np.ndarray | None) -> Examples:
    """Completes the subjects from file names, and joins them by DICOM's PatientID."""
    written = _usable(examples.subjects, examples)
    if isinstance(examples.inputs, FileImages) and (written is None or not all(written)):
        named = _usable(_in_file_names(examples.inputs.paths, examples.labels), examples)
        written = _first_known(written, named)
    patients = _usable(patients, examples)
    subjects = _first_known(patients, written)
    if written is not None and patients is not None and subjects is not None:
        subjects = _joined(subjects, _first_known(written, patients))
    return replace(examples, subjects=subjects)


def _in_file_names(paths: Sequence[Path], labels: np.ndarray) -> list[str]:
    """`lesion/lesion_3.png` only numbers the images of its class."""
    found = [subject_in(path.stem) for path in paths]
    kinds = [re.sub(r"[\W\d_]", "", folded(name)) for name in found]
    classes = {folded(label) for label in labels} if labels.dtype.kind == "U" else set()
    return ["" if kind in classes else name for name, kind in zip(found, kinds, strict=True)]


def _usable(names: Sequence[str] | np.ndarray | None, examples: Examples) -> np.ndarray | None:
    """An identifier that all images share is none, and neither is the label itself."""
    if names is None or np.array_equal(names, examples.labels):
        return None
    known = ["" if name.lower() in _UNKNOWN else whole_number(str(name)) for name in names]
    return np.array(known) if len(set(known)) > 1 else None


def _first_known(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    if first is None or second is None:
        return second if first is None else first
    return np.where(first != "", first, second)


def _joined(first: np.ndarray, second: np.ndarray | None) -> np.ndarray:
    """Rows that share either name are one subject, which goes by one of its first names."""
    from scipy.cluster.hierarchy import DisjointSet

    subjects, seen = DisjointSet(first.tolist()), dict[str, str]()
    for name, other in zip(first.tolist(), np.asarray(second).tolist(), strict=True):
        subjects.merge(name, seen.setdefault(other, name))
    return np.array([subjects[name] for name in first.tolist()])
