"""The places that images come from: files, arrays, PIL images and torch data sets."""

import copy
import hashlib
import io
import json
import os
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
from PIL import Image

from unconfound.data.arrays import as_numpy, channels_last, is_torch, to_pil, white_of
from unconfound.data.decoding import (
    DEFAULT_DECODING,
    Decoding,
    Source,
    Traits,
    UnreadableImage,
    decode,
    opened,
    read_traits,
)
from unconfound.data.decoding.colours import to_bytes
from unconfound.data.decoding.raster import Raster, Unsupported
from unconfound.data.formats import format_of_file
from unconfound.data.images import Images, Indices, Inputs, Size
from unconfound.errors import UnconfoundError

T = TypeVar("T")
AnyImages = TypeVar("AnyImages", bound=Images)

_ITEMS_THAT_SHOW_DEPTH = 16
_VERSIONED_FORMATS = ("TIFF", "DICOM", "HEIC", "AVIF")  # whose pixels differ among releases
_MAX_THREADS = 8
_THREADS_PAY_FROM = 8_000  # bytes in a file; below it, the time goes to Python and not to decoding


class FileImages(Images):
    def __init__(self, paths: Sequence[Path], decoding: Decoding = DEFAULT_DECODING) -> None:
        self.paths = [path if isinstance(path, Path) else Path(path) for path in paths]
        self.decoding = decoding

    def __len__(self) -> int:
        return len(self.paths)

    def name(self, index: int) -> str:
        return str(self.paths[index])

    def array(self, indices: Indices, size: Size) -> np.ndarray:
        paths = [self.paths[index] for index in indices]
        return _stack(map_files(lambda path: self._decode(path, size), paths), size)

    def digest(self, index: int) -> str:
        # Never remembered by size and date: an edit can leave both as they were.
        path = self.paths[index]
        content = file_hash(path)
        if self.decoding == DEFAULT_DECODING and format_of_file(path) not in _VERSIONED_FORMATS:
            return content
        with opened(path, self.decoding) as file:
            if not file.depends_on_decoding():
                return content
        return hashlib.sha256(
            f"{content} {json.dumps(self.decoding.to_json())}".encode()
        ).hexdigest()

    def traits(self, index: int) -> Traits:
        return read_traits(self.paths[index], self.decoding)

    def subset(self, indices: Indices) -> Self:
        part = copy.copy(self)
        part.paths = [self.paths[index] for index in indices]
        return part

    def decoded_with(self, decoding: Decoding) -> Self:
        return _with_decoding(self, decoding)

    def _decode(self, path: Path, size: Size) -> np.ndarray:
        return decode(path, size, self.decoding)


class InMemoryImages(Images):
    """Some rows of a collection. Subsets share it, and keep their rows' numbers as names."""

    first_number = 0

    def __init__(self, count: int) -> None:
        self._rows = np.arange(count)

    @abstractmethod
    def image(self, index: int) -> Image.Image: ...

    def deep_values(self, index: int) -> Raster | None:
        """The values of an array that needs a scale."""
        return None

    def __len__(self) -> int:
        return len(self._rows)

    def name(self, index: int) -> str:
        return f"image {self.first_number + self._rows[index]}"

    def array(self, indices: Indices, size: Size) -> np.ndarray:
        return _stack([decode(self.image(index), size, self.decoding) for index in indices], size)

    def digest(self, index: int) -> str:
        image = self.image(index)
        traits = read_traits(image)
        return _hash(decode(image, (traits.height, traits.width), self.decoding))

    def traits(self, index: int) -> Traits:
        return read_traits(self.image(index))

    def subset(self, indices: Indices) -> Self:
        part = copy.copy(self)
        part._rows = self._rows[np.asarray(indices, dtype=np.int64)]
        return part

    def decoded_with(self, decoding: Decoding) -> Self:
        return _with_decoding(self, decoding)


class PilImages(InMemoryImages):
    def __init__(self, images: Sequence[Image.Image]) -> None:
        super().__init__(len(images))
        self._images = list(images)

    def name(self, index: int) -> str:
        return str(getattr(self.image(index), "filename", "") or super().name(index))

    def image(self, index: int) -> Image.Image:
        return self._images[self._rows[index]]


class EncodedImages(PilImages):
    """The bytes of image files. Each is opened anew, so that no pixels stay in memory."""

    def __init__(self, files: Sequence[bytes], names: Sequence[str]) -> None:
        InMemoryImages.__init__(self, len(files))
        self._files, self._names = files, names

    def name(self, index: int) -> str:
        return self._names[self._rows[index]]

    def image(self, index: int) -> Image.Image:
        try:
            return Image.open(io.BytesIO(self._files[self._rows[index]]))
        except (OSError, Image.DecompressionBombError) as error:
            raise UnreadableImage(self.name(index), "it holds no image of a usable kind") from error


class ArrayImages(InMemoryImages):
    """N x H x W, N x H x W x C or N x C x H x W. The range is judged once, on the whole array."""

    def __init__(self, array: Any, white: int | None = None) -> None:
        self._array = channels_last(as_numpy(array))
        self.white = white or white_of(self._array)
        super().__init__(len(self._array))

    def array(self, indices: Indices, size: Size) -> np.ndarray:
        _, height, width, channels = self._array.shape
        if (height, width) != tuple(size) or channels == 4 or self._takes_scale:
            return super().array(indices, size)
        rows = self._rows[np.asarray(indices, dtype=np.int64)]
        batch = to_bytes(self._array[rows], self.white).transpose(0, 3, 1, 2)
        return np.broadcast_to(batch, (len(rows), 3, height, width)).copy()

    def digest(self, index: int) -> str:
        return _hash(self._bytes(index))

    def traits(self, index: int) -> Traits:
        return Traits(height=self._array.shape[1], width=self._array.shape[2])

    def image(self, index: int) -> Image.Image:
        return to_pil(self._bytes(index))

    def deep_values(self, index: int) -> Raster | None:
        return self._raster(index) if self._is_deep else None

    @property
    def _is_deep(self) -> bool:
        """Values up to 1 or 255 are ordinary pictures, in whatever type they come."""
        return self.white > 255 and self._array.shape[3] != 4

    @property
    def _takes_scale(self) -> bool:
        """A dim array is deep too, if the training images were of its type."""
        dtype, bands = self._array.dtype, self._array.shape[3]
        if dtype.itemsize == 1 or bands == 4 or not self.decoding.scales:
            return False
        return self._is_deep or self.decoding.scale_for(bands, dtype.kind == "f") is not None

    def _raster(self, index: int) -> Raster:
        values = self._array[self._rows[index]]
        return Raster(values, values.dtype.kind == "f", is_colour=values.shape[2] == 3)

    def _bytes(self, index: int) -> np.ndarray:
        if not self._takes_scale:
            return to_bytes(self._array[self._rows[index]], self.white)
        try:
            return np.atleast_3d(np.asarray(self._raster(index).picture(self.decoding)))
        except Unsupported as error:
            raise UnreadableImage(self.name(index), str(error)) from None


class DatasetImages(InMemoryImages):
    """A torch `Dataset` whose items are an image, or (image, label) or (image, label, group)."""

    def __init__(self, dataset: Any) -> None:
        if is_torch(dataset, "IterableDataset") or not hasattr(dataset, "__len__"):
            raise UnconfoundError(
                "The Dataset must have a length and give items by index. "
                "Collect its items in a list, or save them as image files."
            )
        super().__init__(len(dataset))
        self._dataset = dataset

    def item(self, index: int) -> Any:
        """The item as the data set gives it, without its label."""
        item = self._dataset[int(self._rows[index])]
        return item[0] if isinstance(item, tuple | list) else item

    def image(self, index: int) -> Image.Image:
        item = self.item(index)
        if isinstance(item, Image.Image):
            return item
        return _one_array(item).decoded_with(self.decoding).image(0)

    def deep_values(self, index: int) -> Raster | None:
        return _one_array(self.item(index), white=65535).deep_values(0) if self._is_deep else None

    @cached_property
    def _is_deep(self) -> bool:
        """Judged on a few items, since each may be slow to make."""
        rows = np.unique(np.linspace(0, len(self) - 1, _ITEMS_THAT_SHOW_DEPTH, dtype=int))
        arrays = (item for item in map(self.item, rows) if not isinstance(item, Image.Image))
        return any(_one_array(array).deep_values(0) for array in arrays)


def _one_array(image: Any, white: int | None = None) -> ArrayImages:
    if not (isinstance(image, np.ndarray) or is_torch(image)):
        raise UnconfoundError(
            f"A {type(image).__name__} is not an image. Give a PIL image, an array or a tensor."
        )
    return ArrayImages(as_numpy(image)[None], white)


class JoinedImages(Images):
    """Several sources, end to end."""

    def __init__(self, parts: Sequence[Images]) -> None:
        self.parts = list(parts)
        self.decoding = parts[0].decoding
        lengths = np.array([len(part) for part in parts], dtype=np.int64)
        self._part = np.repeat(np.arange(len(parts)), lengths)
        self._row = np.arange(lengths.sum()) - (lengths.cumsum() - lengths)[self._part]

    def __len__(self) -> int:
        return len(self._row)

    def locate(self, index: int) -> tuple[Images, int]:
        """The source that holds the image, and its index there."""
        return self.parts[self._part[index]], int(self._row[index])

    def name(self, index: int) -> str:
        part, row = self.locate(index)
        return part.name(row)

    def array(self, indices: Indices, size: Size) -> np.ndarray:
        wanted = np.asarray(indices, dtype=np.int64)
        batch = np.empty((len(wanted), 3, *size), dtype=np.uint8)
        for number in np.unique(self._part[wanted]):
            places = np.flatnonzero(self._part[wanted] == number)
            batch[places] = self.parts[number].array(self._row[wanted[places]], size)
        return batch

    def digest(self, index: int) -> str:
        part, row = self.locate(index)
        return part.digest(row)

    def traits(self, index: int) -> Traits:
        part, row = self.locate(index)
        return part.traits(row)

    def subset(self, indices: Indices) -> "JoinedImages":
        wanted = np.asarray(indices, dtype=np.int64)
        part = copy.copy(self)
        part._part, part._row = self._part[wanted], self._row[wanted]
        return part

    def decoded_with(self, decoding: Decoding) -> Self:
        joined = _with_decoding(self, decoding)
        joined.parts = [part.decoded_with(decoding) for part in self.parts]
        return joined


def in_memory(images: Sequence[Any]) -> Images:
    """A list of PIL images, arrays and tensors, of any sizes."""
    pictures = [image for image in images if isinstance(image, Image.Image)]
    if len(pictures) == len(images):
        return PilImages(pictures)
    # One range for all the arrays of a type, so that a dark image stays dark.
    whites: dict[str, int] = defaultdict(int)
    for image in images:
        if not isinstance(image, Image.Image):
            white = _one_array(image).white
            whites[str(image.dtype)] = max(white, whites[str(image.dtype)])
    parts = [
        PilImages([image])
        if isinstance(image, Image.Image)
        else _one_array(image, whites[str(image.dtype)])
        for image in images
    ]
    for number, part in enumerate(parts):
        part.first_number = number
    return JoinedImages(parts)


def join(parts: Sequence[Inputs]) -> Inputs:
    """All the parts in order. They must be all images, or all embeddings of one width."""
    if len(parts) == 1:
        return parts[0]
    files = [part for part in parts if isinstance(part, FileImages)]
    if len(files) == len(parts) and len({(type(part), part.decoding) for part in files}) == 1:
        joined = copy.copy(files[0])
        joined.paths = [path for part in files for path in part.paths]
        return joined
    if not parts:
        return FileImages([])
    images = [part for part in parts if isinstance(part, Images)]
    if len(images) == len(parts):
        return JoinedImages(images)
    arrays = [part for part in parts if isinstance(part, np.ndarray)]
    if images or len({array.shape[1:] for array in arrays}) > 1:
        raise UnconfoundError(
            "These inputs cannot be used together. "
            "Give images everywhere, or embeddings of the same width everywhere."
        )
    return np.concatenate(arrays)


def origin(images: Images, index: int) -> tuple[Images, int]:
    """The source that holds an image, through any joins, and its index there."""
    return origin(*images.locate(index)) if isinstance(images, JoinedImages) else (images, index)


def still_encoded(images: Images, index: int) -> Source | None:
    """What is yet to be decoded. Arrays are pixels already, and a Dataset does its own decoding."""
    part, row = origin(images, index)
    if isinstance(part, FileImages):
        return part.paths[row]
    return part.image(row) if isinstance(part, PilImages) else None


def file_hash(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UnreadableImage(str(path), str(error.strerror).lower()) from error


def map_files(work: Callable[[Path], T], paths: Sequence[Path]) -> list[T]:
    """`work` on each file, on several threads if the files are large enough to gain from it."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    threads = min(_MAX_THREADS, cores or 1, len(paths))
    if threads < 2 or _are_small(paths[:4]):
        return [work(path) for path in paths]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, paths))


def _with_decoding(images: AnyImages, decoding: Decoding) -> AnyImages:
    other = copy.copy(images)
    other.decoding = decoding
    return other


def _are_small(paths: Iterable[Path]) -> bool:
    try:
        return all(path.stat().st_size < _THREADS_PAY_FROM for path in paths)
    except (OSError, ValueError):
        return False


def _stack(images: Sequence[np.ndarray], size: Size) -> np.ndarray:
    batch = np.empty((len(images), 3, *size), dtype=np.uint8)
    for row, image in enumerate(images):
        batch[row] = image.transpose(2, 0, 1)
    return batch


def _hash(pixels: np.ndarray) -> str:
    return hashlib.sha256(repr(pixels.shape).encode() + pixels.tobytes()).hexdigest()
