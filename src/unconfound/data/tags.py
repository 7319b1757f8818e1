"""What image files record about their equipment and acquisition, in DICOM and EXIF tags.

Only the listed tags are read. Names, dates, places, serial numbers and free text are not among
them, since those can identify a person.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from unconfound.data.decoding import UnreadableImage, opened
from unconfound.data.images import Images, Inputs
from unconfound.data.sources import still_encoded

DICOM_TAGS = (
    *("InstitutionName", "StationName", "Manufacturer", "ManufacturerModelName"),
    *("SoftwareVersions", "Modality", "DetectorType", "ViewPosition", "PatientPosition"),
    *("PhotometricInterpretation", "BitsStored", "LossyImageCompression"),
    *("PixelSpacing", "ImagerPixelSpacing", "SliceThickness", "ConvolutionKernel"),
    *("KVP", "Exposure", "MagneticFieldStrength", "ScanningSequence"),
    *("RepetitionTime", "EchoTime", "FlipAngle"),
)
EXIF_TAGS = (
    *("Make", "Model", "LensModel", "Software", "Flash", "WhiteBalance"),
    *("ISOSpeedRatings", "ExposureTime", "FNumber", "FocalLength"),
)
PATIENT_ID = "PatientID"


@dataclass(frozen=True)
class Tags:
    """Arrays of text with an entry for each image, which is empty where its file says nothing."""

    acquisition: Mapping[str, np.ndarray]  # by the tag's standard name; only tags that occur
    patients: np.ndarray | None  # DICOM's PatientID, if any file has one


def read_tags(inputs: Inputs) -> Tags:
    """The tags of every image, from the headers alone."""
    if not isinstance(inputs, Images):
        return Tags({}, None)
    sources = (still_encoded(inputs, row) for row in range(len(inputs)))
    rows = [file_tags(source) if isinstance(source, Path) else {} for source in sources]
    names = sorted({name for row in rows for name in row})
    columns = {name: np.array([row.get(name, "") for row in rows]) for name in names}
    patients = columns.pop(PATIENT_ID, None)
    return Tags(columns, patients)


def file_tags(path: Path) -> dict[str, str]:
    """One file's tags, with its PatientID. Empty for a file that cannot be read."""
    try:
        with opened(path) as file:
            found = file.tags((*DICOM_TAGS, PATIENT_ID), EXIF_TAGS)
            return {name: text for name, value in found.items() if (text := _as_text(value))}
    except UnreadableImage:
        return {}  # the check of all images names it


def _as_text(value: Any) -> str:
    if value is None or isinstance(value, bytes):
        return ""
    if isinstance(value, str):
        return value.strip("\0 ")
    if isinstance(value, Sequence):  # equal parts, as in the spacing of square pixels, count once
        return " ".join(dict.fromkeys(map(_as_text, value)))
    return f"{float(value):g}"
