"""Training one method in several processes, with the result that one process would get."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.parallel import DistributedDataParallel
from torch.overrides import TorchFunctionMode

from unconfound.distributed import total, world_size
from unconfound.methods.base import Method
from unconfound.methods.batch import Batch

Loss = Callable[[Batch], dict[str, Tensor]]


def shared_loss(method: Method) -> Loss:
    """The method's loss, with gradients and BatchNorm statistics shared between processes."""
    if world_size() == 1:
        return method.loss
    # Warm-up phases leave some parameters without a gradient.
    return DistributedDataParallel(_LossModule(method), find_unused_parameters=True)


class _LossModule(nn.Module):
    """DDP watches `forward`, which in a method is the prediction."""

    def __init__(self, method: Method) -> None:
        super().__init__()
        self.method = method
        self.has_batch_norm = any(isinstance(module, _BatchNorm) for module in method.modules())

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        if not self.has_batch_norm:
            return self.method.loss(batch)
        with _SharedBatchNorm():
            return self.method.loss(batch)


class _SharedBatchNorm(TorchFunctionMode):
    """PyTorch's SyncBatchNorm needs GPUs, and loses the activations that timm fuses into norms."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is functional.batch_norm and kwargs["training"]:
            function = _batch_norm_over_processes
        return function(*args, **(kwargs or {}))


def _batch_norm_over_processes(
    x: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> Tensor:
    values = x.float().movedim(1, -1)
    rows = values.flatten(0, -2)
    count = total(rows.new_tensor(len(rows)))
    mean = total(rows.sum(0)) / count
    variance = total((rows - mean).square().sum(0)) / count
    if running_mean is not None and running_var is not None:
        with torch.no_grad():
            running_mean.lerp_(mean, momentum)
            running_var.lerp_(variance * count / (count - 1), momentum)
    values = (values - mean) * (variance + eps).rsqrt()
    if weight is not None and bias is not None:
        values = values * weight + bias
    return values.movedim(-1, 1).to(x.dtype)
