"""The linear layer of our CUDA kernel."""

import torch
from torch import Tensor

from ..linear import Activation, Linear, widened_product
from ..quantized import Int4, Int8, Matrix
from . import operators

MAX_STEP_ROWS = 32  # beyond these, cuBLAS multiplies a 16-bit matrix faster


class CudaLinear(Linear):
    """Reads the plain forms of a matrix, and folds the bias, the activation and the residual into the product."""

    def __init__(self, matrix: Matrix, bias: Tensor | None, dtype: torch.dtype) -> None:
        """`dtype` is that of the activations."""
        super().__init__(matrix.to(operators.half_dtype(dtype)) if isinstance(matrix, Tensor) else matrix, bias)

    @classmethod
    def takes_matrix(cls, matrix: Matrix) -> bool:
        if isinstance(matrix, Tensor):
            return matrix.itemsize == 2 and matrix.shape[1] % 8 == 0
        return matrix.shape[1] % (16 if isinstance(matrix, Int8) else 32) == 0

    def hold(self, matrix: Matrix) -> None:
        self._form = type(matrix) if isinstance(matrix, Int8 | Int4) else None
        tensors = {"weight": matrix} if isinstance(matrix, Tensor) else matrix._asdict()
        self._buffer_names = tuple(tensors)
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor.contiguous())

    @property
    def matrix(self) -> Matrix:
        tensors = [getattr(self, name) for name in self._buffer_names]
        return tensors[0] if self._form is None else self._form(*tensors)

    def forward(self, x: Tensor) -> Tensor:
        if self._prefers_cublas(x):
            return super().forward(x)
        return operators.linear(x.contiguous(), self.matrix, self.bias)

    def product(self, rows: Tensor) -> Tensor:
        return widened_product(rows, self.get_buffer("weight"))

    def activated(self, x: Tensor, activation: Activation, gated: bool) -> Tensor:
        if self._prefers_cublas(x) or activation not in operators.ACTIVATION_KINDS:
            return super().activated(x, activation, gated)
        return operators.linear(x.contiguous(), self.matrix, self.bias, activation, gated)

    def added_to(self, residual: Tensor, x: Tensor, scale: Tensor | None) -> Tensor:
        if self._prefers_cublas(x) or scale is not None:
            return super().added_to(residual, x, scale)
        return operators.linear(x.contiguous(), self.matrix, self.bias, residual=residual.contiguous())

    def _prefers_cublas(self, x: Tensor) -> bool:
        return self._form is None and x.numel() > MAX_STEP_ROWS * self.inputs
