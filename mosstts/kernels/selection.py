"""Faster matrix products, and the choice among them.

Their operators are private to PyTorch and differ by build, so each must first agree with the plain product.
"""

import functools
import warnings
from collections.abc import Sequence

import torch
from torch import Tensor

from .linear import Dense, Dequantizing, Linear
from .placement import Placement
from .quantized import Int4, Int8, Matrix

USUAL_ROWS = 8  # oneDNN lays weights out for a number of rows; this one suits steps and prompts alike
AGREEMENT = 0.02

Form = torch.dtype | type[Int8] | type[Int4]


class OneDnnLinear(Linear):
    """oneDNN, with the weights already in its own layout."""

    def hold(self, matrix: Tensor) -> None:
        self._dtype = matrix.dtype
        self._packed = torch.ops.mkldnn._reorder_linear_weight(matrix.contiguous(), USUAL_ROWS)

        self._bias = None if self.bias is None else self.bias.to(matrix.dtype)

    def forward(self, x: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(x.to(self._dtype), self._packed, self._bias, "none", [], "").to(
            x.dtype
        )


class FbgemmFp16Linear(Linear):
    """FBGEMM: float32 arithmetic on float16 weights, so a step reads half the bytes.

    float16 holds a bfloat16 weight exactly from 8e-6 up, and the smaller ones to 3e-8, below float32's own rounding
    of the sum.
    """

    def hold(self, matrix: Tensor) -> None:
        self._packed = torch.ops.quantized.linear_prepack_fp16(
            matrix.float(), None if self.bias is None else self.bias.float()
        )

    def forward(self, x: Tensor) -> Tensor:
        return torch.ops.quantized.linear_dynamic_fp16(x.float(), self._packed).to(x.dtype)


class SplitInt8(Linear):
    """FBGEMM's integer product. Each row goes in twice, as 7 coarse bits and 7 fine ones.

    Eight bits alone would not survive these models' outliers, and a second row is nearly free while the weights
    stream from memory. Seven keep AVX2's 16-bit sums from overflowing. Each row has its own scale.
    """

    COARSE, FINE = 63, 126

    def hold(self, matrix: Int8) -> None:
        zeros = torch.zeros(self.outputs, dtype=torch.long)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # it is deprecated; once it goes, the probe picks the next kernel
            weight = torch._make_per_channel_quantized_tensor(matrix.values, matrix.scales.double(), zeros, 0)
            self._packed = torch.ops.quantized.linear_prepack(weight, None)

    def product(self, rows: Tensor) -> Tensor:
        step = rows.abs().amax(1, keepdim=True).float().clamp_(min=1e-30).div_(self.COARSE)
        exact = rows / step
        coarse = exact.round()
        both = torch.cat([coarse, exact.sub_(coarse).mul_(self.FINE)])
        multiply = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32
        high, low = multiply(both, 1.0, self.COARSE + 1, self._packed).chunk(2)
        return high.add(low, alpha=1 / self.FINE).mul_(step)


class PackedInt8(Linear):
    values: Tensor
    scales: Tensor

    @classmethod
    def takes(cls, outputs: int, inputs: int) -> bool:
        return outputs % 32 == inputs % 32 == 0

    def hold(self, matrix: Int8) -> None:
        self.register_buffer("values", matrix.values)
        self.register_buffer("scales", matrix.scales)

    def product(self, rows: Tensor) -> Tensor:
        return torch._weight_int8pack_mm(rows.bfloat16().contiguous(), self.values, self.scales)


class PackedInt4(Linear):
    """PyTorch's int4 product: tinygemm on a GPU. The packed layout is the device's own, so it is made at load."""

    packed: Tensor
    grids: Tensor

    @classmethod
    def takes(cls, outputs: int, inputs: int) -> bool:
        return outputs % 16 == inputs % 128 == 0

    def hold(self, matrix: Int4) -> None:
        if matrix.pairs.is_cpu:
            packed = torch._convert_weight_to_int4pack_for_cpu(matrix.levels().int(), 1)
        else:
            packed = torch._convert_weight_to_int4pack(matrix.pairs.contiguous(), 8)
        self._group = self.inputs // matrix.scales.shape[1]
        self.register_buffer("packed", packed)
        self.register_buffer("grids", torch.stack([matrix.scales.T, matrix.middles.T], 2).contiguous())

    def product(self, rows: Tensor) -> Tensor:
        multiply = torch._weight_int4pack_mm_for_cpu if rows.is_cpu else torch._weight_int4pack_mm
        return multiply(rows.bfloat16().contiguous(), self.packed, self._group, self.grids)


class StackedInt8(PackedInt4):
    """CUDA has no fast int8 kernel, so the high and the low four bits go through tinygemm as one taller matrix."""

    def hold(self, matrix: Int8) -> None:  # type: ignore[override]
        high, low = (matrix.values >> 4) + 8, matrix.values & 15
        scales = matrix.scales[:, None].expand(-1, self.inputs // (128 if self.inputs % 256 else 256))
        super().hold(
            Int4.of_levels(
                torch.cat([high, low]), torch.cat([16 * scales, scales]), torch.cat([0 * scales, 8 * scales])
            )
        )

    def product(self, rows: Tensor) -> Tensor:
        return torch.add(*super().product(rows).chunk(2, 1))


def linear(matrix: Matrix, bias: Tensor | None, placement: Placement) -> Linear:
    return fastest(matrix.dtype if isinstance(matrix, Tensor) else type(matrix), matrix.shape, placement)(matrix, bias)


def fastest(form: Form, shape: Sequence[int], placement: Placement) -> type[Linear]:
    for kernel in candidates(form, placement):
        if kernel.takes(*shape) and works(kernel, form, placement.device):  # type: ignore[arg-type]
            return kernel
    return Dense if isinstance(form, torch.dtype) else Dequantizing


def candidates(form: Form, placement: Placement) -> tuple[type[Linear], ...]:
    device = placement.device.type
    if device == "meta" or (placement.large_batch and device != "cpu"):
        return ()
    if form is Int4:
        return (PackedInt4,)
    if form is Int8:
        return {"cpu": (SplitInt8, PackedInt8), "cuda": (StackedInt8,)}.get(device, (PackedInt8,))
    if device != "cpu":
        return ()
    if form == torch.float32:
        return (OneDnnLinear,)
    if form != placement.dtype and not (placement.bf16_inputs and form == torch.bfloat16):
        return (FbgemmFp16Linear,)
    # For a step's few rows FBGEMM reads memory a third faster than oneDNN, unless the processor has AMX.
    has_amx = getattr(torch.cpu, "_is_amx_tile_supported", bool)()
    return (OneDnnLinear,) if placement.large_batch or has_amx else (FbgemmFp16Linear, OneDnnLinear)


@functools.cache
def works(kernel: type[Linear], form: Form, device: torch.device) -> bool:
    generator = torch.Generator().manual_seed(0)
    weight, rows = (
        torch.randn(count, 256, generator=generator, dtype=torch.float32, device="cpu") for count in (128, 3)
    )
    try:
        matrix = weight.to(device, form) if isinstance(form, torch.dtype) else form.rounded(weight.to(device))
        expected = rows @ (matrix.float() if isinstance(matrix, Tensor) else matrix.dense(torch.float32)).cpu().T
        error = kernel(matrix)(rows.to(device)).cpu() - expected
    except Exception:  # a missing operator, an old card and a changed signature each fail in their own way
        return False
    return bool(error.norm() < AGREEMENT * expected.norm())
