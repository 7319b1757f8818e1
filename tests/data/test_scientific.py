"""HEIC, DICOM and TIFF, and the one scale that deep images share."""

import json

import imagecodecs
import numpy as np
import pillow_heif
import pydicom
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from unconfound.console import UnconfoundWarning, verbosity
from unconfound.data import formats
from unconfound.data.checking import find_bad
from unconfound.data.decode import UnreadableImage, decode, read_raster, read_traits, verify
from unconfound.data.decoding import FORMAT_1_DECODING, Decoding
from unconfound.data.intensity_stats import learn_decoding
from unconfound.data.sources import ArrayImages, FileImages
from unconfound.errors import UnconfoundError

SIZE = (16, 24)
RAMP = np.tile(np.linspace(0, 1, SIZE[1]), (SIZE[0], 1))
BANDS = np.random.default_rng(0).integers(0, 256, (*SIZE, 6), dtype=np.uint8)


def write_tiff(path, values, **options):
    tifffile.imwrite(path, values, **options)
    return path


def write_dicom(path, values, photometric="MONOCHROME2", compress=None, **tags):
    data = pydicom.Dataset()
    data.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    data.set_pixel_data(values, photometric, 12 if values.itemsize == 2 else 8)
    data.update(tags)
    if compress:
        data.file_meta.TransferSyntaxUID, encode = compress
        data.PixelData = pydicom.encaps.encapsulate([encode(values)])
    data.save_as(path, enforce_file_format=True)
    return path


def as_one_set(paths, bands=()):
    images = FileImages(paths)
    pixels = images.decoded_with(learn_decoding(images, bands)).array(range(len(paths)), SIZE)
    return pixels.transpose(0, 2, 3, 1).astype(int)


def test_heic_is_upright_whatever_its_name(tmp_path):
    picture = Image.fromarray((RAMP * 255).astype(np.uint8)).convert("RGB")
    exif = Image.Exif()
    exif[0x0112] = 6
    stored = pillow_heif.from_pillow(picture.rotate(90, expand=True))
    stored.save(tmp_path / "a.jpg", quality=-1, exif=exif.tobytes())
    assert np.abs(decode(tmp_path / "a.jpg", SIZE).astype(int) - picture).max() <= 2
    assert read_traits(tmp_path / "a.jpg").height == SIZE[0]


@pytest.mark.parametrize(
    "compress",
    [
        None,
        (pydicom.uid.JPEGLSLossless, imagecodecs.jpegls_encode),
        (pydicom.uid.JPEGLosslessSV1, lambda v: imagecodecs.jpeg8_encode(v, lossless=True)),
    ],
)
def test_dicom_gives_its_own_units(tmp_path, compress):
    stored = (RAMP * 2000).astype(np.uint16)
    tags = {"RescaleSlope": 2, "RescaleIntercept": -1024}
    path = write_dicom(tmp_path / "IM0001", stored, compress=compress, **tags)
    assert (read_raster(path).values[..., 0] == stored * 2.0 - 1024).all()


def test_dicom_that_is_stored_inverted_looks_like_the_rest(tmp_path):
    stored = (1000 + RAMP * 500).astype(np.uint16)
    inverted = write_dicom(tmp_path / "b", 4095 - stored, "MONOCHROME1")
    first, second = as_one_set([write_dicom(tmp_path / "a", stored), inverted])
    assert (first == second).all() and first[0, -1, 0] - first[0, 0, 0] > 200


def test_colour_dicom_and_its_first_frame(tmp_path):
    path = write_dicom(tmp_path / "a", np.stack([BANDS[..., :3], BANDS[..., 3:]]), "RGB")
    assert (decode(path, SIZE) == BANDS[..., :3]).all()
    with pytest.warns(UnconfoundWarning, match="only the first frame"):
        assert not find_bad(FileImages([path]))


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (BANDS, {"photometric": "minisblack", "planarconfig": "contig"}),
        (BANDS, {}),
        (BANDS.transpose(2, 0, 1), {"photometric": "minisblack", "planarconfig": "separate"}),
        (BANDS.transpose(2, 0, 1), {}),
        (BANDS.transpose(2, 0, 1), {"metadata": None, "compression": "lzw"}),
        (BANDS.transpose(2, 0, 1), {"imagej": True, "metadata": {"axes": "CYX"}}),
        (BANDS.transpose(2, 0, 1), {"ome": True, "metadata": {"axes": "CYX"}}),
    ],
)
def test_every_band_is_used_however_it_is_stored(tmp_path, values, options):
    path = write_tiff(tmp_path / "a.tif", values, **options)
    assert (decode(path, SIZE) == np.rint(BANDS.reshape(*SIZE, 3, 2).mean(3))).all()
    assert (as_one_set([path], bands=(6, 1, 3))[0] == BANDS[..., [5, 0, 2]]).all()


def test_pages_are_channels_except_for_a_model_of_format_1(tmp_path):
    first, *others = (Image.fromarray(BANDS[..., band]) for band in range(3))
    first.save(tmp_path / "a.tif", save_all=True, append_images=others)
    assert (decode(tmp_path / "a.tif", SIZE) == BANDS[..., :3]).all()
    assert (decode(tmp_path / "a.tif", SIZE, FORMAT_1_DECODING) == BANDS[..., :1]).all()


def test_the_bands_that_were_used_are_named(tmp_path, capsys):
    images = FileImages([write_tiff(tmp_path / "a.tif", BANDS)])
    with verbosity(True):
        learn_decoding(images)
    assert "6 bands: red is the mean of bands 1 to 2" in capsys.readouterr().err
    with pytest.raises(UnconfoundError, match="6 bands, and band 7"):
        learn_decoding(images, bands=(7,))


def test_slices_are_not_channels(tmp_path):
    stack = BANDS.transpose(2, 0, 1)
    path = write_tiff(tmp_path / "a.tif", stack, imagej=True, metadata={"axes": "ZYX"})
    assert (decode(path, SIZE) == BANDS[..., :1]).all()
    with pytest.warns(UnconfoundWarning, match="only the first slice"):
        find_bad(FileImages([path]))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_float_colour_is_the_picture_it_holds(tmp_path, dtype):
    path = write_tiff(tmp_path / "a.tif", (BANDS[..., :3] / 255).astype(dtype), photometric="rgb")
    assert (as_one_set([path])[0] == BANDS[..., :3]).all()


def test_a_fourth_band_is_not_taken_for_transparency(tmp_path):
    path = write_tiff(tmp_path / "a.tif", BANDS[..., :4] * np.uint16(16), photometric="rgb")
    assert (as_one_set([path])[0] == BANDS[..., :3]).all()


@pytest.mark.parametrize(
    ("low", "high", "dtype", "spoiler", "where", "declared"),
    [
        (1000, 3900, np.uint16, 60000, np.s_[5, 5], False),
        (30000, 30200, np.uint16, 3, np.s_[5, 5], False),
        (30000, 30200, np.uint16, 0, np.s_[:4], False),
        (200, 900, np.uint16, 65535, np.s_[:4], False),
        (200, 900, np.uint16, 50000, np.s_[:4], True),
        (280, 300, np.float32, -9999, np.s_[:4], False),
        (-0.2, 0.3, np.float32, -3.4e38, np.s_[:4], False),
        (1e-9, 3e-9, np.float64, np.nan, np.s_[:4], False),
    ],
)
def test_hot_pixels_narrow_ranges_and_no_data_do_no_harm(
    tmp_path, low, high, dtype, spoiler, where, declared
):
    clean = (low + RAMP * (high - low)).astype(dtype)
    spoilt = clean.copy()
    spoilt[where] = spoiler
    tags = [(42113, "s", 0, str(spoiler))] if declared else []
    first, second = as_one_set(
        [
            write_tiff(tmp_path / f"{n}.tif", v, extratags=tags)
            for n, v in enumerate([clean, spoilt])
        ]
    )
    assert (first[8:] == second[8:]).all()
    assert first[8, -1, 0] - first[8, 0, 0] > 170 and (np.diff(first[8, :, 0]) > 0).all()


def test_one_scale_keeps_a_dim_image_dim_in_files_and_in_arrays(tmp_path):
    values = np.stack([100 + RAMP * 100, 100 + RAMP * 900]).astype(np.uint16)
    dim, bright = as_one_set([write_tiff(tmp_path / f"{n}.tif", values[n]) for n in (0, 1)])
    assert dim.max() < 60 and bright.max() > 200
    later = ArrayImages(values[:1]).decoded_with(learn_decoding(ArrayImages(values)))
    assert (later.array([0], SIZE)[0].transpose(1, 2, 0) == dim).all()


def test_a_mix_of_12_and_16_bit_files_is_pointed_out(tmp_path):
    tops = (4095, 65535)
    paths = [write_tiff(tmp_path / f"{top}.tif", (RAMP * top).astype(np.uint16)) for top in tops]
    with pytest.warns(UnconfoundWarning, match=r"4095\.tif, are nearly black"):
        learn_decoding(FileImages(paths))


def test_a_model_of_format_1_still_scales_by_the_brightest_pixel(tmp_path):
    values = np.full(SIZE, 2048, dtype=np.uint16)
    values[0, 0] = 65535
    path = write_tiff(tmp_path / "a.tif", values)
    assert decode(path, SIZE, FORMAT_1_DECODING)[5, 5, 0] == 8


def test_settings_survive_json_and_change_only_the_digests_that_they_affect(tmp_path):
    Image.fromarray(BANDS[..., :3]).save(tmp_path / "plain.png")
    deep = write_tiff(tmp_path / "deep.tif", (500 + RAMP * 100).astype(np.uint16))
    images = FileImages([tmp_path / "plain.png", deep])
    decoding = learn_decoding(images)
    assert Decoding.from_json(json.loads(json.dumps(decoding.to_json()))) == decoding
    scaled = images.decoded_with(decoding)
    assert [scaled.digest(row) == images.digest(row) for row in (0, 1)] == [True, False]

    write_tiff(deep, (9000 + RAMP * 100).astype(np.uint16))
    with pytest.warns(UnconfoundWarning, match="outside the training images' range"):
        find_bad(scaled)


@pytest.mark.filterwarnings("ignore")
@given(
    write=st.sampled_from([write_tiff, write_dicom]),
    damage=st.dictionaries(st.integers(0, 700), st.integers(0, 255), max_size=3),
    length=st.sampled_from([None, None, 150, 900]),
)
def test_a_damaged_file_is_refused_by_the_check_or_decodes(tmp_path, write, damage, length):
    values = BANDS.astype(np.float32) if write is write_tiff else BANDS[..., 0] * np.uint16(9)
    content = bytearray(write(tmp_path / "whole", values).read_bytes())
    for position, byte in damage.items():
        content[position] = byte
    (tmp_path / "a").write_bytes(content[:length])
    try:
        verify(tmp_path / "a")
    except UnreadableImage:
        return
    assert as_one_set([tmp_path / "a"]).shape == (1, *SIZE, 3)


def test_without_the_extra_the_install_command_is_given(tmp_path, monkeypatch):
    paths = [write_tiff(tmp_path / "a", BANDS), write_dicom(tmp_path / "b", BANDS[..., 0])]
    monkeypatch.setattr(formats, "is_installed", lambda module: False)
    for path in paths:
        with pytest.raises(UnreadableImage, match=r"pip install .unconfound\[formats\]"):
            decode(path, SIZE)
    plain = write_tiff(tmp_path / "c", BANDS[..., :3] * np.uint16(257), photometric="rgb")
    assert (decode(plain, SIZE) == BANDS[..., :3]).all()
