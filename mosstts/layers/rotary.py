"""Rotary position embedding (RoPE)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

# Which two dimensions of a head turn together: i and i + size/2, or the interleaved 2i and 2i + 1.
Pairing = Literal["halves", "neighbours"]
Scaling = Callable[[Tensor], Tensor]  # changes the frequencies


@dataclass(frozen=True)
class Rotation:
    """The rotary angles of some positions, as [batch or 1, positions, 1, head_size]."""

    cos: Tensor
    signed_sin: Tensor
    pairing: Pairing

    def at(self, index: int) -> "Rotation":
        """The rotation of one of the positions."""
        position = slice(index, index + 1)
        return Rotation(self.cos[:, position], self.signed_sin[:, position], self.pairing)

    def __call__(self, x: Tensor) -> Tensor:
        """Rotate [batch, positions, heads, head_size]."""
        if self.pairing == "halves":
            partners = torch.unflatten(x, -1, (2, -1)).flip(-2)
        else:
            partners = torch.unflatten(x, -1, (-1, 2)).flip(-1)
        return torch.addcmul(x * self.cos, partners.flatten(-2), self.signed_sin)


class Rotary(nn.Module):
    frequencies: Tensor  # [head_size]

    def __init__(
        self, head_size: int, base: float, pairing: Pairing, device: torch.device, scaling: Scaling | None = None
    ) -> None:
        super().__init__()
        exponents = torch.arange(0, head_size, 2, dtype=torch.float32, device="cpu") / head_size
        frequencies = 1.0 / base**exponents
        if scaling is not None:
            frequencies = scaling(frequencies)
        # A negative angle gives the first of a pair the sign that its sine needs, and leaves its cosine alone.
        signed = torch.stack([-frequencies, frequencies], 0 if pairing == "halves" else 1)
        self.register_buffer("frequencies", signed.flatten().to(device))
        self.pairing = pairing

    def forward(self, positions: Tensor, dtype: torch.dtype) -> Rotation:
        angles = positions[..., None, None] * self.frequencies
        return Rotation(angles.cos().to(dtype), angles.sin().to(dtype), self.pairing)


def llama3_scaling(frequencies: Tensor) -> Tensor:
    """Slows a frequency 8 times if it turns less than once in 8192 positions, and keeps one that turns 4 times."""
    turns = frequencies * (8192 / (2 * math.pi))
    kept = ((turns - 1) / 3).clamp(0, 1)
    return frequencies * (kept + (1 - kept) / 8)
