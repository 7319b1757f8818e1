import numpy as np
import pydicom
from PIL import ExifTags, Image

from unconfound.data.reading import read_labelled
from unconfound.data.sources import FileImages
from unconfound.data.tags import read_tags


def write_dicom(path, **tags):
    data = pydicom.Dataset()
    data.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    data.set_pixel_data(np.zeros((4, 4), np.uint8), "MONOCHROME2", 8)
    data.update(tags)
    data.save_as(path, enforce_file_format=True)
    return path


def test_equipment_and_patients_are_read_and_nothing_personal(tmp_path):
    tags = {"Manufacturer": "Acme ", "PixelSpacing": ["0.50", "0.5"], "KVP": "120"}
    personal = {"PatientID": "P7", "PatientName": "Roe^Jo", "PatientBirthDate": "19700101"}
    write_dicom(tmp_path / "a", **tags, **personal)
    exif = Image.Exif()
    exif[ExifTags.Base.Make], exif[ExifTags.Base.Artist] = "Lux\0", "Jo Roe"
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FNumber] = 2.8
    Image.new("RGB", (4, 4)).save(tmp_path / "b", "JPEG", exif=exif)
    (tmp_path / "c").write_bytes(b"damaged")

    found = read_tags(FileImages([tmp_path / name for name in "abc"]))

    assert found.patients.tolist() == ["P7", "", ""]
    assert {name: column.tolist() for name, column in found.acquisition.items()} == {
        "Manufacturer": ["Acme", "", ""],
        "PixelSpacing": ["0.5", "", ""],
        "KVP": ["120", "", ""],
        "BitsStored": ["8", "", ""],
        "PhotometricInterpretation": ["MONOCHROME2", "", ""],
        "Make": ["", "Lux", ""],
        "FNumber": ["", "2.8", ""],
    }


def test_tags_are_attributes_and_patients_are_subjects(tmp_path):
    def read(patients):
        files = [
            write_dicom(tmp_path / f"{n}.dcm", PatientID=p, KVP=n) for n, p in enumerate(patients)
        ]
        return read_labelled(files, [0, 1, 0])

    assert read("aab").subjects.tolist() == ["a", "a", "b"]
    assert read("aab").attributes["KVP"].tolist() == ["0", "1", "2"]
    assert read("aaa").subjects is None


def test_a_malformed_tag_loses_no_other(tmp_path):
    path = write_dicom(tmp_path / "a", KVP="123.25", PatientID="P7")
    path.write_bytes(path.read_bytes().replace(b"123.25", b"high  "))
    assert read_tags(FileImages([path])).patients.tolist() == ["P7"]


def test_plain_files_and_embeddings_have_no_tags(tmp_path):
    Image.new("RGB", (4, 4)).save(tmp_path / "a.png")
    for inputs in (FileImages([tmp_path / "a.png"]), np.zeros((2, 3), np.float32)):
        found = read_tags(inputs)
        assert (found.acquisition, found.patients) == ({}, None)
