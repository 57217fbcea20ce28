"""Chooses the kernels of the layers that take a whole sequence at once, as a flow's and a vocoder's do."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from .convolution import Convolution, Padding, TorchConvolution
from .placement import Placement

MAX_SCORES_PER_TICK = 1 << 26  # a CPU takes about a fifth of a second for so many of attention's scores


def convolution(
    weight: Tensor, bias: Tensor | None, placement: Placement, padding: Padding = (0, 0), dilation: int = 1
) -> Convolution:
    """`weight` is [outputs, inputs, taps]. It and `bias` are in float32, on the CPU or the `meta` device."""
    device = placement.device
    dtype = torch.float32 if device.type == "cpu" else getattr(torch, placement.storage)
    bias = None if bias is None else bias.to(device, dtype)
    return TorchConvolution(weight.to(device, dtype), bias, padding, dilation)


class SelfAttention:
    """Attention without a mask. No device holds all of its scores at once."""

    def __init__(self, heads: int, head_size: int, placement: Placement) -> None:
        self.heads = heads
        self.head_size = head_size

    def __call__(self, qkv: Tensor, tick: Callable[[], None]) -> Tensor:
        """From [batch, frames, queries and keys and values] to [batch, frames, heads * head_size]."""
        batch, frames, _ = qkv.shape
        heads = qkv.contiguous().view(batch, frames, 3, self.heads, self.head_size).permute(2, 0, 3, 1, 4)
        if qkv.device.type == "mps":
            heads = heads.contiguous()  # torch 2.8's MPS kernel ignores the queries' strides (pytorch issue 163597)
        group = self.heads if qkv.is_cuda else max(1, MAX_SCORES_PER_TICK // (batch * frames * frames))
        mixed = []
        for queries, keys, values in heads.split(group, 2):
            tick()
            mixed.append(F.scaled_dot_product_attention(queries, keys, values).transpose(1, 2))
        return (mixed[0] if len(mixed) == 1 else torch.cat(mixed, 2)).flatten(2)
