import io
import struct
import zlib

import imagecodecs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, PngImagePlugin

from unconfound.data.decoding import FORMAT_1_DECODING, UnreadableImage, decode, read_traits, verify
from unconfound.data.images import Traits

SIZE = (12, 16)
RGB = np.random.default_rng(0).integers(0, 256, (*SIZE, 3), dtype=np.uint8)
GREY = RGB[..., 0]
DEEP = GREY.astype(np.uint16)


@pytest.fixture
def saved(tmp_path):
    def save(image, name, **options):
        image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
        image.save(tmp_path / name, **options)
        return tmp_path / name

    return save


def rgb_png(width, height, depth, rows):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, depth, 2, 0, 0, 0)
    data = b"IDAT" + zlib.compress(b"".join(b"\0" + row for row in rows))
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(data) + chunk(b"IEND")


def turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


@pytest.mark.parametrize("kind", ["PNG", "BMP", "TIFF", "WEBP", "PPM"])
def test_lossless_formats_are_exact_whatever_the_extension(saved, kind):
    assert (decode(saved(RGB, "a.JPG", format=kind, lossless=True), SIZE) == RGB).all()


def test_resizes_the_whole_image_with_bicubic(saved):
    expected = Image.fromarray(RGB).resize((5, 7), Image.Resampling.BICUBIC)
    assert (decode(saved(RGB, "a.png"), (7, 5)) == expected).all()


@pytest.mark.parametrize(
    ("values", "name"),
    [
        (GREY, "a.gif"),
        (DEEP, "a.png"),
        (DEEP * 257, "a.png"),
        (DEEP * 16, "a.png"),
        ((DEEP * 257).astype(">u2"), "a.tif"),
        (GREY.astype(np.int32) * 257, "a.tif"),
        (GREY.astype(np.float32) / 255, "a.tif"),
        (GREY.astype(np.float32), "a.tif"),
    ],
)
def test_every_depth_gives_the_same_grey(saved, values, name):
    assert (decode(saved(values, name), SIZE) == GREY[..., None]).all()


def test_signed_values_are_stretched_and_nan_is_dark(saved):
    values = np.array([[-1000, np.nan, 0, 4000]], dtype=np.float32)
    assert decode(saved(values, "a.tif"), (1, 4))[0, :, 0].tolist() == [0, 0, 51, 255]


@pytest.mark.parametrize("scale", [16, 257])
def test_sixteen_bit_colour(tmp_path, scale):
    rows = [row.tobytes() for row in (RGB.astype(int) * scale).astype(">u2")]
    (tmp_path / "a.png").write_bytes(rgb_png(16, 12, 16, rows))
    assert (decode(tmp_path / "a.png", SIZE) == RGB).all()


@pytest.mark.parametrize(("mode", "name"), [("RGBA", "a.png"), ("CMYK", "a.tif")])
def test_opaque_alpha_and_cmyk_change_nothing(saved, mode, name):
    assert (decode(saved(Image.fromarray(RGB).convert(mode), name), SIZE) == RGB).all()


@pytest.mark.parametrize("ink", [0, 255])
@pytest.mark.parametrize(("mode", "name"), [("LA", "a.png"), ("RGBA", "a.png"), ("RGBA", "a.tif")])
def test_drawings_on_transparency_stay_visible(saved, ink, mode, name):
    drawing = Image.fromarray(np.array([[[ink, 255], [ink, 0]]], dtype=np.uint8)).convert(mode)
    assert decode(saved(drawing, name), (1, 2))[0, :, 0].tolist() == [ink, 255 - ink]


def test_palette_with_transparency(saved):
    image = Image.frombytes("P", (2, 1), b"\0\1")
    image.putpalette([0, 0, 0, 200, 0, 0])
    pixels = decode(saved(image, "a.png", transparency=0), (1, 2))
    assert pixels.tolist() == [[[255, 255, 255], [200, 0, 0]]]


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.webp"])
@pytest.mark.parametrize(
    ("orientation", "stored"), [(6, np.rot90(RGB)), (8, np.rot90(RGB, -1)), (2, RGB[:, ::-1])]
)
def test_exif_rotation_is_undone(saved, name, orientation, stored):
    path = saved(stored, name, exif=turned(orientation), lossless=True)
    assert (decode(path, SIZE) == RGB).all()
    assert (read_traits(path).height, read_traits(path).width) == SIZE


def test_a_png_with_much_metadata_is_read(saved):
    notes = PngImagePlugin.PngInfo()
    notes.add_itxt("XML:com.adobe.xmp", " " * 2**21, zip=True)
    assert (decode(saved(RGB, "a.png", pnginfo=notes), SIZE) == RGB).all()


def test_a_jpeg_of_12_bits_is_not_called_damaged(tmp_path):
    (tmp_path / "a.jpg").write_bytes(imagecodecs.jpeg8_encode(DEEP * 16, bitspersample=12))
    with pytest.raises(UnreadableImage, match=r"not supported .*12-bit.*convert"):
        verify(tmp_path / "a.jpg")


def test_an_animation_gives_its_first_frame(saved):
    path = saved(GREY, "a.gif", save_all=True, append_images=[Image.fromarray(255 - GREY)])
    assert (decode(path, SIZE) == GREY[..., None]).all()


def test_large_jpeg_is_decoded_reduced_with_nearly_the_same_result(saved):
    photo = Image.fromarray(RGB).resize((1200, 900), Image.Resampling.BICUBIC)
    path = saved(photo, "a.jpg", quality=85, exif=turned(6))
    with Image.open(path) as whole:
        difference = np.abs(decode(path, (64, 48)).astype(int) - decode(whole, (64, 48)))
        assert whole.size == (1200, 900)
    assert 0 < difference.mean() < 3
    assert read_traits(path) == Traits(1200, 900, "JPEG", 85)


@pytest.mark.parametrize(("name", "side"), [("a.jpg", 200), ("a.jpg", 1100), ("a.png", 200)])
def test_truncation_is_noticed(saved, name, side):
    path = saved(Image.fromarray(RGB).resize((side, side)), name)
    verify(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(UnreadableImage, match="damaged"):
        verify(path)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("a.png", rgb_png(12_500, 12_500, 8, []), "150 megapixels"),
        ("a.png", rgb_png(90_000, 90_000, 8, []), "150 megapixels"),
        ("a.jpg", b"\0\0\0\x0cJXL \r\n", "JXL files are not supported; convert"),
        ("a.cr3", b"raw", "CR3 files are not supported; convert"),
        ("a.png", b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not a JPEG"),
        ("a.png", b"", "empty"),
    ],
)
def test_refusals_give_the_reason(tmp_path, name, content, reason):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UnreadableImage, match=reason):
        decode(tmp_path / name, SIZE)


@pytest.mark.parametrize("mode", ["L", "P", "RGBA", "CMYK", "I;16"])
def test_an_uncompressed_turned_tiff_is_not_scrambled(saved, mode):
    stored = Image.fromarray(np.rot90(GREY)).convert(mode)
    path = saved(stored, "a.tif", exif=turned(6))
    with Image.open(path) as callers_own:
        for source in (path, callers_own):
            assert (decode(source, SIZE) == GREY[..., None]).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_an_image_within_our_limit_raises_no_warning_of_pillows(saved, name, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", GREY.size - 1)
    assert (decode(saved(RGB, name), SIZE) == RGB).all()


def srgb_profile():
    return ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def linear_profile():
    """sRGB's primaries and name, with a gamma of 1."""
    profile = bytearray(srgb_profile())
    curve = profile.index(b"para")
    profile[curve + 8 : curve + 16] = struct.pack(">HHI", 0, 0, 1 << 16)
    return bytes(profile)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.webp"])
@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_a_colour_profile_is_applied_except_for_a_model_of_format_1(saved, name, mode):
    image = Image.new("RGB", (2, 2), (55, 55, 55)).convert(mode)  # 55 / 255 is sRGB's 128
    path = saved(image, name, icc_profile=linear_profile(), lossless=True)
    assert np.abs(decode(path, (2, 2)).astype(int) - 128).max() <= 1
    assert (decode(path, (2, 2), FORMAT_1_DECODING) == 55).all()


@pytest.mark.parametrize("profile", [srgb_profile(), b"damaged"], ids=["sRGB", "damaged"])
def test_srgb_and_unusable_profiles_change_no_bit(saved, profile):
    assert (decode(saved(RGB, "a.png", icc_profile=profile), SIZE) == RGB).all()


@pytest.mark.filterwarnings("ignore")
@given(
    kind=st.sampled_from(["PNG", "JPEG", "GIF", "WEBP", "BMP"]),
    damage=st.dictionaries(st.integers(0, 5000), st.integers(0, 255), max_size=4),
)
def test_a_damaged_file_that_passes_the_check_also_decodes(tmp_path, kind, damage):
    file = io.BytesIO()
    Image.fromarray(RGB).save(file, kind)
    content = bytearray(file.getvalue())
    for position, byte in damage.items():
        content[position % len(content)] = byte
    (tmp_path / "a").write_bytes(content)
    try:
        verify(tmp_path / "a")
    except UnreadableImage:
        return
    assert decode(tmp_path / "a", SIZE).shape == RGB.shape
