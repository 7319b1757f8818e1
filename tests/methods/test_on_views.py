"""The papers' methods on an object view and a background view."""

import numpy as np
import pytest
import tiny_backbones
import torch
import toy
from torch.distributions import MultivariateNormal, Normal

from unconfound import Classifier, UnconfoundError, commands
from unconfound.backbones.encoder import Standardiser
from unconfound.methods import Task, method_class
from unconfound.methods.background import BackgroundComponents
from unconfound.methods.csg.on_views import posterior
from unconfound.methods.csg.prior import GaussianPrior
from unconfound.methods.frontdoor.on_views import evenly_by_class
from unconfound.settings import resolve
from unconfound.training.batches import TrainingSet
from unconfound.training.feeds import ViewFeed
from unconfound.training.loop import Run
from unconfound.training.settings import TrainingSettings

pytestmark = pytest.mark.filterwarnings("ignore::unconfound.UnconfoundWarning")

WIDTH = 8


@pytest.mark.parametrize("is_independent", [False, True])
@torch.no_grad()
def test_the_posterior_is_the_evidence_times_the_prior(is_independent):
    torch.manual_seed(0)
    prior = GaussianPrior(2, 3, 0.5, 1.0, 0.7)
    prior.below_diagonal += 0.3 * torch.randn(5, 5)
    evidence, v, deviation = torch.randn(1, 2), torch.randn(1, 3), torch.tensor([0.6, 1.5])
    precision = prior.independent_precision() if is_independent else prior.precision()
    solved = posterior(prior.mean, precision, deviation**-2)
    s, log_q = solved.sample(evidence, v, 4000)

    log_prior = prior.log_independent if is_independent else prior.log_joint
    log_product = log_prior(torch.cat([s, v.expand(4000, 1, 3)], dim=-1))
    log_product += Normal(evidence, deviation).log_prob(s).sum(-1)
    assert (log_product - log_q).std() < 1e-4
    exact = MultivariateNormal(
        solved.mean(evidence, v), precision_matrix=solved.root.T @ solved.root
    )
    torch.testing.assert_close(log_q, exact.log_prob(s))


def test_components_are_white_and_too_few_to_span_the_images():
    views = torch.randn(12, 10, generator=torch.Generator().manual_seed(0))
    components = BackgroundComponents(10, 12)
    components.fit(views)
    covariance = components(views).T.cov(correction=0)
    torch.testing.assert_close(covariance, torch.diag((torch.arange(12) < 3).float()))


def test_each_class_fills_an_equal_share_of_the_bank():
    label = torch.tensor([2, 0, 0, 0, 0, 0, 0, 0, 0, 2, 0, 0])
    rows = evenly_by_class(label, 20)
    assert label[rows].bincount().tolist() == [10, 0, 10]
    assert set(rows.tolist()) == set(range(12))


class Views(ViewFeed):
    context = ViewFeed.x


def confounded(count, agreement, blocks, seed):
    """An object view that shows the label faintly and a little of the place, and a background."""
    random = np.random.default_rng(seed)
    label = np.arange(count) % 2
    place = np.where(random.random(count) < agreement, label, 1 - label)
    seen, background = random.normal(size=(2, count, WIDTH)).astype(np.float32)
    seen[:, 0] += 2.5 * label
    seen[:, 1] += 3 * place
    background[:, :4] += 4 * place[:, None]
    x = np.concatenate([{"object": seen, "background": background}[b] for b in blocks], axis=1)
    return Views(x, background, torch.device("cpu"), None), torch.tensor(label), place


def accuracy_on_counter_examples(name, **given):
    kind = method_class(name, on_views=True)
    blocks = [block for block in kind.blocks_of_views if block != "object patches"]
    (feed, label, _), (test, truth, _) = (
        confounded(1500, agreement, blocks, seed) for seed, agreement in enumerate((0.95, 0))
    )
    shape, spans = feed.vectors.shape[1:], {"background": slice(WIDTH, 2 * WIDTH)}
    named = {block: spans.get(block, slice(WIDTH)) for block in blocks}
    task = Task(2, shape, shape, "features", blocks=named, background_width=WIDTH)
    given |= {"dropout": 0, "mediator_dropout": 0, "hidden": 32, "decoder_width": 16, "checks": 1}
    given = {**kind.defaults.get("features", {}), "z_draws": 1, **given}
    torch.manual_seed(0)
    method = kind(Standardiser(*shape), task, resolve(kind.Settings, "features", given))
    method.encoder.fit(torch.from_numpy(feed.vectors))
    for part in method.modules():
        if isinstance(part, BackgroundComponents):
            part.fit(feed.background(torch.arange(len(feed))))
    data = TrainingSet(feed, label, target=confounded(1500, 0.5, blocks, 2)[0])
    Run(method, data, resolve(TrainingSettings, "features", given), 0).complete(None, None, "")
    return float((method(torch.from_numpy(test.vectors)).argmax(1) == truth).float().mean())


def test_the_independent_prior_and_the_target_s_prior_take_the_background_out():
    correlated = accuracy_on_counter_examples("csg")
    assert accuracy_on_counter_examples("csg-ind") > correlated + 0.25
    assert accuracy_on_counter_examples("csg-da") > correlated + 0.15


def test_averaging_over_backgrounds_beats_z_alone():
    alone = accuracy_on_counter_examples("frontdoor", branch="none")
    assert accuracy_on_counter_examples("frontdoor") > alone + 0.15


LABELS = np.arange(24) % 2
PIXELS = toy.objects_on_backgrounds(LABELS, LABELS)


@pytest.fixture(scope="module")
def dino(tmp_path_factory):
    return str(tiny_backbones.write_dinov2(tmp_path_factory.mktemp("towers") / "d"))


def on_views(dino, method, **settings):
    quick = {"views": True, "checks": 1, "baseline": False, "precision": "float32", "gallery": 4}
    return Classifier(method, backbone=dino, epochs=3, settings=quick | settings)


@pytest.mark.parametrize("method", ["csg-ind", "csg-da", "frontdoor"])
def test_a_model_on_views_is_an_ordinary_model(dino, method, tmp_path):
    target = PIXELS[:8] if method == "csg-da" else None
    fitted = on_views(dino, method).fit(PIXELS, LABELS, target=target)
    fitted.save(tmp_path / "model")
    expected = fitted.predict_proba(PIXELS[:3])
    loaded = Classifier.load(tmp_path / "model")
    np.testing.assert_allclose(loaded.predict_proba(PIXELS[1:2])[0], expected[1], atol=1e-5)
    explained = commands.explain(tmp_path / "model", PIXELS[:1], tmp_path / "why", copies=1)
    assert explained.explanation.views["model"].heat.max() == 1
    is_warned = any("background" in warning for warning in fitted.record_["warnings"])
    assert is_warned == (method == "csg-da")
    commands.export(tmp_path / "model", tmp_path / "model.onnx")  # It checks its own answers.


def test_a_background_that_is_not_there_is_refused(dino):
    with pytest.raises(UnconfoundError, match="reads the block 'background'"):
        on_views(dino, "csg", blocks="object").fit(PIXELS, LABELS)
    with pytest.raises(UnconfoundError, match="views=true"):
        toy.fit(*toy.blobs(), method="frontdoor", settings={"branch": "background"})


def test_auto_weighs_both_families_on_views(dino):
    labels = np.arange(160) % 2
    pixels = toy.objects_on_backgrounds(labels, labels)
    labels[::5] ^= 1  # With no held-out error, a rival would have nothing to win.
    settings = {"words": "none", "steps": 10, "checks": 1, "precision": "float32", "tune": False}
    fitted = Classifier(backbone=dino, ignore="background", epochs=3, settings=settings)
    names = [row["name"] for row in fitted.fit(pixels, labels).record_["auto"]["candidates"]]
    assert {"csg-ind", "frontdoor"} <= {name.split(",")[0] for name in names}
