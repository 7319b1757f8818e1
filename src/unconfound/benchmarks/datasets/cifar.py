"""CIFAR-10, by Krizhevsky: the official archive, its folder, or an .npz file."""

import pickle
import tarfile
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any

import numpy as np

from unconfound.benchmarks.datasets.arrays import Pictures
from unconfound.benchmarks.datasets.source import Source
from unconfound.data.downloads import Download, downloads_folder, fetch
from unconfound.errors import UnconfoundError

_ARCHIVE = Download(
    "https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz",
    "md5:c58f30108f718f92721af3b95e74349a",
)
_FOLDER = "cifar-10-batches-py"
_BATCHES = [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]
_DAMAGE = (
    *(OSError, EOFError, LookupError, TypeError, ValueError, AttributeError),
    *(pickle.UnpicklingError, tarfile.TarError, zipfile.BadZipFile, zlib.error),
)

CIFAR = Source(
    "CIFAR-10",
    (_FOLDER, _ARCHIVE.name, "cifar10.npz", "cifar10-subset.npz"),
    lambda path: path.is_file() or (path / "test_batch").is_file(),
    f"Get {_ARCHIVE.url}, packed or unpacked, or make an .npz file with train_images "
    "(N x 32 x 32 x 3, uint8), train_labels, test_images and test_labels.",
    lambda: fetch(_ARCHIVE, downloads_folder("cifar-10")),
)


def read_cifar(data: Path | None) -> tuple[Pictures, Pictures]:
    """The training and the test images."""
    path = CIFAR.locate(data)
    try:
        training, test = _read_npz(path) if path.suffix == ".npz" else _read_batches(path)
        return _checked(training), _checked(test)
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


def _checked(part: Pictures) -> Pictures:
    if part.images.shape != (*part.labels.shape, 32, 32, 3) or part.images.dtype != np.uint8:
        raise ValueError("the images are not N x 32 x 32 x 3 bytes with a label for each")
    if not len(part) or not np.isin(part.labels, range(10)).all():
        raise ValueError("the labels are not numbers from 0 to 9")
    return Pictures(part.images, part.labels.astype(int))
