"""The vocoder's convolutions that change the length. Each runs as a plain one over frames that are folded together."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...kernels import sequences
from ...kernels.convolution import Prelude
from ...kernels.joining import concatenate
from ...layers.weights import Weights
from .layers import derived, read_kernel, read_on_host, stored_shape


class Upsampling(nn.Module):
    """Multiplies the length by `rate`. One frame of the convolution's output holds `rate` new frames side by side."""

    def __init__(self, weights: Weights, kernel: Tensor, rate: int, reads: list[tuple[int, int, int]]) -> None:
        """For each (phase, offset, tap) in `reads`, new frame rate * t + phase gets that tap of frame t + offset."""
        super().__init__()
        outputs, inputs, _ = kernel.shape
        offsets = [offset for _, offset, _ in reads]
        before = max(0, -min(offsets))
        after = max(0, *offsets)
        shape = (rate * outputs, inputs, before + 1 + after)

        def by_phase(kernel: Tensor) -> Tensor:
            folded = kernel.new_zeros(rate, outputs, *shape[1:])
            for phase, offset, tap in reads:
                folded[phase, :, :, before + offset] += kernel[:, :, tap]
            return folded.view(shape)

        bias = concatenate([read_on_host(weights, "bias", outputs)] * rate)
        self.layer = sequences.convolution(derived(shape, by_phase, kernel), bias, weights.placement, (before, after))
        self.outputs = outputs

    @classmethod
    def transposed(cls, weights: Weights, inputs: int, rate: int) -> "Upsampling":
        """A transposed convolution with a stride of `rate`."""
        _, outputs, taps = stored_shape(weights, 3)
        padding = (taps - rate) // 2
        reads = [((tap - padding) % rate, -((tap - padding) // rate), tap) for tap in range(taps)]
        return cls(weights, read_kernel(weights, inputs, outputs, taps).transpose(0, 1), rate, reads)

    @classmethod
    def repeating(cls, weights: Weights, inputs: int, rate: int) -> "Upsampling":
        """Each frame is repeated `rate` times, and a causal convolution follows."""
        outputs, _, taps = stored_shape(weights, 3)
        reads = [(phase, (phase + tap - taps + 1) // rate, tap) for phase in range(rate) for tap in range(taps)]
        return cls(weights, read_kernel(weights, outputs, inputs, taps), rate, reads)

    def forward(self, x: Tensor, prelude: Prelude) -> Tensor:
        return self.layer(x, prelude).reshape(len(x), -1, self.outputs)


class Downsampling(nn.Module):
    """A convolution with a stride. Its kernel spans two strides, or one frame if the stride is 1."""

    def __init__(self, weights: Weights, inputs: int, outputs: int, stride: int, zeros_in_front: int) -> None:
        super().__init__()
        self.stride = stride
        self.strides_spanned = min(stride, 2)
        self.zeros_in_front = zeros_in_front
        shape = (outputs, stride * inputs, self.strides_spanned)

        def folded(kernel: Tensor) -> Tensor:
            return torch.unflatten(kernel, 2, (-1, stride)).permute(0, 3, 1, 2).reshape(shape)

        kernel = derived(shape, folded, read_kernel(weights, outputs, inputs, self.strides_spanned * stride))
        self.layer = sequences.convolution(kernel, read_on_host(weights, "bias", outputs), weights.placement)

    def forward(self, x: Tensor, frames: int) -> Tensor:
        """The first `frames` of the output."""
        needed = (frames + self.strides_spanned - 1) * self.stride
        padded = F.pad(x, (0, 0, self.zeros_in_front, needed - self.zeros_in_front - x.shape[1]))
        return self.layer(padded.reshape(len(x), -1, self.layer.inputs))
