"""A backbone's float32 matrix products, in oneDNN."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.backends.cpu import get_cpu_capability
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode


class OneDnnProducts(TorchFunctionMode):
    """Within this context and thread, linear layers on CPU tokens run in oneDNN, given AVX-512.

    PyTorch's default is MKL, which is half as fast on AMD processors with AVX-512. With AVX2 the
    two are level, and changing the layout would make a training step a third longer. It is a
    context and not a layer, so that exported graphs keep their plain products.
    """

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if func is F.linear and not kwargs and _suits(*args[:2]):
            return _linear(*args)
        return func(*args, **kwargs or {})


def _linear(tokens: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if bias is not None and bias.requires_grad and not weight.requires_grad:
        # For the bias's gradient, oneDNN would compute the frozen weight's too.
        return F.linear(tokens.to_mkldnn(), weight).to_dense() + bias
    return F.linear(tokens.to_mkldnn(), weight, bias).to_dense()


def _suits(tokens: Tensor, weight: Tensor) -> bool:
    is_plain = all(t.is_cpu and t.dtype == torch.float32 for t in (tokens, weight))
    is_matrix_on_tokens = (tokens.ndim, weight.ndim) == (3, 2) and tokens.numel() > 0
    pays = torch.backends.mkldnn.is_available() and get_cpu_capability() == "AVX512"
    return is_plain and is_matrix_on_tokens and pays
