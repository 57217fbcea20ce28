"""Matrix products that work on every device. `kernels.py` has the faster ones."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .quantized import Int4, Int8

OUTPUTS_AT_ONCE = 4096  # bounds the widened copy of a matrix


class Linear(nn.Module):
    bias: Tensor | None

    def __init__(self, matrix: Any, bias: Tensor | None = None) -> None:
        super().__init__()
        self.outputs, self.inputs = matrix.shape
        self.register_buffer("bias", bias)
        self.hold(matrix)

    @classmethod
    def takes(cls, outputs: int, inputs: int) -> bool:
        return True

    def hold(self, matrix: Any) -> None:
        raise NotImplementedError

    def product(self, rows: Tensor) -> Tensor:
        """[rows, inputs] to [rows, outputs], in any floating dtype."""
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        result = self.product(x.reshape(-1, self.inputs)).to(x.dtype).view(*x.shape[:-1], self.outputs)
        return result if self.bias is None else result + self.bias


class Dense(Linear):
    weight: Tensor

    def hold(self, matrix: Tensor) -> None:
        self.register_buffer("weight", matrix)

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, self.weight, self.bias) if self.weight.dtype == x.dtype else super().forward(x)

    def product(self, rows: Tensor) -> Tensor:
        return torch.cat([F.linear(rows, piece.to(rows.dtype)) for piece in self.weight.split(OUTPUTS_AT_ONCE)], 1)


class Dequantizing(Linear):
    """Rebuilds the matrix for each call, which saves memory and costs time."""

    def hold(self, matrix: Int8 | Int4) -> None:
        self.form = type(matrix)
        for name, tensor in zip(matrix._fields, matrix, strict=True):
            self.register_buffer(name, tensor)

    def product(self, rows: Tensor) -> Tensor:
        pieces = zip(*(self.get_buffer(name).split(OUTPUTS_AT_ONCE) for name in self.form._fields), strict=True)
        return torch.cat([F.linear(rows, self.form(*piece).dense(rows.dtype)) for piece in pieces], 1)
