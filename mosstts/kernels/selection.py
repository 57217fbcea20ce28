"""Chooses the fastest linear layer for a matrix. A kernel must first agree with the plain product on the device."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .cpu import layout
from .cpu import probe as cpu_probe
from .cpu.linear import CpuLinear
from .cpu.matrix import PackedMatrix, ReadRows
from .cuda import probe as cuda_probe
from .cuda import timing as cuda_timing
from .cuda.linear import CudaLinear
from .linear import Dense, Dequantizing, Linear
from .placement import Placement
from .quantized import Form, Int4, Int8, Matrix
from .torch_products import (
    FbgemmFp16Linear,
    FbgemmInt8Linear,
    Int4PackLinear,
    Int8PackLinear,
    IntMmLinear,
    OneDnnLinear,
    ScaledFp16Linear,
)

MAX_RELATIVE_ERROR = 0.02
CPU_FORMATS: dict[Form, layout.Format] = {
    torch.float32: layout.FLOAT32,
    torch.bfloat16: layout.BFLOAT16,
    torch.float16: layout.FLOAT16,
    Int8: layout.INT8,
    Int4: layout.INT4,
}


def linear(matrix: Matrix, bias: Tensor | None, placement: Placement) -> Linear:
    library = cpu_probe.library_for(placement)
    if library is not None and isinstance(matrix, Int4):
        return CpuLinear(PackedMatrix.of_int4(library, matrix, bias), bias)
    form = matrix.dtype if isinstance(matrix, Tensor) else type(matrix)
    if CudaLinear.takes_matrix(matrix) and _prefers_cuda_kernel(form, placement):
        return CudaLinear(matrix, bias, placement.dtype)
    return fastest(form, matrix.shape, placement)(matrix, bias)


def packed_linear(
    form: Form, shape: tuple[int, int], read: ReadRows, bias: Tensor | None, placement: Placement
) -> Linear | None:
    """A layer of our CPU kernels, which read and quantise a matrix piece by piece. None where they do not serve."""
    library = cpu_probe.library_for(placement)
    if library is None or form not in CPU_FORMATS:
        return None
    # A codec's decoder is rounded to float16 beside a narrower model. Whole numbers of that size multiply faster.
    packed_format = layout.INT16 if placement.storage == "float16" else CPU_FORMATS[form]
    return CpuLinear(PackedMatrix.pack(library, packed_format, shape, read, bias), bias)


def kernel_name(placement: Placement) -> str:
    """The layer that a large matrix of a bfloat16 checkpoint gets, for `doctor`."""
    library = cpu_probe.library_for(placement)
    if library is not None:
        return f"{CpuLinear.__name__} ({library.instruction_set.name})"
    form: Form = torch.bfloat16
    if placement.storage == "int8":
        form = Int8
    elif placement.storage == "int4":
        form = Int4
    elif not placement.lossless_fp16:
        form = getattr(torch, placement.storage)
    if _prefers_cuda_kernel(form, placement):
        return CudaLinear.__name__
    return fastest(form, (1024, 1024), placement).__name__


def _prefers_cuda_kernel(form: Form, placement: Placement) -> bool:
    if not cuda_probe.serves(placement):
        return False
    rival = fastest(form, cuda_timing.TIMED_SHAPE, placement)
    return not cuda_timing.loses_to(rival, form, placement.device, placement.dtype)  # type: ignore[arg-type]


def rebuilds_matrices(module: nn.Module, dtype: torch.dtype) -> bool:
    return any(layer.rebuilds_matrix(dtype) for layer in module.modules() if isinstance(layer, Linear))


def fastest(form: Form, shape: Sequence[int], placement: Placement) -> type[Linear]:
    """The best of PyTorch's own kernels."""
    for kernel in candidates(form, placement):
        if kernel.takes_shape(*shape) and works(kernel, form, placement.device):  # type: ignore[arg-type]
            return kernel
    return Dense if isinstance(form, torch.dtype) else Dequantizing


def candidates(form: Form, placement: Placement) -> tuple[type[Linear], ...]:
    """The kernels to try, the fastest first."""
    device = placement.device.type
    if device == "cpu":
        return _cpu_candidates(form, placement)
    # With a large batch, rebuilding the matrix costs little beside the product.
    if device == "meta" or placement.large_batch:
        return ()
    if form is Int4:
        return (Int4PackLinear,)
    if form is Int8:
        return (IntMmLinear, Int8PackLinear) if device == "cuda" else (Int8PackLinear,)
    return () if form == placement.dtype else (ScaledFp16Linear,)


def _cpu_candidates(form: Form, placement: Placement) -> tuple[type[Linear], ...]:
    if form is Int4:
        return (Int4PackLinear,)
    if form is Int8:
        return (FbgemmInt8Linear, Int8PackLinear)
    if form == torch.float64:
        return ()
    if form == torch.float32:
        return (OneDnnLinear,)
    may_round_inputs = form == placement.dtype or (placement.bf16_inputs and form == torch.bfloat16)
    if not may_round_inputs:
        return (FbgemmFp16Linear,)
    # For a step's few rows FBGEMM reads memory a third faster than oneDNN, unless the processor has AMX.
    if placement.large_batch or cpu_probe.has_amx():
        return (OneDnnLinear,)
    return (FbgemmFp16Linear, OneDnnLinear)


@functools.cache
def works(kernel: type[Linear], form: Form, device: torch.device) -> bool:
    """Whether the kernel runs on the device, and gives the plain product."""
    generator = torch.Generator().manual_seed(0)
    weight = torch.randn(128, 256, generator=generator, dtype=torch.float32, device="cpu")
    rows = torch.randn(3, 256, generator=generator, dtype=torch.float32, device="cpu")
    try:
        matrix = weight.to(device, form) if isinstance(form, torch.dtype) else form.rounded(weight.to(device))
        plain = matrix.float() if isinstance(matrix, Tensor) else matrix.dense(torch.float32)
        expected = rows @ plain.cpu().T
        error = kernel(matrix)(rows.to(device)).cpu() - expected
    except Exception:  # a missing operator, an old card and a changed signature each fail in their own way
        return False
    return bool(error.norm() < MAX_RELATIVE_ERROR * expected.norm())
