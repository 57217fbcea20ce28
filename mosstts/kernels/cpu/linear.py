"""The linear layer of our CPU kernels."""

from torch import Tensor

from ..linear import Linear
from .layout import padded
from .matrix import PackedMatrix, padded_matrix
from .program import Program, new_floats, require


class CpuLinear(Linear):
    """It computes in float32. The bias is part of its matrix."""

    def hold(self, matrix: PackedMatrix) -> None:
        self.matrix = matrix

    def forward(self, x: Tensor) -> Tensor:
        rows = self.product(x.reshape(-1, x.shape[-1]))
        return rows.to(x.dtype).view(*x.shape[:-1], self.outputs)

    def product(self, rows: Tensor) -> Tensor:
        matrix = self.matrix
        count = rows.shape[0]
        source = rows.float().contiguous()
        require(source, (count, self.inputs))
        target = new_floats(count, padded(self.outputs))
        program = Program(matrix.library)
        matrix.add_product(program, padded_matrix(source, count), new_floats(matrix.record_floats(count)), target)
        program.run()
        return target[:, : self.outputs].contiguous()
