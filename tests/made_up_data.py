"""A few random images, laid out as the public data sets are."""

import gzip
import struct
from types import SimpleNamespace

import numpy as np
from PIL import Image

from unconfound.data.hints import NO_HINTS
from unconfound.data.reading import read_labelled

PACS_STYLES = ("art_painting", "cartoon", "photo", "sketch")


def idx_bytes(array):
    return (
        struct.pack(f">3sB{array.ndim}I", b"\0\0\x08", array.ndim, *array.shape) + array.tobytes()
    )


def write_mnist(folder, per_class=12):
    """Each digit is a blot in the middle columns. Training blots are odd, and test blots even."""
    folder.mkdir(parents=True)
    rng = np.random.default_rng(0)
    for prefix, count, parity in (("train", 10 * per_class, 1), ("t10k", 41, 0)):
        labels = (np.arange(count) % 10).astype(np.uint8)
        images = np.zeros((count, 28, 28), dtype=np.uint8)
        for image, label in zip(images, labels, strict=True):
            image[4 : 8 + label, 12:16] = 2 * rng.integers(100, 127, (4 + label, 4)) + parity
        (folder / f"{prefix}-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx_bytes(images)))
        (folder / f"{prefix}-labels-idx1-ubyte").write_bytes(idx_bytes(labels))
    return folder


def write_cifar(path, per_class=12):
    rng, arrays = np.random.default_rng(0), {}
    for part, count in (("train", 10 * per_class), ("test", 40)):
        arrays[f"{part}_images"] = rng.integers(10, 245, (count, 32, 32, 3), dtype=np.uint8)
        arrays[f"{part}_labels"] = np.arange(count) % 10
    np.savez(path, **arrays)
    return path


def write_image(path, level, side=16):
    """Noise around one grey level, different for every path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(list("/".join(path.parts[-4:]).encode()))
    pixels = level + rng.integers(0, 20, (side, side, 3))
    Image.fromarray(pixels.astype(np.uint8)).save(path, "PNG" if path.suffix == ".png" else "JPEG")
    return path


def write_classes(folder, classes, per_class=4, suffix=".jpg"):
    """Brightness tells the classes apart."""
    for number, name in enumerate(classes):
        for index in range(per_class):
            write_image(folder / name / f"{index}{suffix}", 220 * number // len(classes))
    return folder


def write_domains(folder, domains=PACS_STYLES, classes=("dog", "horse"), per_class=4):
    for domain in domains:
        write_classes(folder / domain, classes, per_class)
    return folder


def read_as_lists(data, hints=NO_HINTS):
    """What `read_labelled` gives for a folder or a list, in a form that compares with `==`."""
    examples = read_labelled(data, hints=hints)
    columns = {name: getattr(examples, name) for name in ("labels", "groups", "splits", "subjects")}
    return SimpleNamespace(
        **{name: None if own is None else own.tolist() for name, own in columns.items()},
        paths=examples.inputs.paths,
        attributes={name: own.tolist() for name, own in examples.attributes.items()},
    )
