"""The memory that holds packed weights."""

import contextlib
import mmap
import sys

import torch
from torch import Tensor

HUGE_PAGE_BYTES = 2 << 20


def allocate(size: int) -> Tensor:
    """`size` uninitialised bytes, from the start of a cache line.

    On Linux a large matrix gets a mapping of its own, in huge pages, which are faster to fill and to stream. In glibc's
    heap it would also lie between the pieces that were read for it, and keep their memory from being used again.
    """
    if sys.platform != "linux" or size < HUGE_PAGE_BYTES:
        return torch.empty(size, dtype=torch.uint8, device="cpu")
    try:
        # The spare page lets the weights start where a huge page does. What is never written takes no memory.
        mapping = mmap.mmap(-1, size + HUGE_PAGE_BYTES, flags=mmap.MAP_PRIVATE)
    except OSError as error:
        raise MemoryError(str(error)) from None
    memory = torch.frombuffer(mapping, dtype=torch.uint8)
    start = -memory.data_ptr() % HUGE_PAGE_BYTES
    with contextlib.suppress(OSError):  # Linux may be built without huge pages
        mapping.madvise(mmap.MADV_HUGEPAGE, start, size - size % HUGE_PAGE_BYTES)
    return memory[start : start + size]
