"""Decides which modules stay on a device."""

import psutil
import torch

from .lazy_module import LazyModule


class Memory:
    """Who decides what stays on a device. This one looks after an engine's own parts; ComfyUI has its own."""

    def __init__(self) -> None:
        self._parts: list[LazyModule] = []

    def capacity(self, device: torch.device) -> int:
        """The bytes that one part could have."""
        return free_bytes(device) + sum(p.size for p in self._parts if p.resident and p.placement.device == device)

    def make_room(self, part: LazyModule, working_bytes: int) -> None:
        others = [other for other in self._parts if other is not part]
        self._parts = [*others, part]
        needed = working_bytes + (0 if part.resident else part.size)
        for other in others:
            if (
                other.resident
                and other.placement.device == part.placement.device
                and free_bytes(part.placement.device) < needed
            ):
                other.evict()


def free_bytes(device: torch.device) -> int:
    if device.type != "cuda":
        return psutil.virtual_memory().available
    return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
