"""Records a step's operators, so that they can run again without allocating.

Under ComfyUI's allocator, cudaMallocAsync, an allocation inside a CUDA graph capture is dangerous. Dynamic VRAM may
synchronise in it, which breaks the capture, and freeing the tensor then aborts the process from a destructor. So the
step runs once outside the capture, and the tape keeps every tensor that it made. The capture plays the tape, whose
operators write into those same tensors.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from ..kernels.cuda.operators import NAMESPACE

aten = torch.ops.aten

# PyTorch's operators that make no temporary on CUDA, for a step's small tensors. The mock card's tests count that.
IN_PLACE = {aten.add_.Tensor, aten.copy_.default, aten.scatter_.src, aten.scatter_.value, aten.zero_.default}
OUT_VARIANTS = {
    aten.add.Tensor: aten.add.out,
    aten.addcmul.default: aten.addcmul.out,
    aten.any.dim: aten.any.out,
    aten.cat.default: aten.cat.out,
    aten.clamp.default: aten.clamp.out,
    aten.eq.Scalar: aten.eq.Scalar_out,
    aten.eq.Tensor: aten.eq.Tensor_out,
    aten.ge.Scalar: aten.ge.Scalar_out,
    aten.ge.Tensor: aten.ge.Tensor_out,
    aten.gt.Scalar: aten.gt.Scalar_out,
    aten.index_select.default: aten.index_select.out,
    aten.logical_and.default: aten.logical_and.out,
    aten.logical_or.default: aten.logical_or.out,
    aten.lt.Tensor: aten.lt.Tensor_out,
    aten.sub.Tensor: aten.sub.out,
    aten.sum.dim_IntList: aten.sum.IntList_out,
    aten.where.self: aten.where.self_out,
}
ALLOCATING_ONLY = {aten.empty.memory_format, aten.empty_like.default, aten.new_empty.default}


class Tape(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.obstacle: str | None = None  # the first operator that cannot run without allocating
        self.nbytes = 0  # of the tensors that the step made
        self._calls: list[Callable[[], Any]] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """torch would otherwise import its compiler for this mode, which takes seconds."""
        return False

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
        if operator.namespace == NAMESPACE or operator in IN_PLACE:
            self._calls.append(partial(operator, *args, **kwargs))
        elif operator in OUT_VARIANTS:
            self._calls.append(partial(OUT_VARIANTS[operator], *args, **kwargs, out=result))
            self.nbytes += result.nbytes
        elif operator in ALLOCATING_ONLY:
            self.nbytes += result.nbytes
        elif operator._schema.is_mutable or not _is_view(result, args):
            self.obstacle = str(operator)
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
