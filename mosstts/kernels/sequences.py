"""Chooses the kernels of the layers that take a whole sequence at once, as a flow's and a vocoder's do."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from .convolution import Convolution, Padding, TorchConvolution
from .cpu import probe as cpu_probe
from .cpu import sequence_layout
from .cpu.convolution import CpuConvolution
from .cpu.full_attention import attend_all
from .placement import Placement

MAX_SCORES_PER_TICK = 1 << 26  # a CPU takes about a fifth of a second for so many of attention's scores
# Whole numbers of 16 bits are about as exact as float16, and multiply twice as fast.
CPU_NUMBERS = {"float32": sequence_layout.FLOATS, "float16": sequence_layout.SHORTS, "int8": sequence_layout.BYTES}


def convolution(
    weight: Tensor, bias: Tensor | None, placement: Placement, padding: Padding = (0, 0), dilation: int = 1
) -> Convolution:
    """`weight` is [outputs, inputs, taps]. It and `bias` are in float32, on the CPU or the `meta` device."""
    library = cpu_probe.library_for(placement)
    _, inputs, taps = weight.shape
    is_plain_product = placement.storage == "float32" and taps == 1  # PyTorch's BLAS is the faster one for that
    if library is not None and not is_plain_product and inputs <= sequence_layout.MAX_INPUTS:
        return CpuConvolution(library, CPU_NUMBERS[placement.storage], weight, bias, padding, dilation)
    device = placement.device
    dtype = torch.float32 if device.type == "cpu" else getattr(torch, placement.storage)
    bias = None if bias is None else bias.to(device, dtype)
    return TorchConvolution(weight.to(device, dtype), bias, padding, dilation)


class SelfAttention:
    """Attention without a mask. No device holds all of its scores at once."""

    def __init__(self, heads: int, head_size: int, placement: Placement) -> None:
        self.heads = heads
        self.head_size = head_size
        may_round = placement.storage != "float32" and head_size == sequence_layout.HEAD_SIZE
        self._library = cpu_probe.library_for(placement) if may_round else None

    def __call__(self, qkv: Tensor, tick: Callable[[], None]) -> Tensor:
        """From [batch, frames, queries and keys and values] to [batch, frames, heads * head_size]."""
        if self._library is not None:
            return attend_all(self._library, qkv.contiguous(), self.heads, tick)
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
