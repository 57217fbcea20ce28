"""A convolution over whole sequences, which lie as [batch, frames, channels]. With one tap it is a linear layer.

A layer can be given a *prelude*, the norm or the activation that comes before it, so that a kernel can do both at once.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Prelude = Callable[[Tensor], Tensor]
Padding = tuple[int, int]  # the frames of zeros in front and behind, which are added after the prelude


@dataclass(frozen=True)
class Norm:
    """LayerNorm as a prelude."""

    gain: Tensor
    shift: Tensor
    eps: float

    def __call__(self, x: Tensor) -> Tensor:
        return F.layer_norm(x, self.gain.shape, self.gain, self.shift, self.eps)


@dataclass(frozen=True)
class Snake:
    """The periodic activation x + height * sin²(alpha * x) as a prelude."""

    alpha: Tensor
    height: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        return torch.addcmul(x, (x * self.alpha).sin_().square_(), self.height)


class Convolution(nn.Module):
    """A subclass holds the weights in its own way, and multiplies by them."""

    def __init__(self, shape: torch.Size, padding: Padding, dilation: int) -> None:
        super().__init__()
        self.outputs, self.inputs, self.taps = shape
        self.padding = padding
        self.dilation = dilation

    def product(self, x: Tensor, prelude: Prelude | None = None) -> Tensor:
        """The layer's output in the dtype that it was computed in, for the next layer or for attention."""
        raise NotImplementedError

    def forward(self, x: Tensor, prelude: Prelude | None = None) -> Tensor:
        """The layer's output in float32."""
        return self.product(x, prelude).float()

    def added_to(
        self, residual: Tensor, x: Tensor, prelude: Prelude | None = None, gate: Tensor | None = None
    ) -> Tensor:
        """`residual` plus the layer's output, which `gate` multiplies first."""
        output = self.product(x, prelude)
        return residual + output if gate is None else torch.addcmul(residual, output, gate)


class TorchConvolution(Convolution):
    """One matrix product with every frame's taps side by side, in the dtype of the weights.

    cuDNN's convolution would make a new plan for every length, and by default rounds float32 to TF32.
    """

    weight: Tensor  # [outputs, taps * inputs]
    bias: Tensor | None

    def __init__(self, weight: Tensor, bias: Tensor | None, padding: Padding, dilation: int) -> None:
        super().__init__(weight.shape, padding, dilation)
        self.register_buffer("weight", _taps_first(weight))
        self.register_buffer("bias", bias)
        self.widened = False  # whether float16 weights are multiplied in float32

    def product(self, x: Tensor, prelude: Prelude | None = None) -> Tensor:
        weight = self.weight.float() if self.widened else self.weight
        bias = None if self.bias is None else self.bias.to(weight.dtype)
        x = (x if prelude is None else prelude(x)).to(weight.dtype)
        if self.taps > 1:
            windows = F.pad(x, (0, 0, *self.padding)).unfold(1, self.dilation * (self.taps - 1) + 1, 1)
            x = windows[..., :: self.dilation].mT.contiguous().flatten(2)
        return F.linear(x, weight, bias)


def _taps_first(weight: Tensor) -> Tensor:
    if weight.is_meta:  # `joining.py` says why nothing is computed there
        return torch.empty(len(weight), weight[0].numel(), dtype=weight.dtype, device="meta")
    return weight.mT.flatten(1).contiguous()
