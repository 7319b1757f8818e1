"""What every baseline owes to the rest of the library."""

from dataclasses import replace

import pytest
import torch
from tiny_methods import build, gradients, make_batch, normal, seeded
from torch.testing import assert_close

from unconfound.methods import TargetBatch

BASELINES = ["cnbb", "dann", "dan", "cdan", "mdd", "groupdro", "dfr"]
each_baseline = pytest.mark.parametrize("name", BASELINES)


@each_baseline
def test_it_predicts_with_the_same_network_as_erm(name):
    x = normal(5, 4)
    assert_close(build(name, hidden=8).eval()(x), build("erm", hidden=8).eval()(x))


@each_baseline
@pytest.mark.parametrize("classes", [2, 1000])
@pytest.mark.parametrize("in_bfloat16", [False, True])
def test_a_batch_of_two_gives_finite_float32_terms(name, classes, in_bfloat16):
    method, batch = build(name, classes=classes, hidden=8), make_batch(2, classes=classes)
    with torch.autocast("cpu", torch.bfloat16, enabled=in_bfloat16):
        terms = seeded(method.loss, batch)
    assert all(term.dtype == torch.float32 and term.ndim == 0 for term in terms.values())
    sum(terms.values()).backward()
    assert all(parameter.grad.isfinite().all() for parameter in method.parameters())
    method.eval().finish([batch])
    assert method(batch.x).isfinite().all()


@each_baseline
def test_it_builds_without_memory(name):
    with torch.device("meta"):
        method = build(name, classes=1000, hidden=8)
    assert all(tensor.is_meta for tensor in method.state_dict().values())


@each_baseline
def test_cues_that_explain_the_labels_leave_the_classifier_nothing_to_learn(name):
    method, batch = build(name, hidden=8), make_batch()
    explained = replace(batch, offset=50 * torch.eye(3)[batch.label])
    assert gradients(method, batch)["classifier.weight"].abs().max() > 1e-3
    assert gradients(method, explained)["classifier.weight"].abs().max() < 1e-9


@pytest.mark.parametrize("name", ["dann", "dan", "cdan", "mdd"])
def test_adaptation_ramps_up_from_nothing(name):
    def on_the_neck(progress, shift):
        batch = make_batch(progress=progress, target=TargetBatch(normal(6, 4) + shift))
        return gradients(build(name, hidden=8, dropout=0), batch)["neck.0.weight"]

    assert torch.equal(on_the_neck(0, shift=1), on_the_neck(0, shift=3))
    assert not torch.equal(on_the_neck(0.5, shift=1), on_the_neck(0.5, shift=3))
