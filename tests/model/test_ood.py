import numpy as np
import pytest
import torch
import toy

from unconfound.model.ood import Familiarity


def test_few_like_the_training_set_are_flagged_and_gaps_between_its_clumps_are():
    rng = np.random.default_rng(0)
    training, new = rng.normal(size=(2, 600, 20)) + 10 * (np.arange(600) % 2)[:, None]
    rule = Familiarity.from_arrays(Familiarity.fit(training).to_arrays())
    assert 0 < rule.unfamiliar(new).mean() < 0.025
    assert rule.unfamiliar(new + 5).all()
    assert len(rule.known) <= 600 / 8 and not rule.holds_rows


def test_held_out_images_widen_what_is_usual():
    training, far = np.arange(9.0)[:, None], np.array([[30.0]])
    assert Familiarity.fit(training).unfamiliar(far).all()
    assert not Familiarity.fit(training, far).unfamiliar(far - 1).any()


def test_too_few_distinct_images_give_no_rule():
    assert Familiarity.fit(np.ones((5, 3))) is None
    assert Familiarity.fit(np.eye(3)) is None
    assert Familiarity.from_arrays({}) is None


def test_format_2_keeps_its_mean_distance_to_the_three_nearest():
    known = np.array([[0], [1], [2], [3], [9]], np.float16)
    rule = Familiarity.from_arrays({"known": known, "threshold": np.array([7.0])})
    assert rule.distances(np.array([[4.0]])) == pytest.approx([2])
    assert rule.unfamiliar(np.array([[-5.9], [-6.1]])).tolist() == [False, True]


def test_the_exportable_form_agrees():
    model, x = toy.fit(*toy.blobs()).model, torch.from_numpy(toy.blobs(seed=1)[0])
    vectors = model.familiarity_vectors(x).numpy()
    for rule in (
        Familiarity.fit(vectors[:60]),
        Familiarity(vectors[:60].astype(np.float16), 2, 1),
    ):
        model.reference = rule.to_arrays()
        expected = rule.distances(vectors) / rule.threshold
        np.testing.assert_allclose(model.unfamiliarity(x), expected, atol=1e-3)
