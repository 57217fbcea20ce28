"""Matrices of 8 and 4 bits, in a plain form that is the same on every device."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from .joining import concatenate

GROUP = 32  # neighbouring inputs that share an int4 scale
ROWS_AT_ONCE = 512  # bounds the float32 temporaries
MIN_SCALE = 1e-20  # stands in for the scale of a row of zeros


class Int8(NamedTuple):
    """weight = value * scale"""

    values: Tensor  # [outputs, inputs], int8
    scales: Tensor  # [outputs], bfloat16

    @classmethod
    def rounded(cls, weight: Tensor) -> Int8:
        if weight.is_meta:
            return cls(_meta(torch.int8, *weight.shape), _meta(torch.bfloat16, len(weight)))

        def of_rows(rows: Tensor) -> Int8:
            scales = (rows.abs().amax(1) / 127).clamp(min=MIN_SCALE).bfloat16()
            values = rows.div_(scales[:, None]).round_().clamp_(-127, 127)
            return cls(values.to(torch.int8), scales)

        return _in_pieces(of_rows, weight)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.values), self.values.shape[1]

    def dense(self, dtype: torch.dtype) -> Tensor:
        return self.values.to(dtype).mul_(self.scales[:, None])


class Int4(NamedTuple):
    """weight = (level - 8) * scale + middle, with levels from 0 to 15"""

    pairs: Tensor  # [outputs, inputs / 2], uint8; the even input's level is in the high four bits
    scales: Tensor  # [outputs, inputs / GROUP], bfloat16
    middles: Tensor  # likewise

    @classmethod
    def of_levels(cls, levels: Tensor, scales: Tensor, middles: Tensor) -> Int4:
        levels = levels.to(torch.uint8)
        return cls(levels[:, ::2] << 4 | levels[:, 1::2], scales.bfloat16(), middles.bfloat16())

    @classmethod
    def rounded(cls, weight: Tensor) -> Int4:
        if weight.is_meta:
            outputs, inputs = weight.shape
            grids = _meta(torch.bfloat16, outputs, inputs // GROUP)
            return cls(_meta(torch.uint8, outputs, inputs // 2), grids, _meta(torch.bfloat16, *grids.shape))

        def of_rows(rows: Tensor) -> Int4:
            groups = rows.unflatten(1, (-1, GROUP))
            scales, middles = grid(groups.amin(2), groups.amax(2))
            levels = nearest_levels(groups, scales[..., None], middles[..., None])
            return cls.of_levels(levels.flatten(1), scales, middles)

        return _in_pieces(of_rows, weight)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.pairs), 2 * self.pairs.shape[1]

    def levels(self) -> Tensor:
        return torch.stack([self.pairs >> 4, self.pairs & 15], 2).flatten(1)

    def dense(self, dtype: torch.dtype) -> Tensor:
        groups = self.levels().unflatten(1, (self.scales.shape[1], -1)).to(dtype).sub_(8)
        return groups.mul_(self.scales[..., None]).add_(self.middles[..., None]).flatten(1)


Matrix = Tensor | Int8 | Int4
Form = torch.dtype | type[Int8] | type[Int4]  # how a matrix is held
Quantized = TypeVar("Quantized", Int8, Int4)


def grid(lowest: Tensor, highest: Tensor) -> tuple[Tensor, Tensor]:
    """The scale and the middle of 16 levels over that range, as bfloat16 will store them."""
    scales = ((highest - lowest) / 15).clamp(min=MIN_SCALE).bfloat16().float()
    return scales, (lowest + 8 * scales).bfloat16().float()


def nearest_levels(weight: Tensor, scales: Tensor, middles: Tensor) -> Tensor:
    return (weight - middles).div_(scales).add_(8).round_().clamp_(0, 15)


def stacked(matrices: Sequence[Quantized]) -> Quantized:
    """One matrix with the rows of all."""
    return type(matrices[0])(*map(concatenate, zip(*matrices, strict=True)))


def _in_pieces(quantize: Callable[[Tensor], Quantized], weight: Tensor) -> Quantized:
    return stacked([quantize(rows.to(torch.float32, copy=True)) for rows in weight.split(ROWS_AT_ONCE)])


def _meta(dtype: torch.dtype, *shape: int) -> Tensor:
    """A field without values. Computing it on the `meta` device would take seconds, as `joining.py` explains."""
    return torch.empty(shape, dtype=dtype, device="meta")
