"""Reads the layers of the flows and the vocoders. Sequences lie as [batch, frames, channels].

Whatever can be worked out from the weights alone is worked out while loading, in float32 on the CPU.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...kernels import sequences
from ...kernels.convolution import Convolution, Norm, Padding
from ...kernels.joining import concatenate
from ...layers.weights import Weights

Tick = Callable[[], None]  # is called often during long work, and raises to cancel it
Pad = Callable[[int], Padding]  # shares out the zeros with which a convolution keeps the length
GAIN = "parametrizations.weight.original0"
DIRECTION = "parametrizations.weight.original1"


def causal(zeros: int) -> Padding:
    return zeros, 0


def ahead(zeros: int) -> Padding:
    return 0, zeros


def centred(zeros: int) -> Padding:
    return zeros // 2, zeros - zeros // 2


class LayerNorm(nn.Module):
    weight: Tensor
    bias: Tensor

    def __init__(self, weights: Weights, width: int, eps: float = 1e-5) -> None:
        super().__init__()
        self.register_buffer("weight", weights.tensor("weight", width))
        self.register_buffer("bias", weights.tensor("bias", width))
        self.eps = eps

    @property
    def prelude(self) -> Norm:
        return Norm(self.weight, self.bias, self.eps)

    def forward(self, x: Tensor) -> Tensor:
        return self.prelude(x)


def at_least_16_bits(weights: Weights) -> Weights:
    """For the layers that are too few for int8 to save time, or whose errors no residual path would dilute."""
    if weights.placement.storage != "int8":
        return weights
    return replace(weights, placement=replace(weights.placement, storage="float16"))


def read_on_host(weights: Weights, name: str, *shape: int) -> Tensor:
    """A tensor in float32 on the CPU, or on the `meta` device if the module is built there."""
    if weights.placement.device.type != "meta":
        weights = replace(weights, placement=replace(weights.placement, device=torch.device("cpu")))
    return weights.tensor(name, *shape, dtype=torch.float32)


def derived(shape: Sequence[int], compute: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    """`compute(*tensors)`, whose result has `shape`. `joining.py` says why nothing is computed on the `meta` device."""
    if any(tensor.is_meta for tensor in tensors):
        return torch.empty(*shape, dtype=torch.float32, device="meta")
    return compute(*tensors)


def stored_shape(weights: Weights, axes: int) -> tuple[int, ...]:
    """The sizes of a layer's weight. A weight with other axes is refused when it is read."""
    shape = weights.shape(DIRECTION if DIRECTION in weights else "weight")
    return (*shape, *[1] * axes)[:axes]


def read_kernel(weights: Weights, *shape: int) -> Tensor:
    """A convolution's weight, which is stored either plainly or weight-normalised as a gain and a direction."""
    if DIRECTION not in weights:
        return read_on_host(weights, "weight", *shape)

    def scaled(gain: Tensor, direction: Tensor) -> Tensor:
        return direction.mul_(gain / direction.norm(dim=(1, 2), keepdim=True))

    return derived(shape, scaled, read_on_host(weights, GAIN, shape[0], 1, 1), read_on_host(weights, DIRECTION, *shape))


def convolution(weights: Weights, inputs: int, pad: Pad, outputs: int | None = None, dilation: int = 1) -> Convolution:
    """A convolution that keeps the length. The checkpoint tells its taps and, unless they are given, its outputs."""
    stored_outputs, _, taps = stored_shape(weights, 3)
    outputs = outputs or stored_outputs
    kernel = read_kernel(weights, outputs, inputs, taps)
    bias = read_on_host(weights, "bias", outputs)
    return sequences.convolution(kernel, bias, weights.placement, pad(dilation * (taps - 1)), dilation)


def linear(
    weights: Weights, names: str | Sequence[str], inputs: int, outputs: int | None = None, bias: bool = True
) -> Convolution:
    """One layer that computes the named projections side by side. Each has `outputs`, or as many as the first has."""
    parts = [weights / name for name in ([names] if isinstance(names, str) else names)]
    outputs = outputs or stored_shape(parts[0], 2)[0]
    matrices = [read_on_host(part, "weight", outputs, inputs) for part in parts]
    matrix = matrices.pop() if len(matrices) == 1 else concatenate(matrices)
    matrices.clear()
    biases = concatenate([read_on_host(part, "bias", outputs) for part in parts]) if bias else None
    return sequences.convolution(matrix[..., None], biases, weights.placement)


def apply_once(weights: Weights, x: Tensor, outputs: int | None = None, bias: bool = True) -> Tensor:
    """Apply a linear layer to [rows, inputs] while loading, so that its weights need not be kept."""
    outputs = outputs or stored_shape(weights, 2)[0]
    tensors = [read_on_host(weights, "weight", outputs, x.shape[1])]
    if bias:
        tensors.append(read_on_host(weights, "bias", outputs))
    return derived((len(x), outputs), F.linear, x, *tensors)


def activate_once(activation: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    return derived(x.shape, activation, x)


def time_features(times: Tensor, width: int) -> Tensor:
    """[times, width]: all the sines of a time's angles, and then all the cosines."""
    half = width // 2
    frequencies = torch.exp(torch.arange(half, dtype=torch.float32, device="cpu") * -(math.log(10000) / (half - 1)))
    angles = 1000 * times[:, None] * frequencies
    return torch.cat([angles.sin(), angles.cos()], 1)
