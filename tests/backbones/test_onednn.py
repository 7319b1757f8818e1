import pytest
import torch
from torch import nn

from unconfound.backbones import onednn
from unconfound.backbones.onednn import OneDnnProducts


@pytest.fixture(autouse=True)
def with_avx512(monkeypatch):
    monkeypatch.setattr(onednn, "get_cpu_capability", lambda: "AVX512")


def output_and_gradient(layer, tokens):
    tokens = tokens.clone().requires_grad_()
    output = layer(tokens.transpose(0, -2))
    learnt = [parameter for parameter in layer.parameters() if parameter.requires_grad]
    return output, *torch.autograd.grad(output.square().sum(), [tokens, *learnt])


@pytest.mark.parametrize("shape", [(2, 5, 8), (1, 1, 8), (2, 0, 8), (5, 8), (2, 3, 5, 8)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("is_frozen", [True, False])
def test_outputs_and_gradients_are_pytorchs_own(shape, dtype, bias, is_frozen):
    torch.manual_seed(0)
    layer, tokens = nn.Linear(8, 6, bias, dtype=dtype), torch.randn(shape, dtype=dtype)
    layer.weight.requires_grad_(not is_frozen)
    with OneDnnProducts():
        ours = output_and_gradient(layer, tokens)
    torch.testing.assert_close(ours, output_and_gradient(layer, tokens))


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="PyTorch has no oneDNN here")
def test_onednn_runs_only_within_the_context():
    layer, tokens = nn.Linear(8, 6), torch.randn(2, 5, 8)
    with OneDnnProducts():
        within = layer(tokens)
    assert "ToDense" in within.grad_fn.name()
    assert "ToDense" not in layer(tokens).grad_fn.name()


def test_without_avx512_the_products_stay_pytorchs_own(monkeypatch):
    monkeypatch.setattr(onednn, "get_cpu_capability", lambda: "AVX2")
    with OneDnnProducts():
        assert "ToDense" not in nn.Linear(8, 6)(torch.randn(2, 5, 8)).grad_fn.name()
