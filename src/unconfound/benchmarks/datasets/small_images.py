"""MNIST and CIFAR-10, as arrays in memory."""

import gzip
import pickle
import tarfile
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO, Any

import numpy as np

from unconfound.benchmarks.datasets.folders import Source
from unconfound.benchmarks.datasets.sampling import first_rows
from unconfound.data.downloads import Download, downloads_folder, fetch
from unconfound.data.examples import Examples
from unconfound.data.sources import ArrayImages
from unconfound.errors import UnconfoundError
from unconfound.stats.folds import rank_in_class

_HELD_BACK_SHARE = 6  # one image in this many


@dataclass(frozen=True)
class Pictures:
    images: np.ndarray  # uint8, N x H x W, or N x H x W x 3
    labels: np.ndarray  # class numbers

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray | slice) -> "Pictures":
        return Pictures(self.images[rows], self.labels[rows])

    def of_classes(self, classes: Sequence[int]) -> "Pictures":
        return self[np.isin(self.labels, classes)]

    def balanced(self) -> "Pictures":
        """The first images of each class, as many as the smallest class has."""
        fewest = np.unique(self.labels, return_counts=True)[1].min()
        return self[rank_in_class(self.labels) < fewest]

    def at_most(self, count: int | None) -> "Pictures":
        return self[first_rows(self.labels, count)]

    def held_back(self) -> tuple["Pictures", "Pictures"]:
        """Training and test images for a development task, which must not see the real test."""
        is_held = rank_in_class(self.labels) % _HELD_BACK_SHARE == 1
        return self[~is_held], self[is_held]

    def in_colour(self) -> np.ndarray:
        return self.images if self.images.ndim == 4 else self.images[..., None].repeat(3, axis=3)

    def examples(self, images: np.ndarray | None = None) -> Examples:
        """With `images` in place of these, if given."""
        shown = self.images if images is None else images
        return Examples(ArrayImages(shown), self.labels.astype(str))


Parts = tuple[Pictures, Pictures]  # for training, and for the test


_MNIST_ADDRESS = "https://ossci-datasets.s3.amazonaws.com/mnist/"
_MOST_MNIST_BYTES = 2**26
_MNIST_MD5 = {
    "train-images-idx3-ubyte": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
    "train-labels-idx1-ubyte": "d53e105ee54ea40749a09fcbcd1e9432",
    "t10k-images-idx3-ubyte": "9fb629c4189551a2d022fa330f9573f3",
    "t10k-labels-idx1-ubyte": "ec29112dd5afa0611ce80d1b7f02629c",
}


def _idx_file(folder: Path, name: str) -> Path:
    return folder / name if (folder / name).is_file() else folder / f"{name}.gz"


def _download_mnist() -> Path:
    folder = downloads_folder("mnist")
    for name, md5 in _MNIST_MD5.items():
        fetch(Download(f"{_MNIST_ADDRESS}{name}.gz", f"md5:{md5}"), folder)
    return folder


MNIST = Source(
    "MNIST",
    ("mnist", "MNIST", "raw", "mnist/raw", "MNIST/raw"),
    lambda folder: all(_idx_file(folder, name).is_file() for name in _MNIST_MD5),
    f"Put these files from {_MNIST_ADDRESS} in one folder: {'.gz, '.join(_MNIST_MD5)}.gz.",
    _download_mnist,
)


def read_mnist(data: Path | None) -> Parts:
    """MNIST, by LeCun, Cortes and Burges."""
    folder = MNIST.locate(data)

    def values(name: str, header: int) -> np.ndarray:
        path = _idx_file(folder, name)
        with path.open("rb") as raw:
            file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
            return np.frombuffer(file.read(_MOST_MNIST_BYTES), np.uint8, offset=header).copy()

    def part(prefix: str) -> Pictures:
        images = values(f"{prefix}-images-idx3-ubyte", 16).reshape(-1, 28, 28)
        return _checked(Pictures(images, values(f"{prefix}-labels-idx1-ubyte", 8)), 28, 28)

    try:
        return part("train"), part("t10k")
    except _DAMAGE as error:
        raise UnconfoundError(f"Cannot read {folder} as MNIST: {error}. {MNIST.advice}") from error


_ARCHIVE = Download(
    "https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz",
    "md5:c58f30108f718f92721af3b95e74349a",
)
_BATCHES = [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]
_DAMAGE = (
    *(OSError, EOFError, LookupError, TypeError, ValueError, AttributeError),
    *(pickle.UnpicklingError, tarfile.TarError, zipfile.BadZipFile, zlib.error),
)

CIFAR = Source(
    "CIFAR-10",
    ("cifar-10-batches-py", _ARCHIVE.name, "cifar10.npz", "cifar10-subset.npz"),
    lambda path: path.is_file() or (path / "test_batch").is_file(),
    f"Get {_ARCHIVE.url}, packed or unpacked, or make an .npz file with train_images "
    "(N x 32 x 32 x 3, uint8), train_labels, test_images and test_labels.",
    lambda: fetch(_ARCHIVE, downloads_folder("cifar-10")),
)


def read_cifar(data: Path | None) -> Parts:
    """CIFAR-10, by Krizhevsky: the official archive, its folder, or an .npz file."""
    path = CIFAR.locate(data)
    try:
        training, test = _read_npz(path) if path.suffix == ".npz" else _read_batches(path)
        return _checked(training, 32, 32, 3), _checked(test, 32, 32, 3)
    except _DAMAGE as error:
        raise UnconfoundError(f"Cannot read {path} as CIFAR-10: {error}. {CIFAR.advice}") from error


def _read_npz(path: Path) -> list[Pictures]:
    with np.load(path, allow_pickle=False) as arrays:
        return [Pictures(arrays[f"{p}_images"], arrays[f"{p}_labels"]) for p in ("train", "test")]


def _read_batches(path: Path) -> list[Pictures]:
    batches = {}
    if path.is_dir():
        for name in _BATCHES:
            with (path / name).open("rb") as file:
                batches[name] = _read_batch(file)
    else:
        with tarfile.open(path) as archive:
            for member in archive:
                name = member.name.rpartition("/")[2]
                if name in _BATCHES and (content := archive.extractfile(member)):
                    batches[name] = _read_batch(content)
    *training, test = (batches[name] for name in _BATCHES)
    images = np.concatenate([batch.images for batch in training])
    return [Pictures(images, np.concatenate([batch.labels for batch in training])), test]


def _read_batch(file: IO[bytes]) -> Pictures:
    batch = _ArraysOnly(file, encoding="latin1").load()
    images = batch["data"].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    return Pictures(np.ascontiguousarray(images), np.array(batch["labels"]))


class _ArraysOnly(pickle.Unpickler):
    """A pickle can name any function to be called. These may name only what builds an array."""

    def find_class(self, module: str, name: str) -> Any:
        rebuild = np.empty(0).__reduce__()[0]
        allowed = {
            ("numpy", "ndarray"): np.ndarray,
            ("numpy", "dtype"): np.dtype,
            ("numpy.core.multiarray", "_reconstruct"): rebuild,
            ("numpy._core.multiarray", "_reconstruct"): rebuild,
        }
        if (module, name) not in allowed:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}")
        return allowed[module, name]


def _checked(part: Pictures, *shape: int) -> Pictures:
    if part.images.shape != (*part.labels.shape, *shape) or part.images.dtype != np.uint8:
        raise ValueError(f"the images are not bytes in the shape {shape} with a label for each")
    if not len(part) or not np.isin(part.labels, range(10)).all():
        raise ValueError("the labels are not numbers from 0 to 9")
    return Pictures(part.images, part.labels.astype(int))


@cache
def read_small_images(name: str, data: Path | None) -> Parts:
    """`mnist` or `cifar`, read once."""
    return {"mnist": read_mnist, "cifar": read_cifar}[name](data)
