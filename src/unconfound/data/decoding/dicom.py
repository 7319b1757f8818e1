"""DICOM through pydicom. This module is also its plug-in for the codecs that Pillow lacks."""

from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import IO, Any

import numpy as np

from unconfound.data.decoding.raster import ImageFile, Raster, Unsupported
from unconfound.data.decoding.settings import Decoding, Range
from unconfound.data.formats import (
    DICOM_SUFFIXES,
    IMAGE_SUFFIXES,
    format_of_file,
    is_installed,
    needs_extra,
    suffix_of,
)

# Their values mean the same in any number of bits. An X-ray's are a share of the bits stored.
_MEASURING_MODALITIES = ("CT", "MR", "PT", "NM")
_UNKNOWN_MODALITIES = (None, "", "OT", "SC")
_PICTURE_WORDS = ("Image", "Volume Storage", "Map Storage")  # in the names of SOP classes
_OTHER_SUFFIXES = IMAGE_SUFFIXES - DICOM_SUFFIXES  # photos are not worth opening
_CODECS = {
    f"1.2.840.10008.1.2.4.{number}": codec
    for codec, numbers in {
        "jpeg8": (51, 57, 70),
        "jpegls": (80, 81),
        "jpeg2k": (90, 91, 201, 202, 203),
    }.items()
    for number in numbers
}


def is_dicom_document(path: Path) -> bool:
    """Whether the file is DICOM of a kind that is no picture, such as a report or a plan."""
    if suffix_of(path.name) in _OTHER_SUFFIXES:
        return False
    if format_of_file(path) != "DICOM" or not is_installed("pydicom"):
        return False
    import pydicom

    try:
        data = pydicom.dcmread(path, force=True, stop_before_pixels=True, defer_size=2**10)
        kind = data.get("SOPClassUID") or data.file_meta.MediaStorageSOPClassUID
        if kind.is_private:
            return "Rows" not in data
        return "Storage" in kind.name and not any(word in kind.name for word in _PICTURE_WORDS)
    except Exception:  # a damaged file counts as an image, so that the check of all names it
        return False


class DicomFile(ImageFile):
    format = "DICOM"

    def __init__(self, file: IO[bytes], decoding: Decoding) -> None:
        import pydicom

        self._data = data = pydicom.dcmread(file, force=True, defer_size=2**16)
        has_pixels = any(f"{kind}PixelData" in data for kind in ("", "Float", "DoubleFloat"))
        if not has_pixels or "Rows" not in data:
            raise Unsupported("this DICOM file holds no image, or is cut short")
        if "TransferSyntaxUID" not in data.file_meta:  # a file from before there was a preamble
            is_implicit, is_little_endian = data.original_encoding
            explicit = "1.2.840.10008.1.2.1" if is_little_endian else "1.2.840.10008.1.2.2"
            syntax = "1.2.840.10008.1.2" if is_implicit else explicit
            data.file_meta.TransferSyntaxUID = pydicom.uid.UID(syntax)
        self.decoding, self.height, self.width = decoding, int(data.Rows), int(data.Columns)

    def tags(self, dicom: tuple[str, ...], exif: tuple[str, ...]) -> dict[str, Any]:
        return {name: self._data.get(name) for name in dicom}

    def raster(self) -> Raster:
        from pydicom import pixels

        data = self._data
        _check_codec(data.file_meta.TransferSyntaxUID)
        frame = self._chosen_slice(int(data.get("NumberOfFrames") or 1))
        stored = pixels.pixel_array(data, index=frame)
        if data.PhotometricInterpretation == "PALETTE COLOR":
            stored = pixels.apply_color_lut(stored, data)[..., :3]
            stored = (stored >> 8 if stored.max() > 255 else stored).astype(np.uint8)
        if stored.ndim == 3:
            return Raster(self._in_16_bits(stored), is_colour=True, profile=data.get("ICCProfile"))
        values = self._in_units(stored, frame)[..., None]
        return Raster(values, stored.dtype.kind == "f", no_data=self._padding(stored.dtype, frame))

    def _in_units(self, stored: np.ndarray, frame: int) -> np.ndarray:
        """Hounsfield units for CT, 16 bits where there is no unit, and always brighter for more."""
        from pydicom.pixels import apply_modality_lut

        data, modality = self._data, self._data.get("Modality")
        if data.get("BitsAllocated") == 1:
            return stored * np.uint8(255)
        if data.PhotometricInterpretation == "MONOCHROME1":
            stored = (2**data.BitsStored - 1 if stored.dtype.kind == "u" else -1) - stored
        if stored.dtype == np.uint8:
            return stored
        if data.get("ModalityLUTSequence"):
            return apply_modality_lut(stored, data)
        slope, intercept = self._rescale(frame)
        is_rescaled = modality in _UNKNOWN_MODALITIES and (slope, intercept) != (1, 0)
        if modality in _MEASURING_MODALITIES or is_rescaled or self.decoding.version < 3:
            return stored * slope + intercept
        return self._in_16_bits(stored)

    def _in_16_bits(self, stored: np.ndarray) -> np.ndarray:
        if stored.dtype == np.uint8 or stored.dtype.kind == "f" or self.decoding.version < 3:
            return stored
        return stored * np.float32(2.0 ** (16 - self._data.BitsStored))

    def _rescale(self, frame: int) -> tuple[float, float]:
        """Slope and intercept. Enhanced files keep them in a frame's functional groups."""
        holder = self._data
        own = holder.get("PerFrameFunctionalGroupsSequence", [])[frame : frame + 1]
        groups = [*holder.get("SharedFunctionalGroupsSequence", []), *own]
        for group in groups if self.decoding.version > 2 else ():
            holder = next(iter(group.get("PixelValueTransformationSequence", [])), holder)
        return float(holder.get("RescaleSlope") or 1), float(holder.get("RescaleIntercept") or 0)

    def _padding(self, dtype: np.dtype, frame: int) -> Range | None:
        first = self._data.get("PixelPaddingValue")
        if not isinstance(first, int) or dtype == np.uint8:
            return None
        last = self._data.get("PixelPaddingRangeLimit")
        ends = np.array([first, last if isinstance(last, int) else first]).astype(dtype)
        low, high = np.sort(self._in_units(ends, frame)).tolist()
        return low, high


@cache
def _check_codec(syntax: Any) -> None:
    from pydicom.pixels import get_decoder

    try:
        decoder = get_decoder(syntax)
    except NotImplementedError:
        raise Unsupported(
            f"DICOM stored as {syntax.name} is not supported; decompress it"
        ) from None
    if syntax in _CODECS:
        with suppress(ValueError):  # another thread was first
            decoder.add_plugin("unconfound", (__name__, decode_frame.__name__))
    if not decoder.is_available:
        raise Unsupported(needs_extra("compressed DICOM files"))


# pydicom looks for the next two names in a plug-in.
DECODER_DEPENDENCIES = dict.fromkeys(_CODECS, ("imagecodecs",))


def is_available(syntax: str) -> bool:
    return is_installed("imagecodecs")


def decode_frame(frame: bytes, runner: Any) -> bytes:
    import imagecodecs

    codec, options = _CODECS[runner.transfer_syntax], {}
    if codec == "jpeg8" and runner.samples_per_pixel == 3:
        # As stored: pydicom converts the colours itself, by what the DICOM header says.
        options = {"colorspace": "RGB", "outcolorspace": "RGB"}
    values = getattr(imagecodecs, f"{codec}_decode")(frame, **options)
    runner.set_option("planar_configuration", 0)
    return values.astype(f"<u{runner.bits_allocated // 8}").tobytes()
