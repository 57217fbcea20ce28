"""The block in which every engine computes: one thread at a time, with torch's settings as we need them."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from ..core.errors import GenerationError
from ..core.messages import Message

# cuDNN's attention is left out, because it makes a new plan for every length.
SDPA_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
OUT_OF_MEMORY_SIGNS = ("out of memory", "can't allocate memory", "not enough memory")

# One lock serves all engines, because they share torch's settings and can evict each other's weights.
_COMPUTING = threading.RLock()


@contextmanager
def computing() -> Iterator[None]:
    """Give the calling thread sole use of the engines, with our torch settings, which are put back afterwards.

    Never yield from a generator inside this block. The generator could be abandoned, or resumed by another thread,
    and every other thread would wait for it.
    """
    try:
        with _COMPUTING, _sums_in_float32(), torch.inference_mode(), sdpa_kernel(SDPA_BACKENDS):
            yield
    except (RuntimeError, MemoryError) as error:
        if is_out_of_memory(error):
            raise GenerationError.out_of_memory(Message("lower {precision}")) from error
        raise


def is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA raises an error of a special type. The CPU and MPS raise a plain RuntimeError."""
    if isinstance(error, torch.OutOfMemoryError | MemoryError):
        return True
    return isinstance(error, RuntimeError) and any(sign in str(error).lower() for sign in OUT_OF_MEMORY_SIGNS)


@contextmanager
def _sums_in_float32() -> Iterator[None]:
    """Turn off two of ComfyUI's settings that add up in 16 bits, which overflows the decoder and blurs attention."""
    backend = torch.backends.cuda
    in_products = backend.matmul.allow_fp16_accumulation
    in_attention = backend.fp16_bf16_reduction_math_sdp_allowed()
    backend.matmul.allow_fp16_accumulation = False
    backend.allow_fp16_bf16_reduction_math_sdp(False)
    try:
        yield
    finally:
        backend.matmul.allow_fp16_accumulation = in_products
        backend.allow_fp16_bf16_reduction_math_sdp(in_attention)
