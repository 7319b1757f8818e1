import subprocess
import sys

import pytest
from PIL import Image

from unconfound.data import formats

DICOM_START = b"II*\0" + bytes(124) + b"DICM\2\0\0\0"


@pytest.mark.parametrize("name", ["JPEG", "PNG", "GIF", "TIFF", "WEBP", "BMP", "PPM", "AVIF"])
def test_an_image_without_an_extension_is_known_by_its_content(tmp_path, name):
    Image.new("RGB", (8, 8)).save(tmp_path / "scan.0001", name)
    assert formats.is_image(tmp_path / "scan.0001")
    assert formats.format_of_file(tmp_path / "scan.0001") == name


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("notes", b"P1 3 4\nP2 5 6\n"),
        ("clip.mp4", b"\0\0\0\x18ftypmp42\0\0\0\0mp42isom"),
        ("DICOMDIR", DICOM_START),
        ("empty", b""),
    ],
)
def test_other_files_are_not_images(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert not formats.is_image(tmp_path / name)


def test_reading_images_imports_no_heavy_library():
    program = """
import importlib, pkgutil, sys, numpy, unconfound.data as data
for module in pkgutil.walk_packages(data.__path__, "unconfound.data."):
    importlib.import_module(module.name)
data.reading.read_unlabelled(numpy.zeros((2, 9, 9, 3))).array([0], (4, 4))
print({"torch", "sklearn", "scipy"} & set(sys.modules))
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout.strip() == "set()", result.stderr
