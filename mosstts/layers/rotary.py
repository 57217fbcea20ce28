"""Rotary position encoding."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

# Which two dimensions of a head turn together: i and i + size/2, or 2i and 2i + 1.
Pairing = Literal["halves", "neighbours"]


@dataclass(frozen=True)
class Rotation:
    cos: Tensor
    signed_sin: Tensor
    pairing: Pairing

    def each(self) -> list["Rotation"]:
        """One for each position."""
        return [
            Rotation(*pair, self.pairing)
            for pair in zip(self.cos.split(1, 1), self.signed_sin.split(1, 1), strict=True)
        ]

    def __call__(self, x: Tensor) -> Tensor:
        """Turn [batch, positions, heads, head_size]."""
        halves = self.pairing == "halves"
        partners = torch.unflatten(x, -1, (2, -1) if halves else (-1, 2)).flip(-2 if halves else -1)
        return torch.addcmul(x * self.cos, partners.flatten(-2), self.signed_sin)


class Rotary(nn.Module):
    frequencies: Tensor

    def __init__(self, head_size: int, base: float, pairing: Pairing, device: torch.device) -> None:
        super().__init__()
        speeds = 1.0 / base ** (torch.arange(0, head_size, 2, dtype=torch.float32, device="cpu") / head_size)
        # A negative angle gives the first of a pair the sign that its sine needs, and leaves its cosine alone.
        signed = torch.stack([-speeds, speeds], 0 if pairing == "halves" else 1).flatten()
        self.register_buffer("frequencies", signed.to(device))
        self.pairing = pairing

    def forward(self, positions: Tensor, dtype: torch.dtype) -> Rotation:
        angles = positions[..., None, None] * self.frequencies
        return Rotation(angles.cos().to(dtype), angles.sin().to(dtype), self.pairing)
