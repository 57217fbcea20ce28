"""Times our product against PyTorch's on the user's card. One without tensor cores, such as a GTX 1660, may lose."""

import functools

import torch
from torch import Tensor

from ..linear import Linear
from ..quantized import Form
from .linear import CudaLinear

TIMED_SHAPE = (8192, 2048)
REPEATS = 3
# PyTorch's product also needs more kernels around it, and under ComfyUI's allocator it costs the step its graph.
REQUIRED_LEAD = 1.5


@functools.cache
def loses_to(rival: type[Linear], form: Form, device: torch.device, dtype: torch.dtype) -> bool:
    """Whether a step is faster with `rival` than with our kernel, for activations of `dtype`."""
    weight = torch.ones(TIMED_SHAPE, dtype=torch.bfloat16, device=device)
    matrix = weight.to(form) if isinstance(form, torch.dtype) else form.rounded(weight)
    row = torch.ones(1, TIMED_SHAPE[1], dtype=dtype, device=device)
    ours = milliseconds(CudaLinear(matrix, None, dtype), row)
    return milliseconds(rival(matrix), row) * REQUIRED_LEAD < ours


def milliseconds(layer: Linear, row: Tensor) -> float:
    """The shortest of a few calls, after one that compiles and warms up."""
    stream = torch.cuda.current_stream(row.device)
    layer(row)
    times = []
    for _ in range(REPEATS):
        start = torch.cuda.Event(enable_timing=True)
        end = torch.cuda.Event(enable_timing=True)
        start.record(stream)
        layer(row)
        end.record(stream)
        end.synchronize()
        times.append(start.elapsed_time(end))
    return min(times)
