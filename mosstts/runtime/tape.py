"""Records a step's operators, so that they can run again without allocating.

Under ComfyUI's allocator, cudaMallocAsync, an allocation inside a CUDA graph capture is dangerous. Dynamic VRAM may
synchronise in it, which breaks the capture, and freeing the tensor then aborts the process from a destructor. So the
step runs once outside the capture, and the tape keeps every tensor that it made. The capture plays the tape, whose
operators write into those same tensors.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from ..kernels.cuda.operators import NAMESPACE

# PyTorch's operators that make no temporary on CUDA, for a step's small tensors. The mock card's tests count that.
IN_PLACE = {"add_", "copy_", "scatter_", "zero_"}
WITH_OUT_ARGUMENT = {
    *("add", "sub", "clamp", "eq", "ge", "gt", "lt", "logical_and", "logical_or", "where", "any"),
    *("cat", "index_select"),
}
ALLOCATING_ONLY = {"empty", "empty_like", "new_empty"}


class Tape(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.obstacle: str | None = None  # the first operator that cannot run without allocating
        self.nbytes = 0  # of the tensors that the step made
        self._calls: list[Callable[[], Any]] = []

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = operator(*args, **kwargs)
        if self.obstacle is None:
            self._record(operator, args, kwargs, result)
        return result

    def play(self) -> None:
        for call in self._calls:
            call()

    def _record(self, operator: Any, args: Any, kwargs: dict[str, Any], result: Any) -> None:
        name = operator.overloadpacket.__name__
        if operator.namespace == NAMESPACE or name in IN_PLACE:
            self._calls.append(partial(operator, *args, **kwargs))
        elif name in WITH_OUT_ARGUMENT:
            self._calls.append(partial(operator.overloadpacket, *args, **kwargs, out=result))
            self.nbytes += result.nbytes
        elif name in ALLOCATING_ONLY:
            self.nbytes += result.nbytes
        elif operator._schema.is_mutable or not _is_view(result, args):
            self.obstacle = name
            self.nbytes = 0
            self._calls.clear()


def _is_view(result: Any, args: Any) -> bool:
    """By the memory itself, since operators such as `reshape` and `to` copy only sometimes."""
    outputs = set(_storages(result))
    return bool(outputs) and outputs <= set(_storages(args))


def _storages(value: Any) -> Iterator[int]:
    if isinstance(value, Tensor):
        yield value.untyped_storage().data_ptr()
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _storages(item)
