"""MNIST, by LeCun, Cortes and Burges."""

from pathlib import Path

from unconfound.benchmarks.datasets.arrays import Pictures
from unconfound.benchmarks.datasets.source import Source
from unconfound.data.downloads import Download, downloads_folder, fetch
from unconfound.data.idx import read_idx
from unconfound.errors import UnconfoundError

_ADDRESS = "https://ossci-datasets.s3.amazonaws.com/mnist/"
_MD5 = {
    "train-images-idx3-ubyte": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
    "train-labels-idx1-ubyte": "d53e105ee54ea40749a09fcbcd1e9432",
    "t10k-images-idx3-ubyte": "9fb629c4189551a2d022fa330f9573f3",
    "t10k-labels-idx1-ubyte": "ec29112dd5afa0611ce80d1b7f02629c",
}


def _file(folder: Path, name: str) -> Path:
    return folder / name if (folder / name).is_file() else folder / f"{name}.gz"


def _download() -> Path:
    folder = downloads_folder("mnist")
    for name, md5 in _MD5.items():
        fetch(Download(f"{_ADDRESS}{name}.gz", f"md5:{md5}"), folder)
    return folder


MNIST = Source(
    "MNIST",
    ("mnist", "MNIST", "raw", "mnist/raw", "MNIST/raw"),
    lambda folder: all(_file(folder, name).is_file() for name in _MD5),
    f"Put these files from {_ADDRESS} in one folder: {', '.join(f'{name}.gz' for name in _MD5)}.",
    _download,
)


def read_mnist(data: Path | None) -> tuple[Pictures, Pictures]:
    """The training and the test images."""
    folder = MNIST.locate(data)

    def part(prefix: str) -> Pictures:
        images = read_idx(_file(folder, f"{prefix}-images-idx3-ubyte"))
        labels = read_idx(_file(folder, f"{prefix}-labels-idx1-ubyte"))
        if not labels.size or images.shape != (*labels.shape, 28, 28) or labels.max() > 9:
            raise UnconfoundError(
                f"The {prefix} files in {folder} are not 28 x 28 images with a digit for each. "
                f"{MNIST.advice}"
            )
        return Pictures(images, labels.astype(int))

    return part("train"), part("t10k")
