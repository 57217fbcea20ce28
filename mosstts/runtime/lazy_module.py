"""A large piece of a model, which loads on first use and can give its memory back."""

from __future__ import annotations

import ctypes
import itertools
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Generic, Protocol, TypeVar

import psutil
import torch
from torch import nn

from ..core.types import OnProgress, Progress
from ..kernels.placement import Placement
from ..layers.weights import TensorSource, Weights

Module = TypeVar("Module", bound=nn.Module)
SPARE_RAM_BYTES = 2 << 30  # what must stay free when weights are parked in RAM; ComfyUI leaves as much
TRIM_STEP_BYTES = 16 << 20  # freed RAM is returned whenever loading has made the process this much larger


class KeptState(Protocol):
    """Device memory that is kept between takes and refers to a module's weights, such as a KV cache with its graphs."""

    @property
    def kept_bytes(self) -> int: ...
    def release(self) -> None: ...


class LazyModule(Generic[Module]):
    """A module that is on disk, parked in RAM, or resident on its device.

    Creating one checks the name and shape of every tensor, and reads no weights.
    """

    def __init__(
        self, name: str, build: Callable[[Weights], Module], source: TensorSource, placement: Placement
    ) -> None:
        self.name = name
        self.source = source
        self.placement = placement
        self.resident = False
        self.worth_parking = True  # False for a module that is seldom needed again
        self.kept_state: KeptState | None = None
        self.tensor_names: set[str] = set()
        self._build = build
        self._module: Module | None = None
        self.size = _weight_bytes(self.meta_module())

    @property
    def kept_bytes(self) -> int:
        return self.kept_state.kept_bytes if self.kept_state else 0

    @property
    def resident_bytes(self) -> int:
        return self.size + self.kept_bytes if self.resident else 0

    def meta_module(self) -> Module:
        """Build the module without values."""
        meta = replace(self.placement, device=torch.device("meta"))
        return self._build(Weights(self.source, meta, claimed=self.tensor_names))

    def load(self, on_progress: OnProgress) -> Module:
        """Return the module on its device. A caller that kept it would stop `evict` from freeing its memory."""
        if self._module is None:
            self._module = self._read(on_progress)
        elif not self.resident:
            self._module = self._unpark(on_progress)
        self.resident = True
        return self._module

    def can_park(self) -> bool:
        """Whether the weights can wait in RAM, which spares reading and quantising them again."""
        if not self.worth_parking or self.placement.device.type in ("cpu", "mps"):
            return False
        is_parked = self._module is not None and not self.resident
        return is_parked or psutil.virtual_memory().available > self.size + SPARE_RAM_BYTES

    def release_kept_state(self) -> None:
        if self.kept_state:
            self.kept_state.release()

    def evict(self, keep_in_ram: bool = True) -> None:
        """Leave the device. The weights are parked in RAM if it has room, and are dropped otherwise."""
        # CUDA graphs hold the addresses of the weights, so they go first.
        self.release_kept_state()
        parks = keep_in_ram and self.can_park()
        module = self._module
        self._module = None
        self.resident = False
        if module is not None and parks:
            self._module = module.to("cpu")
        del module
        _return_freed_memory(self.placement.device)

    def change_placement(self, placement: Placement) -> None:
        """Drop the weights, so that the next `load` reads them in another form."""
        self.evict(keep_in_ram=False)
        self.placement = placement
        self.size = _weight_bytes(self.meta_module())

    def _read(self, on_progress: OnProgress) -> Module:
        counter = itertools.count()
        process = psutil.Process()
        trimmed_bytes = process.memory_info().rss

        def report() -> None:
            # Each converted piece of a float32 checkpoint leaves a hole that glibc does not use again.
            nonlocal trimmed_bytes
            if process.memory_info().rss > trimmed_bytes + TRIM_STEP_BYTES:
                _return_freed_ram()
                trimmed_bytes = process.memory_info().rss
            on_progress(Progress("loading", next(counter), len(self.tensor_names), self.name))

        module = self._build(Weights(self.source, self.placement, report))
        _return_freed_ram()
        return module

    def _unpark(self, on_progress: OnProgress) -> Module:
        # Detach while moving: a cancel then drops the module instead of splitting it over two devices.
        module = self._module
        self._module = None
        assert module is not None
        layers = list(module.modules())
        for index, layer in enumerate(layers):
            on_progress(Progress("loading", index, len(layers), self.name))
            layer._apply(lambda tensor: tensor.to(self.placement.device), recurse=False)
        return module


def _weight_bytes(module: nn.Module) -> int:
    return sum(tensor.nbytes for tensor in (*module.buffers(), *module.parameters()))


def _return_freed_memory(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.empty_cache()
    if device.type == "mps":
        torch.mps.empty_cache()
    _return_freed_ram()


def _return_freed_ram() -> None:
    """Give freed RAM back to the system. glibc would otherwise keep gigabytes of it for itself."""
    if sys.platform != "linux":
        return
    libc = ctypes.CDLL(None)
    if hasattr(libc, "malloc_trim"):  # musl lacks it
        libc.malloc_trim(0)
