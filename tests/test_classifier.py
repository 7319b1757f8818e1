import pickle
import random
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
import toy
from PIL import Image
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from unconfound import Classifier, UnconfoundError, UnconfoundWarning

QUICK = {"baseline": False, "checks": 1, "lr": 0.02, "hidden": 16, "gallery": 6}

EXCEPTIONS = {
    "check_dtype_object": "Bad input raises UnconfoundError, a ValueError, never a TypeError.",
}


def quick(method="erm", **parameters):
    return Classifier(method, **{"epochs": 8, "settings": QUICK} | parameters)


@pytest.mark.filterwarnings("ignore::unconfound.UnconfoundWarning")
@parametrize_with_checks([quick()], expected_failed_checks=lambda _: EXCEPTIONS, xfail_strict=True)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_it_works_in_pipelines_and_searches():
    X, y = toy.blobs()
    assert (
        cross_val_score(make_pipeline(StandardScaler(), quick(epochs=30)), X, y, cv=2).min() > 0.9
    )
    search = GridSearchCV(quick(epochs=20), {"method": ["erm", "frontdoor"]}, cv=2).fit(X, y)
    assert search.score(X, y) > 0.9


@pytest.mark.parametrize(
    "names",
    [[10, 2, 7], ["10", "2", "007"], [1.0, 3.0, 2.0], ["b", "NA", "é"], ["e\u0301", "b", "c"]],
)
def test_labels_come_back_as_they_were_given(names, tmp_path):
    X, y = toy.blobs()
    labels = np.array(names)[y]
    classifier = quick(epochs=20).fit(X, labels)
    classifier.save(tmp_path / "model")
    for model in (classifier, Classifier.load(tmp_path / "model")):
        assert model.classes_.tolist() == sorted(names)
        assert model.predict(X).dtype == labels.dtype
        assert model.score(X, labels) > 0.95


def test_every_form_of_the_same_images_gives_the_same_model(tmp_path):
    images, labels = toy.bars(count=24)
    order = np.argsort(labels, kind="stable")
    images, labels = images[order], labels[order]
    folder = toy.write_folder(tmp_path, images, labels)
    tensors = torch.from_numpy(images).permute(0, 3, 1, 2) / 255
    forms = [
        (images, labels),
        (folder,),
        (sorted(folder.glob("*/*.png")), labels),
        ([Image.fromarray(image) for image in images], pd.Series(labels)),
        (torch.utils.data.TensorDataset(tensors, torch.from_numpy(labels)),),
    ]
    answers = [quick(epochs=1).fit(*form).predict_proba(form[0]) for form in forms]
    for other in answers[1:]:
        np.testing.assert_allclose(other, answers[0], atol=1e-4)


@pytest.mark.parametrize("finetune", [False, True])
def test_a_module_of_ones_own_is_a_backbone_and_stays_untouched(finetune, tmp_path):
    module = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3), torch.nn.ReLU())
    before = module[0].weight.clone()
    images, labels = toy.bars(count=24)
    classifier = quick(backbone=module, finetune=finetune, epochs=1).fit(images, labels)
    classifier.save(tmp_path)
    assert module[0].weight.equal(before)
    loaded = Classifier.load(tmp_path, backbone=module)
    for other in (loaded, pickle.loads(pickle.dumps(classifier))):
        np.testing.assert_allclose(
            other.predict_proba(images), classifier.predict_proba(images), atol=1e-6
        )
    with pytest.raises(UnconfoundError, match="same module"):
        Classifier.load(tmp_path).predict(images)


def test_transform_gives_the_semantic_factor():
    X, y = toy.blobs()
    settings = {"s_dim": 5, "baseline": False}
    assert Classifier("csg", epochs=1, settings=settings).fit_transform(X, y).shape == (90, 5)


def test_global_state_is_left_as_it_was(tmp_path):
    def state():
        generators = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist()
        return generators, random.getstate(), torch.get_num_threads(), torch.is_grad_enabled()

    images, labels = toy.bars()
    before = state()
    classifier = Classifier(ignore="colour", epochs=1).fit(images, labels, target=images[:30])
    classifier.save(tmp_path)
    Classifier.load(tmp_path).predict(images)
    assert state() == before


def test_a_model_is_saved_even_if_its_images_have_gone(tmp_path):
    classifier = quick(epochs=1).fit(toy.write_folder(tmp_path / "data", *toy.bars(count=12)))
    shutil.rmtree(tmp_path / "data")
    with pytest.warns(UnconfoundWarning, match="no pictures"):
        classifier.save(tmp_path / "model")
    assert Classifier.load(tmp_path / "model").classes_.tolist() == ["0", "1", "2"]


def test_a_target_too_small_to_adapt_to_is_left_out_with_a_warning():
    X, y = toy.blobs()
    with pytest.warns(UnconfoundWarning, match="not used"):
        assert "adapt" not in quick().fit(X, y, target=X[:5]).record_["recipe"]


def test_a_class_of_one_is_trained_on_and_named_as_not_validated():
    X, y = toy.blobs()
    y[0] = 9
    classifier = quick().fit(X, y)
    assert classifier.classes_.tolist() == [0, 1, 2, 9]
    assert classifier.record_["validation"]["not_validated"] == ["9"]


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({"method": "csg-da"}, {}, "--target"),
        ({"method": "groupdro"}, {}, "needs groups"),
        ({"ignore": "colour"}, {}, "need images"),
        ({}, {"target": np.zeros((5, 3))}, "embeddings of length 3"),
        ({}, {"val": (np.zeros((2, 8)), [0, 7])}, "not among"),
    ],
)
def test_what_cannot_be_trained_is_explained(parameters, arguments, message):
    with pytest.raises(UnconfoundError, match=message):
        quick(**parameters).fit(*toy.blobs(), **arguments)
