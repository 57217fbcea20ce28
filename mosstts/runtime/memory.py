"""Makes room on a device for the module that is about to run."""

import weakref
from collections.abc import Iterator, Sequence

import psutil
import torch

from .device import find_device
from .lazy_module import LazyModule
from .plan import room_for_others

# Left free for the desktop, which takes more of a card as windows open. ComfyUI keeps a reserve of its own.
CUDA_RESERVE_BYTES = 400 << 20


class Residents:
    """The modules that should stay on their device while there is room. They are held weakly."""

    def __init__(self) -> None:
        self.of_last_engine: list[weakref.ref[LazyModule]] = []
        self.guests: weakref.WeakSet[LazyModule] = weakref.WeakSet()

    def __iter__(self) -> Iterator[LazyModule]:
        """The one that should be the last to leave comes first."""
        yield from filter(None, (reference() for reference in self.of_last_engine))
        yield from self.guests


class Memory:
    """Decides what stays on a device outside ComfyUI. `utils/memory.py` hands the same decisions to ComfyUI."""

    def __init__(self) -> None:
        self.residents = Residents()
        self._loaded: list[LazyModule] = []  # the least recently used comes first

    def default_device(self) -> torch.device:
        return find_device("auto")

    def capacity(self, device: torch.device) -> int:
        """The bytes that would be free if everything that can be evicted were evicted."""
        return free_bytes(device) + sum(module.resident_bytes for module in self._loaded_on(device))

    def keep_together(self, modules: Sequence[LazyModule]) -> None:
        """Name the modules that the running engine needs for every take, the most important first."""
        self.residents.of_last_engine = [weakref.ref(module) for module in modules]

    def add_guest(self, module: LazyModule) -> None:
        """Announce a module that runs between an engine's takes, such as a listener, so that room is left for it."""
        self.residents.guests.add(module)

    def guests(self, device: torch.device) -> list[LazyModule]:
        return [guest for guest in self.residents.guests if guest.placement.device == device]

    def make_room(self, module: LazyModule, working_bytes: int) -> None:
        """Clear the device for `module` and `working_bytes` more. Residents that fit beside them stay."""
        self._evict_for(module, working_bytes, self._staying_beside(module, working_bytes))

    def _staying_beside(self, module: LazyModule, working_bytes: int) -> list[LazyModule]:
        device = module.placement.device
        module_bytes = module.size + module.kept_bytes
        room = room_for_others(self.capacity(device), module_bytes, working_bytes, is_cuda=device.type == "cuda")
        others = [other for other in self.residents if other is not module and other.resident]
        staying = []
        for other in others:
            if other.placement.device == device and other.size <= room:
                staying.append(other)
                room -= other.size
        # A KV cache is far quicker to make again than weights are to load, so it gets only the room that is left.
        for other in staying:
            if other.kept_bytes > room:
                other.release_kept_state()
            room -= other.kept_bytes
        return staying

    def _evict_for(self, module: LazyModule, working_bytes: int, staying: Sequence[LazyModule]) -> None:
        device = module.placement.device
        needed = working_bytes if module.resident else working_bytes + module.size
        self._loaded = [other for other in self._loaded if other is not module and other.resident]
        for other in self._loaded_on(device):
            if other not in staying and free_bytes(device) < needed:
                other.evict()
        self._loaded.append(module)

    def _loaded_on(self, device: torch.device) -> list[LazyModule]:
        return [module for module in self._loaded if module.placement.device == device]


def free_bytes(device: torch.device) -> int:
    """The bytes that can be allocated now. A Mac's GPU shares the RAM."""
    if device.type != "cuda":
        return psutil.virtual_memory().available
    unused_by_torch = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + unused_by_torch - CUDA_RESERVE_BYTES
