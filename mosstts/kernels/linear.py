"""The linear layer, and the plain products that work on every device. `selection.py` chooses faster ones."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .quantized import Int4, Int8

MAX_WIDENED_OUTPUTS = 4096  # a matrix is widened in pieces of this many rows, which bounds the copy

Activation = Callable[[Tensor], Tensor]


def gelu_tanh(x: Tensor) -> Tensor:
    return F.gelu(x, approximate="tanh")


class Linear(nn.Module):
    """x @ matrix.T + bias. A subclass holds the matrix in its own way, and multiplies by it."""

    bias: Tensor | None

    def __init__(self, matrix: Any, bias: Tensor | None = None) -> None:
        super().__init__()
        self.outputs, self.inputs = matrix.shape
        self.register_buffer("bias", bias)
        self.hold(matrix)

    @classmethod
    def takes_shape(cls, outputs: int, inputs: int) -> bool:
        return True

    def hold(self, matrix: Any) -> None:
        """Keep the matrix, in the layout that `product` reads."""
        raise NotImplementedError

    def product(self, rows: Tensor) -> Tensor:
        """[rows, inputs] to [rows, outputs], in any floating dtype."""
        raise NotImplementedError

    def rebuilds_matrix(self, dtype: torch.dtype) -> bool:
        """Whether each call with activations of `dtype` makes a copy of the matrix, which is slow for a step."""
        return False

    def forward(self, x: Tensor) -> Tensor:
        rows = self.product(x.reshape(-1, self.inputs))
        result = rows.to(x.dtype).view(*x.shape[:-1], self.outputs)
        return result if self.bias is None else result + self.bias

    def activated(self, x: Tensor, activation: Activation, gated: bool) -> Tensor:
        """The layer's output after `activation`. With `gated`, its first half gates its second half."""
        if not gated:
            return activation(self(x))
        gate, value = self(x).chunk(2, -1)
        return activation(gate) * value

    def added_to(self, residual: Tensor, x: Tensor, scale: Tensor | None) -> Tensor:
        """`residual` plus the layer's output, which a layer `scale` multiplies first."""
        if scale is None:
            return residual + self(x)
        return torch.addcmul(residual, self(x), scale)


class Dense(Linear):
    """An unquantised matrix. One that is narrower than the activations is widened for each call."""

    weight: Tensor

    def hold(self, matrix: Tensor) -> None:
        self.register_buffer("weight", matrix)

    def rebuilds_matrix(self, dtype: torch.dtype) -> bool:
        return self.weight.dtype != dtype

    def forward(self, x: Tensor) -> Tensor:
        if self.weight.dtype == x.dtype:
            return F.linear(x, self.weight, self.bias)
        return super().forward(x)

    def product(self, rows: Tensor) -> Tensor:
        return widened_product(rows, self.weight)


class Dequantizing(Linear):
    """A quantised matrix that is rebuilt for each call, which saves memory and costs time."""

    def hold(self, matrix: Int8 | Int4) -> None:
        self.form = type(matrix)
        for name, tensor in matrix._asdict().items():
            self.register_buffer(name, tensor)

    def rebuilds_matrix(self, dtype: torch.dtype) -> bool:
        return True

    def product(self, rows: Tensor) -> Tensor:
        fields = [self.get_buffer(name).split(MAX_WIDENED_OUTPUTS) for name in self.form._fields]
        pieces = [self.form(*piece) for piece in zip(*fields, strict=True)]
        return torch.cat([F.linear(rows, piece.dense(rows.dtype)) for piece in pieces], 1)


def widened_product(rows: Tensor, weight: Tensor) -> Tensor:
    """rows @ weight.T, computed in the dtype of `rows`."""
    if weight.dtype == rows.dtype:
        return F.linear(rows, weight)
    return torch.cat([F.linear(rows, piece.to(rows.dtype)) for piece in weight.split(MAX_WIDENED_OUTPUTS)], 1)
