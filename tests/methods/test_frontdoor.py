from dataclasses import replace

import pytest
import torch
from tiny_methods import build, gradients, make_batch, moved, normal, seeded
from torch import nn
from torch.distributions import Normal, kl_divergence
from torch.nn import functional
from torch.testing import assert_close

from unconfound.backbones.encoder import Standardiser
from unconfound.backbones.small import Cnn
from unconfound.methods import Task
from unconfound.methods.frontdoor import method as frontdoor
from unconfound.methods.frontdoor.branches import make_branch
from unconfound.methods.frontdoor.method import FrontDoor, FrontDoorSettings

SHAPE = (3, 8, 8)
BATCH = make_batch(6, shape=SHAPE)
MEDIATORS = ["dropout", "noise", "vae", "map-vae"]
HEAD = {"from_z", "from_context", "classifier"}
SMALL = {
    "branch": "strided",
    "hidden": 8,
    "mediator_dropout": 0.5,
    "noise_deviation": 0.5,
    "z_dim": 3,
    "x_deviation": 0.5,
    "decoder_width": 8,
    "warm_up": 0.25,
    "z_draws": 3,
    "context_draws": 6,
}


def small(mediator, **settings):
    settings = SMALL | settings | {"mediator": mediator}
    return build("frontdoor", shape=SHAPE, encoder=lambda: Cnn(SHAPE, (4, 4), "gelu"), **settings)


def finished(method):
    method.eval().finish([BATCH])
    return method


def parts_moved(method, batch, term=None):
    names = moved(gradients(method, batch, term))
    return {".".join(name.split(".")[: 1 if name.split(".")[0] in HEAD else 2]) for name in names}


def plain_head(method, z, context):
    """P(y | z, x') as the paper has it: one network on the concatenation."""
    weight = torch.cat([method.from_z.weight, method.from_context.weight], dim=1)
    joined = torch.cat([z, method.branch(context)], dim=1)
    return method.classifier(functional.linear(joined, weight, method.from_z.bias).relu())


@pytest.mark.parametrize("branch", ["strided", "conv3"])
@pytest.mark.parametrize("mediator", MEDIATORS)
@torch.no_grad()
def test_the_prediction_is_the_plain_double_sum(mediator, branch, monkeypatch):
    monkeypatch.setitem(frontdoor._ACTIVATIONS_AT_ONCE, "cpu", 200)  # several uneven chunks
    method, images = finished(small(mediator, branch=branch)), normal(3, *SHAPE, seed=5)
    method.classifier.weight.mul_(10)
    method.bank.copy_(method.encode_context(BATCH.context))

    def terms(image):
        code = method.mediator.encode(image)
        draws = [method.mediator.sample(code, noise) for noise in method.noise]
        return torch.cat([plain_head(method, z, x) for z in draws for x in BATCH.context.split(1)])

    logits = torch.stack([terms(image) for image in images.split(1)])
    assert_close(method(images).exp(), logits.softmax(2).mean(1))
    assert not torch.allclose(method(images).exp(), logits.mean(1).softmax(1), atol=1e-4)


@pytest.mark.parametrize("mediator", MEDIATORS)
def test_training_fits_the_head_to_one_z_and_the_same_class_image(mediator):
    method = small(mediator)
    z, _ = seeded(method.mediator.training_sample, BATCH.x, False)
    expected = functional.cross_entropy(plain_head(method, z, BATCH.context), BATCH.label)
    assert_close(seeded(method.loss, BATCH)["cross_entropy"], expected)


@pytest.mark.parametrize("mediator", ["dropout", "noise", "vae"])
@torch.no_grad()
def test_z_has_the_stated_mean_and_deviation(mediator):
    source = small(mediator).mediator
    code = normal(1, 6 if mediator == "vae" else source.width).clamp(-1, 1)
    z = source.sample(code, seeded(source.draw_noise, 5000))
    deviation = {"dropout": code.abs(), "noise": 0.5 + 0 * code, "vae": (code[:, 3:] / 2).exp()}
    assert_close(z.mean(0), source.centre(code)[0], atol=0.08, rtol=0)
    assert_close(z.std(0), deviation[mediator][0], atol=0, rtol=0.05)


@pytest.mark.parametrize("mediator", ["vae", "map-vae"])
def test_the_vae_terms_are_the_elbo_for_each_value_of_x(mediator):
    vae = small(mediator).mediator
    latent, terms = seeded(vae.training_sample, BATCH.x, True)
    mean, log_variance = vae.encode(BATCH.x).chunk(2, dim=1)
    divergence = kl_divergence(Normal(mean, (log_variance / 2).exp()), Normal(0, 1))
    likelihood = Normal(vae.decoder(latent), 0.5)
    surprise = likelihood.log_prob(likelihood.mean) - likelihood.log_prob(BATCH.x)
    assert_close(terms["kl"], divergence.sum() / BATCH.x.numel())
    assert_close(terms["reconstruction"], surprise.mean())


@pytest.mark.parametrize(("mediator", "after"), [("vae", set()), ("map-vae", {"encoder.trunk"})])
def test_the_labels_gradient_never_reaches_the_vae(mediator, after):
    assert parts_moved(small(mediator), BATCH, "cross_entropy") == HEAD | after


@pytest.mark.parametrize(
    ("mediator", "learning"),
    [
        ("dropout", HEAD),
        ("noise", HEAD),
        ("vae", {"encoder.stem", "encoder.trunk", "mediator.posterior", "mediator.decoder"}),
        ("map-vae", {"encoder.stem", "mediator.posterior", "mediator.decoder"}),
    ],
)
def test_warm_up_trains_only_the_vae_or_else_only_the_head(mediator, learning):
    method = small(mediator)
    assert parts_moved(method, replace(BATCH, progress=0.24)) == learning
    everything = learning | HEAD | {"encoder.stem", "encoder.trunk"}
    assert parts_moved(method, replace(BATCH, progress=0.25)) == everything


@pytest.mark.parametrize("branch", ["conv3", "conv5", "projection"])
def test_branches_are_fixed(branch):
    parameters = list(small("noise", branch=branch).branch.parameters())
    assert parameters
    assert not any(parameter.requires_grad for parameter in parameters)


@pytest.mark.parametrize(
    ("kind", "table", "width"),
    [
        ("conv3", [(2, 4, 32), (1, 2, 64), (1, 2, 128)], 128),
        ("conv5", [(5, 2, 32), (3, 2, 64), (3, 2, 128), (3, 2, 256), (3, 2, 512)], 512),
        ("strided", [], 48),
    ],
)
def test_branches_have_the_papers_layers(kind, table, width):
    branch = seeded(make_branch, kind, (3, 32, 32))
    layers = [layer for layer in branch.modules() if isinstance(layer, nn.Conv2d)]
    assert [(c.kernel_size[0], c.stride[0], c.out_channels) for c in layers] == table
    assert branch(normal(2, 3, 32, 32)).shape == (2, branch.width) == (2, width)


@pytest.mark.parametrize(("branch", "matters"), [("none", False), ("strided", True)])
def test_the_z_only_ablation_ignores_the_other_image(branch, matters):
    method = small("noise", branch=branch)
    first, second = (seeded(method.loss, replace(BATCH, context=c)) for c in (BATCH.x, -BATCH.x))
    assert (first != second) == matters


def test_the_bank_has_the_contexts_distribution_and_none_of_them():
    method = small("noise", context_draws=256)
    sides = torch.arange(256)[:, None] % 2 * 20
    encoded = sides + normal(*method.bank.shape).float()
    method.fill_bank(encoded)
    assert torch.cdist(method.bank.float(), encoded).min() > 0.05
    assert (method.bank - sides).mean().abs() < 0.2
    assert 0.7 < (method.bank - sides).std() < 1.3


def test_many_classes_make_the_chunks_smaller():
    task = Task(1000, (8,), (8,), "features")
    model = FrontDoor(Standardiser(8), task, FrontDoorSettings(hidden=4)).eval()
    sizes = []
    model.classifier.register_forward_hook(lambda _, __, logits: sizes.append(logits.numel()))
    assert model(torch.zeros(2, 8)).shape == (2, 1000)
    assert max(sizes) <= frontdoor._ACTIVATIONS_AT_ONCE["cpu"]
