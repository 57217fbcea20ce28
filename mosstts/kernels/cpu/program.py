"""Runs a list of operations as one native call, on PyTorch's own threads."""

import ctypes
import functools
import struct
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from .layout import SCRATCH_BYTES
from .library import Library
from .operations import CELL_BYTES, DONE_CELL, FIRST_ARGUMENT_CELL, KERNEL_CELL, ROW_CELLS, TASKS_CELL, Operation


class Launch(ctypes.Structure):
    """What each thread is given."""

    _fields_ = (("table", ctypes.c_int64), ("operations", ctypes.c_int64), ("scratch", ctypes.c_int64))


class Scratch(threading.local):
    """The kernels' scratch memory. Each thread that runs programs has its own, for itself and its helpers."""

    threads = 0
    memory: Tensor

    def address(self, threads: int) -> int:
        if threads > self.threads:
            self.memory = torch.empty(threads * SCRATCH_BYTES, dtype=torch.uint8, device="cpu")
            self.threads = threads
        return self.memory.data_ptr()


_scratch = Scratch()


class Program:
    """Operations that run one after another. It keeps every tensor whose address it holds."""

    def __init__(self, library: Library) -> None:
        self.library = library
        self._operations: list[Operation] = []
        self._rows: list[list[int]] = []
        self._table = np.empty((0, ROW_CELLS), np.int64)
        self._table_address = 0
        self._max_tasks = 1

    def __len__(self) -> int:
        return len(self._rows)

    def add(self, kernel: str, tasks: int, operation: Operation) -> None:
        """The caller has checked, with `require`, that the kernel stays inside the operation's tensors."""
        row = [0] * FIRST_ARGUMENT_CELL
        row[TASKS_CELL] = tasks
        row[KERNEL_CELL] = self.library.address(kernel)
        row += map(_cell, vars(operation).values())
        self._rows.append(row + [0] * (ROW_CELLS - len(row)))
        self._operations.append(operation)
        self._max_tasks = max(self._max_tasks, tasks)

    def run(self, start: int = 0, stop: int | None = None) -> None:
        """Run the operations from `start` to `stop`. Other Python threads go on meanwhile."""
        if len(self._table) != len(self._rows):
            self._table = np.array(self._rows, np.int64)
            self._table_address = self._table.ctypes.data
        rows = self._table[start:stop]
        rows[:, : DONE_CELL + 1] = 0
        threads = min(torch.get_num_threads(), self._max_tasks)
        launch = Launch(self._table_address + start * ROW_CELLS * CELL_BYTES, len(rows), _scratch.address(threads))
        if parallel_for()(0, threads, 1, self.library.address("work"), ctypes.addressof(launch)):
            raise RuntimeError("PyTorch could not start its threads")


def require(tensor: Tensor, shape: Sequence[int], dtype: torch.dtype = torch.float32) -> None:
    """Refuse a tensor that is not what a kernel expects, because a kernel trusts its addresses."""
    if tensor.shape != tuple(shape) or tensor.dtype != dtype or not tensor.is_cpu or not tensor.is_contiguous():
        raise ValueError(
            f"A kernel needs a contiguous {dtype} tensor of shape {list(shape)} on the CPU, "
            f"and got a {tensor.dtype} one of shape {list(tensor.shape)} on {tensor.device}."
        )


def new_floats(*shape: int) -> Tensor:
    """An uninitialised tensor, whatever torch's default device and dtype are."""
    return torch.empty(shape, dtype=torch.float32, device="cpu")


@functools.cache
def parallel_for() -> Callable[..., int]:
    """`torch_parallel_for` of torch's stable C interface. A pool of our own would fight torch's while that spins."""
    folder = Path(torch.__file__).parent / "lib"
    for name in ("libtorch_cpu.so", "libtorch_cpu.dylib", "torch_cpu.dll"):
        if (folder / name).is_file():
            signature = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_int64] * 3, ctypes.c_void_p, ctypes.c_void_p)
            return signature(("torch_parallel_for", ctypes.CDLL(str(folder / name))))
    raise OSError("this build of torch keeps its libraries in an unknown place")


def _cell(argument: Tensor | int | float | None) -> int:
    if isinstance(argument, int):
        return argument
    if isinstance(argument, float):
        return int.from_bytes(struct.pack("<d", argument), "little", signed=True)
    return 0 if argument is None else argument.data_ptr()
