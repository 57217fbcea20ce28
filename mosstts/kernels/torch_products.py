"""Linear layers on PyTorch's faster operators. Most of those are private, and differ from build to build."""

import warnings

import torch
import torch.nn.functional as F
from torch import Tensor

from .linear import Linear, widened_product
from .quantized import Int4, Int8

ONEDNN_LAYOUT_ROWS = 8  # oneDNN lays weights out for a number of rows; this one suits steps and prompts alike
MAX_STEP_ROWS = 32
MIN_PEAK = 1e-30  # stands in for the peak of a row of zeros


class OneDnnLinear(Linear):
    """oneDNN, with the weights already in its own layout."""

    def hold(self, matrix: Tensor) -> None:
        self._dtype = matrix.dtype
        self._packed = torch.ops.mkldnn._reorder_linear_weight(matrix.contiguous(), ONEDNN_LAYOUT_ROWS)
        self._bias = None if self.bias is None else self.bias.to(matrix.dtype)

    def forward(self, x: Tensor) -> Tensor:
        result = torch.ops.mkldnn._linear_pointwise(x.to(self._dtype), self._packed, self._bias, "none", [], "")
        return result.to(x.dtype)


class FbgemmFp16Linear(Linear):
    """FBGEMM's float32 arithmetic on float16 weights, so a step reads half the bytes.

    float16 holds a bfloat16 weight exactly from 8e-6 up. It holds smaller ones to 3e-8, which is below float32's own
    rounding of the sum.
    """

    def hold(self, matrix: Tensor) -> None:
        bias = None if self.bias is None else self.bias.float()
        self._packed = torch.ops.quantized.linear_prepack_fp16(matrix.float(), bias)

    def forward(self, x: Tensor) -> Tensor:
        return torch.ops.quantized.linear_dynamic_fp16(x.float(), self._packed).to(x.dtype)


class ScaledFp16Linear(Linear):
    """A float16 product for cards without bfloat16. Each row is scaled to a peak of 1, so that it cannot overflow."""

    weight: Tensor

    def hold(self, matrix: Tensor) -> None:
        self.register_buffer("weight", matrix.half())

    def product(self, rows: Tensor) -> Tensor:
        if len(rows) > MAX_STEP_ROWS:  # a prompt pays for widening once, and keeps float32's precision
            return widened_product(rows, self.weight)
        peaks = _row_peaks(rows)
        return F.linear((rows / peaks).half(), self.weight) * peaks


class SplitInt8(Linear):
    """An integer product in which each row goes in twice, as 7 coarse bits and 7 fine ones.

    Eight bits alone would not survive these models' outliers, and a second row is nearly free while the weights
    stream from memory. Seven bits keep AVX2's 16-bit sums from overflowing. Each row has its own scale.
    """

    COARSE_LEVELS = 63
    FINE_LEVELS = 126

    def integer_product(self, levels: Tensor) -> Tensor:
        """[rows, inputs] of whole numbers, times the scaled matrix. Both are float32."""
        raise NotImplementedError

    def product(self, rows: Tensor) -> Tensor:
        unit = _row_peaks(rows).div_(self.COARSE_LEVELS)
        exact = rows / unit
        coarse = exact.round()
        fine = exact.sub_(coarse).mul_(self.FINE_LEVELS)
        high, low = self.integer_product(torch.cat([coarse, fine])).chunk(2)
        return high.add(low, alpha=1 / self.FINE_LEVELS).mul_(unit)


class FbgemmInt8Linear(SplitInt8):
    def hold(self, matrix: Int8) -> None:
        zero_points = torch.zeros(self.outputs, dtype=torch.long)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # it is deprecated; once it goes, the probe picks the next kernel
            weight = torch._make_per_channel_quantized_tensor(matrix.values, matrix.scales.double(), zero_points, 0)
            self._packed = torch.ops.quantized.linear_prepack(weight, None)

    def integer_product(self, levels: Tensor) -> Tensor:
        multiply = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32
        return multiply(levels, 1.0, self.COARSE_LEVELS + 1, self._packed)


class IntMmLinear(SplitInt8):
    """`torch._int_mm`, for cards that have neither our kernels nor tinygemm."""

    ROW_MULTIPLE = 32  # the operator refuses 16 rows or fewer
    values: Tensor
    scales: Tensor

    @classmethod
    def takes_shape(cls, outputs: int, inputs: int) -> bool:
        return outputs % 8 == inputs % 8 == 0

    def hold(self, matrix: Int8) -> None:
        self.register_buffer("values", matrix.values)
        self.register_buffer("scales", matrix.scales)

    def integer_product(self, levels: Tensor) -> Tensor:
        padded = F.pad(levels.round().to(torch.int8), (0, 0, 0, -len(levels) % self.ROW_MULTIPLE))
        return torch._int_mm(padded, self.values.T)[: len(levels)].float().mul_(self.scales)


class Int8PackLinear(Linear):
    """PyTorch's weight-only int8 product."""

    values: Tensor
    scales: Tensor

    @classmethod
    def takes_shape(cls, outputs: int, inputs: int) -> bool:
        return outputs % 32 == inputs % 32 == 0

    def hold(self, matrix: Int8) -> None:
        self.register_buffer("values", matrix.values)
        self.register_buffer("scales", matrix.scales)

    def product(self, rows: Tensor) -> Tensor:
        return torch._weight_int8pack_mm(rows.bfloat16().contiguous(), self.values, self.scales)


class Int4PackLinear(Linear):
    """PyTorch's int4 product, which is tinygemm on CUDA. Its layout is the device's own, so it is made at load."""

    INNER_K_TILES = 8
    packed: Tensor
    grids: Tensor

    @classmethod
    def takes_shape(cls, outputs: int, inputs: int) -> bool:
        return outputs % 16 == inputs % 128 == 0

    def hold(self, matrix: Int4) -> None:
        if matrix.pairs.is_cpu:
            packed = torch._convert_weight_to_int4pack_for_cpu(matrix.levels().int(), 1)
        else:
            packed = torch._convert_weight_to_int4pack(matrix.pairs.contiguous(), self.INNER_K_TILES)
        self._group_size = self.inputs // matrix.scales.shape[1]
        self.register_buffer("packed", packed)
        self.register_buffer("grids", torch.stack([matrix.scales.T, matrix.middles.T], 2).contiguous())

    def product(self, rows: Tensor) -> Tensor:
        multiply = torch._weight_int4pack_mm_for_cpu if rows.is_cpu else torch._weight_int4pack_mm
        return multiply(rows.bfloat16().contiguous(), self.packed, self._group_size, self.grids)


def _row_peaks(rows: Tensor) -> Tensor:
    return rows.abs().amax(1, keepdim=True).float().clamp_(min=MIN_PEAK)
