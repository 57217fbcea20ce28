"""The float32 layers of the networks that read a reference, and of the watermark.

Chatterbox has no config, so each layer is told its inputs and takes its other sizes from its tensors.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...core.errors import CheckpointError
from ...kernels.linear import Dense
from ...layers.weights import Weights

NORM_EPS = 1e-5


def size_of(weights: Weights, name: str, axis: int) -> int:
    """A tensor's length along an axis. One that lacks the axis is refused later, when its whole shape is claimed."""
    shape = weights.shape(name)
    return max(1, shape[axis]) if axis < len(shape) else 1


def dense(weights: Weights, inputs: int, outputs: int | None = None) -> Dense:
    outputs = outputs or size_of(weights, "weight", 0)
    return Dense(weights.tensor("weight", outputs, inputs), _bias(weights, outputs))


class SameConvolution(nn.Module):
    """A convolution that keeps the length but for its stride. It has as many axes as `stride`."""

    weight: Tensor
    bias: Tensor | None

    def __init__(
        self,
        weights: Weights,
        inputs: int,
        outputs: int | None = None,
        stride: tuple[int, ...] = (1,),
        dilation: int = 1,
        groups: int = 1,
    ) -> None:
        super().__init__()
        self.outputs = outputs or size_of(weights, "weight", 0)
        kernel = [size_of(weights, "weight", 2 + axis) | 1 for axis in range(len(stride))]  # only odd ones fit
        self.register_buffer("weight", weights.tensor("weight", self.outputs, inputs // groups, *kernel))
        self.register_buffer("bias", _bias(weights, self.outputs))
        self.stride = stride
        self.padding = [dilation * (size // 2) for size in kernel]
        self.dilation = dilation
        self.groups = groups

    def forward(self, x: Tensor) -> Tensor:
        convolve = F.conv1d if len(self.stride) == 1 else F.conv2d
        return convolve(x, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups)


class BatchNorm(nn.Module):
    """Batch norm with its stored statistics."""

    mean: Tensor
    variance: Tensor
    weight: Tensor | None
    bias: Tensor | None

    def __init__(self, weights: Weights, width: int, affine: bool = True) -> None:
        super().__init__()
        self.register_buffer("mean", weights.tensor("running_mean", width))
        self.register_buffer("variance", weights.tensor("running_var", width))
        self.register_buffer("weight", weights.tensor("weight", width) if affine else None)
        self.register_buffer("bias", weights.tensor("bias", width) if affine else None)

    def forward(self, x: Tensor) -> Tensor:
        return F.batch_norm(x, self.mean, self.variance, self.weight, self.bias, eps=NORM_EPS)


@contextmanager
def without_cudnn() -> Iterator[None]:
    """Convolve with PyTorch's own kernels on a card.

    cuDNN rounds float32 to TF32, which can change a speech token. It also plans each new length for a single use.
    """
    was_enabled = torch.backends.cudnn.enabled
    torch.backends.cudnn.enabled = False
    try:
        yield
    finally:
        torch.backends.cudnn.enabled = was_enabled


def finite_on_cpu(values: Tensor, network: str) -> Tensor:
    """Fetch a network's result. In float32 only damaged weights make it infinite."""
    values = values.cpu()
    if not values.isfinite().all():
        raise CheckpointError(f"Chatterbox's {network} gave values that are not finite. Download the model again.")
    return values


def _bias(weights: Weights, outputs: int) -> Tensor | None:
    return weights.tensor("bias", outputs) if "bias" in weights else None
