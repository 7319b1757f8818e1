"""The default backbone's accuracy against its time, at each image size."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from unconfound.backbones.extraction import Extractor
from unconfound.backbones.pretrained import load_backbone
from unconfound.backbones.towers import WholeImage
from unconfound.benchmarks.performance.timing import empty_cache, seconds
from unconfound.data.images import Images
from unconfound.data.reading import read_labelled
from unconfound.data.splits import class_names, encode
from unconfound.errors import UnconfoundError
from unconfound.pipeline.backbone import DEFAULT_BACKBONE
from unconfound.stats.folds import balanced_rows
from unconfound.training.devices import choose_device

_SIDES = (84, 112, 140, 168, 224)
_IMAGES = 490


def measure_resolutions(data: Path | None, device: str) -> Iterator[dict[str, Any]]:
    """A linear probe on random splits of a sample, with all of its domains pooled."""
    if data is None:
        raise UnconfoundError("This benchmark needs labelled photos. Name them with --data.")
    examples = read_labelled(data)
    labels = encode(examples.labels, class_names(examples.labels))
    rows = balanced_rows(labels, _IMAGES, np.random.default_rng(0))
    images = examples.subset(rows).inputs
    assert isinstance(images, Images)
    probe = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=500))
    splits = StratifiedShuffleSplit(20, train_size=0.5, random_state=0)
    with empty_cache():
        for side in _SIDES:
            backbone = load_backbone(DEFAULT_BACKBONE, (side, side))
            extract = partial(Extractor([WholeImage(backbone)], choose_device(device)), images)
            elapsed = seconds(extract)
            accuracy = cross_val_score(probe, extract().features, labels[rows], cv=splits).mean()
            yield {"side": side, "accuracy %": 100 * accuracy, "images/s": len(rows) / elapsed}
