"""Models saved by earlier releases still open, and still give the same answers.

The folders here are never made again. A change that breaks them needs a migration.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from unconfound import Classifier
from unconfound.methods import method_names

HERE = Path(__file__).parent
MODELS = sorted(path.parent for path in HERE.glob("format-*/*/model.json"))


@pytest.mark.parametrize("folder", MODELS, ids=lambda folder: str(folder.relative_to(HERE)))
def test_a_released_model_predicts_as_it_did(folder):
    expected = json.loads((folder / "expected.json").read_text())
    classifier = Classifier.load(folder, device="cpu")
    probabilities = classifier.predict_proba(np.array(expected["inputs"]))
    assert classifier.classes_.tolist() == expected["classes"]
    np.testing.assert_allclose(probabilities, expected["probabilities"], atol=1e-4)


def test_every_method_has_a_released_model():
    saved = {json.loads((folder / "model.json").read_text())["method"]["name"] for folder in MODELS}
    assert saved == set(method_names())
