"""The linear layer of our CPU kernels."""

import torch
from torch import Tensor

from ..linear import Linear
from .layout import padded
from .matrix import PackedMatrix
from .program import Program, new_floats

MAX_STEP_ROWS = 8  # up to here, setting a product up takes about as long as running it


class Product:
    """The program and the working memory for one matrix and a number of rows. It can run many times."""

    @torch.inference_mode(False)  # so that its tensors can be written in and out of that mode
    def __init__(self, matrix: PackedMatrix, rows: int) -> None:
        outputs, inputs = matrix.shape
        source = new_floats(rows, padded(inputs))
        target = new_floats(rows, padded(outputs))
        self._input = source[:, :inputs]
        self._output = target[:, :outputs]
        self._program = Program(matrix.library)
        matrix.add_product(self._program, source, new_floats(matrix.record_floats(rows)), target)

    def __call__(self, x: Tensor) -> Tensor:
        """The result is valid until the next call."""
        if x.shape != self._input.shape:
            raise ValueError(f"A kernel needs inputs of shape {list(self._input.shape)}, and got {list(x.shape)}.")
        self._input.copy_(x)
        self._program.run()
        return self._output


class CpuLinear(Linear):
    """It computes in float32. The bias is part of its matrix."""

    def hold(self, matrix: PackedMatrix) -> None:
        self.matrix = matrix
        # The last step's product, by its rows. A call takes it out, so that two threads never share it.
        self._kept: dict[int, Product] = {}

    def forward(self, x: Tensor) -> Tensor:
        rows = x.reshape(-1, x.shape[-1])
        is_step = rows.shape[0] == x.shape[0] <= MAX_STEP_ROWS  # one position for each row of a batch
        result = self._step_product(rows) if is_step else self.product(rows)
        return result.view(*x.shape[:-1], self.outputs)

    def product(self, rows: Tensor) -> Tensor:
        return Product(self.matrix, rows.shape[0])(rows).to(rows.dtype).contiguous()

    def _step_product(self, rows: Tensor) -> Tensor:
        count = rows.shape[0]
        product = self._kept.pop(count, None) or Product(self.matrix, count)
        result = product(rows).to(rows.dtype, copy=True, memory_format=torch.contiguous_format)
        self._kept.clear()
        self._kept[count] = product
        return result
