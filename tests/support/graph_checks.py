"""Stand-ins for CUDA graph capture, which find on a CPU what would break it."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from mosstts.runtime.graphs import Graph

aten = torch.ops.aten
HOST_TAGS = (torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape)
INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)


class NotCapturable(AssertionError):
    pass


class Guard(TorchDispatchMode):
    """Rejects operators that wait for the host, copy from it or draw from a global generator."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if fault := _fault(operator, args):
            raise NotCapturable(f"{operator} {fault}")
        return operator(*args, **(kwargs or {}))


def _fault(operator, args):
    name = operator.overloadpacket
    if name in INDEXING:
        return "takes a mask" if any(index is not None and index.dtype == torch.bool for index in args[1]) else None
    if name in (aten.is_nonzero, aten.item) or any(tag in operator.tags for tag in HOST_TAGS):
        return "needs a value on the host"
    if name is aten.lift_fresh and args[0].ndim:
        return "copies from the host"
    # Attention carries the tag for its dropout, which is off.
    if torch.Tag.nondeterministic_seeded in operator.tags and "attention" not in str(name):
        return "is random"
    return None


class Recording(TorchDispatchMode):
    """One step's operators with their very tensors. Like a graph, it replays without the step's Python."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        self.calls.append((operator, args, kwargs or {}, result))
        return result

    def replay(self):
        for operator, args, kwargs, recorded in self.calls:
            for old, new in zip(tree_leaves(recorded), tree_leaves(operator(*args, **kwargs)), strict=True):
                if isinstance(old, torch.Tensor) and old.data_ptr() != new.data_ptr():
                    old.copy_(new)


class RecordingCapture:
    """Takes the place of CUDA's capture."""

    def __init__(self):
        self.captures = 0

    def __call__(self, step):
        self.captures += 1
        with Recording() as recording:
            step()
        return Graph(recording.replay)
