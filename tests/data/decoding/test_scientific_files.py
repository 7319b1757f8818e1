"""HEIC, DICOM and TIFF, and the one scale that deep images share."""

import json
import struct

import imagecodecs
import numpy as np
import pillow_heif
import pydicom
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch.utils.data import Subset

from unconfound.console import UnconfoundWarning, verbosity
from unconfound.data import formats
from unconfound.data.checking import find_bad
from unconfound.data.decoding import (
    FORMAT_1_DECODING,
    Decoding,
    UnreadableImage,
    decode,
    read_raster,
    read_traits,
    verify,
)
from unconfound.data.intensity_stats import learn_decoding
from unconfound.data.reading import read_unlabelled
from unconfound.data.sources import ArrayImages, FileImages
from unconfound.errors import UnconfoundError

SIZE = (16, 24)
AS_RELEASED = Decoding(version=2)
RAMP = np.tile(np.linspace(0, 1, SIZE[1]), (SIZE[0], 1))
BANDS = np.random.default_rng(0).integers(0, 256, (*SIZE, 6), dtype=np.uint8)


def write_tiff(path, values, **options):
    tifffile.imwrite(path, values, **options)
    return path


def write_dicom(path, values, photometric="MONOCHROME2", compress=None, bits=12, **tags):
    data = pydicom.Dataset()
    data.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    data.set_pixel_data(values, photometric, bits if values.itemsize == 2 else 8)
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
        (pydicom.uid.HTJ2KLossless, lambda v: imagecodecs.htj2k_encode(v, reversible=True)),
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


def test_one_x_ray_looks_the_same_in_any_number_of_bits(tmp_path):
    def written(modality, bits, top):
        values = (RAMP * top).astype(np.uint16)
        return write_dicom(tmp_path / f"{modality}{bits}", values, bits=bits, Modality=modality)

    x_rays = [written("DX", bits, 2**bits - 1) for bits in (10, 12, 15)]
    assert np.ptp(as_one_set(x_rays), axis=0).max() <= 1
    assert read_raster(x_rays[1], AS_RELEASED).values.max() == 4095
    # Makers of MR scanners store the same values in 12 or in 16 bits.
    assert np.ptp(as_one_set([written("MR", bits, 900) for bits in (12, 16)]), axis=0).max() == 0


@pytest.mark.parametrize("groups", ["Shared", "PerFrame"])
def test_enhanced_ct_is_in_hounsfield_units(tmp_path, groups):
    rescale, group = pydicom.Dataset(), pydicom.Dataset()
    rescale.RescaleSlope, rescale.RescaleIntercept = 1, -1024
    group.PixelValueTransformationSequence = [rescale]
    tags = {"Modality": "CT", f"{groups}FunctionalGroupsSequence": [group]}
    path = write_dicom(tmp_path / "a", (24 + RAMP * 2000).astype(np.uint16), **tags)
    assert read_raster(path).values[0, [0, -1], 0].tolist() == [-1000, 1000]


def test_unusual_but_valid_dicom_is_read(tmp_path):
    grey, colour = BANDS[..., 0], BANDS[..., :3]
    empty = write_dicom(tmp_path / "a", grey * np.uint16(16), RescaleSlope="", RescaleIntercept="")
    bare = write_dicom(tmp_path / "b", grey)
    bare.write_bytes(bare.read_bytes()[132:])
    for path in (empty, bare):
        assert (decode(path, SIZE) == grey[..., None]).all()
    codec = pydicom.uid.JPEG2000Lossless, lambda v: imagecodecs.jpeg2k_encode(v, codecformat="j2k")
    deep = write_dicom(tmp_path / "c", colour * np.uint16(257), "RGB", codec, bits=16)
    assert (decode(deep, SIZE) == colour).all()


def test_a_film_in_dicom_is_not_called_damaged(tmp_path):
    path = write_dicom(tmp_path / "a", BANDS[..., 0], compress=(pydicom.uid.MPEG4HP41, bytes))
    with pytest.raises(UnreadableImage, match=r"MPEG-4.* is not supported"):
        verify(path)


def test_reports_among_a_hospitals_images_are_left_out_but_damaged_images_are_not(tmp_path):
    whole = write_dicom(tmp_path / "1.dcm", BANDS[..., 0])
    (tmp_path / "2.dcm").write_bytes(whole.read_bytes()[:400])
    kinds = {"SR1": pydicom.uid.BasicTextSRStorage, "plan.dcm": pydicom.uid.RTPlanStorage}
    for name, kind in (kinds | {"private.dcm": "1.3.12.2.1107.5.9.1"}).items():
        document = pydicom.Dataset()
        document.SOPClassUID, document.SOPInstanceUID = kind, "1.2.3"
        document.save_as(tmp_path / name, implicit_vr=True, enforce_file_format=True)
    images = read_unlabelled(tmp_path)
    assert [path.name for path in images.paths] == ["1.dcm", "2.dcm"]
    assert [bad.index for bad in find_bad(images)] == [1]


def test_a_volume_is_refused_until_its_slice_is_chosen(tmp_path):
    slices = np.stack([BANDS[..., :3], BANDS[..., 3:], BANDS[..., 1:4]])
    first, *others = map(Image.fromarray, slices)
    first.save(tmp_path / "pages.tif", save_all=True, append_images=others)
    for path in (
        tmp_path / "pages.tif",
        write_dicom(tmp_path / "frames", slices, "RGB"),
        write_tiff(tmp_path / "z.tif", slices, imagej=True, metadata={"axes": "ZYXS"}),
    ):
        assert "3 slices or frames" in find_bad(FileImages([path]))[0].reason
        assert (decode(path, SIZE, Decoding(slice="first")) == slices[0]).all()
        assert (decode(path, SIZE, Decoding(slice="middle")) == slices[1]).all()


@pytest.mark.parametrize(("name", "transfer", "white"), [("a.heic", 16, 148), ("a.avif", 18, 191)])
def test_hdr_colours_are_brought_to_srgb(tmp_path, name, transfer, white):
    red = {16: (136, 83, 56), 18: (167, 60, 29)}[transfer]  # sRGB's, in BT.2020
    picture = Image.fromarray(np.uint8([[(white,) * 3, red]]).repeat(16, 0).repeat(16, 1))
    path = tmp_path / name
    if name == "a.heic":
        nclx = {"color_primaries": 9, "transfer_characteristics": transfer}
        pillow_heif.from_pillow(picture).save(path, quality=-1, chroma=444, **nclx)
    else:
        picture.save(path, quality=100, subsampling="4:4:4")
        declared = b"colrnclx" + struct.pack(">HH", 9, transfer)
        path.write_bytes(path.read_bytes().replace(b"colrnclx\0\1\0\r", declared))
    pixels = decode(path, (16, 32))[8, [8, 24]].astype(int)
    assert np.abs(pixels - [(255, 255, 255), (255, 0, 0)]).max() < 20
    assert abs(int(decode(path, (16, 32), AS_RELEASED)[8, 8, 0]) - white) <= 2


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


@pytest.mark.parametrize("dtype", ["u1", "<u2", ">u2", "f4"])
def test_min_is_white_is_no_negative(tmp_path, dtype):
    top = 1 if dtype == "f4" else np.iinfo(dtype).max
    path = write_tiff(tmp_path / "a.tif", (RAMP * top).astype(dtype), photometric="miniswhite")
    assert decode(path, SIZE)[0, [0, -1], 0].tolist() == [255, 0]


def test_the_image_is_found_behind_a_preview_or_a_single_header(tmp_path):
    with tifffile.TiffWriter(tmp_path / "preview.tif") as file:
        file.write(BANDS[::4, ::4, :3], subfiletype=1, metadata=None)
        file.write(BANDS[..., :3], metadata=None)
    channels = BANDS[..., :3].transpose(2, 0, 1)
    for path in (
        tmp_path / "preview.tif",
        write_tiff(tmp_path / "j.tif", channels, imagej=True, truncate=True),
        write_tiff(tmp_path / "webp.tif", BANDS[..., :3], compression="webp"),
    ):
        assert (decode(path, SIZE) == BANDS[..., :3]).all()


def test_a_cube_without_names_is_read_only_if_its_bands_are_plain_to_see(tmp_path):
    def read(*shape):
        return read_raster(write_tiff(tmp_path / "a.tif", np.zeros(shape, np.uint8))).values.shape

    assert read(20, 20, 90) == read(90, 20, 20) == (20, 20, 90)
    for shape in ((20, 30, 90), (90, 20, 30)):
        with pytest.raises(UnreadableImage, match="which axis"):
            read(*shape)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_float_colour_is_the_picture_it_holds(tmp_path, dtype):
    path = write_tiff(tmp_path / "a.tif", (BANDS[..., :3] / 255).astype(dtype), photometric="rgb")
    assert (as_one_set([path])[0] == BANDS[..., :3]).all()


@pytest.mark.parametrize("factor", [np.uint8(1), np.uint16(257)])
def test_a_fourth_band_is_not_taken_for_transparency(tmp_path, factor):
    values = BANDS[..., :4].copy()
    values[:2, :, 3] = 255  # near-infrared saturates over plants
    path = write_tiff(tmp_path / "a.tif", values * factor, photometric="rgb")
    assert (as_one_set([path])[0] == values[..., :3]).all()
    assert (as_one_set([path], bands=(4, 3, 2))[0] == values[..., :0:-1]).all()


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


def test_deep_arrays_take_the_scale_in_any_container():
    dim, bright = ((100 + RAMP * top).astype(np.uint16) for top in (100, 900))
    decoding = learn_decoding(ArrayImages(np.stack([dim, bright])))
    expected = ArrayImages(dim[None]).decoded_with(decoding).array([0], SIZE)
    for items in ([dim, bright[:9]], [dim, Image.fromarray(bright)], Subset([dim, bright], [0, 1])):
        images = read_unlabelled(items)
        assert learn_decoding(images) == decoding
        assert (images.decoded_with(decoding).array([0], SIZE) == expected).all()
    with pytest.raises(UnreadableImage, match=r"image 1: its values, 9000 to"):
        read_unlabelled([dim[:9], bright + 8900]).decoded_with(decoding).array([1], SIZE)


@pytest.mark.filterwarnings("ignore:.*nearly black")
def test_a_dark_control_among_the_training_images_is_within_the_scale(tmp_path):
    values = [(100 + RAMP * top).astype(np.uint16) for top in (10, 60000)]
    dark, bright = as_one_set([write_tiff(tmp_path / f"{n}.tif", values[n]) for n in (0, 1)])
    assert dark.max() < 30 and bright.max() > 220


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
    assert "9000 to 9100, come out blank" in find_bad(scaled)[0].reason
    write_tiff(deep, BANDS * np.uint16(2))
    assert "6 band(s), and the deep training images have 1" in find_bad(scaled)[0].reason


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
