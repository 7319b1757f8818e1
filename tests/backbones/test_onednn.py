import pytest
import torch
from torch import nn

from unconfound.backbones.onednn import OneDnnProducts


def output_and_gradient(layer, tokens):
    tokens = tokens.clone().requires_grad_()
    output = layer(tokens.transpose(0, -2))
    return output, *torch.autograd.grad(output.square().sum(), tokens)


@pytest.mark.parametrize("shape", [(2, 5, 8), (1, 1, 8), (2, 0, 8), (5, 8), (2, 3, 5, 8)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("bias", [True, False])
def test_outputs_and_gradients_are_pytorchs_own(shape, dtype, bias):
    torch.manual_seed(0)
    layer, tokens = nn.Linear(8, 6, bias, dtype=dtype), torch.randn(shape, dtype=dtype)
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
