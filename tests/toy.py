"""Small made-up tasks."""

import numpy as np
from PIL import Image

from unconfound.pipeline.configure import make_config
from unconfound.pipeline.fit import fit_model
from unconfound.pipeline.inputs import read_data

TINY = {"widths": "4,8", "batch_size": 16, "checks": 2, "baseline": False}


def bars(count=60, classes=3, side=12, seed=0):
    """Noisy images of a bright bar, whose direction is the class."""
    random = np.random.default_rng(seed)
    labels = np.arange(count) % classes
    images = random.integers(0, 60, (count, side, side, 3), dtype=np.uint8)
    line = np.arange(2, side - 2)
    for image, label in zip(images, labels, strict=True):
        middle = side // 2 + random.integers(-1, 2)
        rows, columns = [(middle, line), (line, middle), (line, line), (line, line[::-1])][label]
        image[rows, columns] = 230
    return images, labels


def objects_on_backgrounds(labels, places, side=84, seed=0):
    """A bright patch near the centre, whose stripes are the class, on a dull coloured place."""
    random = np.random.default_rng(seed)
    colours = np.array([(20, 90, 30), (20, 40, 110), (90, 60, 30)])
    images = colours[places][:, None, None] + random.integers(0, 25, (len(labels), side, side, 3))
    stripes = np.arange(side // 2) * 24 // side % 2 * 70 + 180
    for image, label in zip(images, labels, strict=True):
        top, left = side // 4 + random.integers(-side // 10, side // 10 + 1, 2)
        patch = np.tile(stripes, (side // 2, 1))
        image[top : top + side // 2, left : left + side // 2] = (patch.T if label else patch)[
            ..., None
        ]
    return images.astype(np.uint8)


def blobs(count=90, classes=3, width=8, seed=0):
    """Embeddings: one well-separated Gaussian for each class."""
    labels = np.arange(count) % classes
    noise = np.random.default_rng(seed).normal(size=(count, width))
    return (noise + 5 * np.eye(classes, width)[labels]).astype(np.float32), labels


def write_folder(root, images, labels):
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        (root / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(root / str(label) / f"{number:03}.png")
    return root


def fit(X, y=None, *, groups=None, target=None, val=None, checkpoints=None, settings=(), **options):
    options = make_config(
        **{"method": "erm", "epochs": 2} | options, settings=TINY | dict(settings)
    )
    data = read_data(X, y, options, groups=groups, target=target, val=val)
    return fit_model(data, options, checkpoints)


def same_weights(first, second):
    first, second = first.state_dict(), second.state_dict()
    return first.keys() == second.keys() and all(first[key].equal(second[key]) for key in first)
