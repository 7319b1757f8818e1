import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits

from unconfound.commands.evidence import add_reference
from unconfound.pipeline.configure import make_config
from unconfound.pipeline.fit import fit_model
from unconfound.pipeline.inputs import read_data


@pytest.fixture(scope="session")
def stamped():
    """Three digits at 24 px. A 4 px stamp in the top left corner has the class's colour."""
    digits = load_digits(n_class=3)
    shapes, labels = torch.tensor(digits.images[:300] * 255 / 16), digits.target[:300]
    pixels = np.zeros((len(labels), 24, 24, 3), dtype=np.uint8)
    large = torch.nn.functional.interpolate(shapes[:, None], 14, mode="bilinear")
    pixels[:, 5:19, 5:19] = large[:, 0, ..., None].numpy()
    pixels[:, :4, :4] = 255 * np.eye(3)[labels, None, None]
    return pixels, labels


@pytest.fixture(scope="session")
def train():
    def train(X, y, method="erm", epochs=1, settings=None, **choices):
        options = make_config(method=method, epochs=epochs, settings=settings, **choices)
        fitted = fit_model(read_data(X, y, options), options)
        add_reference(fitted)
        return fitted

    return train


@pytest.fixture(scope="session")
def erm(train, stamped):
    return train(*stamped, epochs=8, settings={"gallery": 30})


@pytest.fixture(scope="session")
def auto(train, stamped):
    return train(*stamped, method="auto", epochs=8)
