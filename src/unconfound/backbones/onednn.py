"""A backbone's float32 matrix products, in oneDNN."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode


class OneDnnProducts(TorchFunctionMode):
    """Within this context and thread, linear layers on CPU tokens run in oneDNN.

    PyTorch's default is MKL, which is half as fast on AMD processors with AVX-512. It is a context
    and not a layer, so that exported graphs keep their plain products.
    """

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if func is F.linear and not kwargs and _suits(*args[:2]):
            return func(args[0].to_mkldnn(), *args[1:]).to_dense()
        return func(*args, **kwargs or {})


def _suits(tokens: Tensor, weight: Tensor) -> bool:
    is_plain = all(t.is_cpu and t.dtype == torch.float32 for t in (tokens, weight))
    is_matrix_on_tokens = (tokens.ndim, weight.ndim) == (3, 2) and tokens.numel() > 0
    return is_plain and is_matrix_on_tokens and torch.backends.mkldnn.is_available()
