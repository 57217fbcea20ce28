"""The large pieces of a model, each of which loads on first use and can give its memory back."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable
from dataclasses import replace
from itertools import count
from typing import Generic, TypeVar

import psutil
import torch
from torch import nn

from ..core.types import OnProgress, Progress
from ..kernels.placement import Placement
from ..layers.weights import TensorSource, Weights

Module = TypeVar("Module", bound=nn.Module)
SPARE_RAM = 4 << 30


class LazyModule(Generic[Module]):
    def __init__(
        self, name: str, build: Callable[[Weights], Module], source: TensorSource, placement: Placement
    ) -> None:
        """Checks every name and shape, and reads no weights."""
        self.name = name
        self.placement = placement
        self.resident = False
        self._build = build
        self.source = source
        self._module: Module | None = None
        self.tensor_names: set[str] = set()
        meta_module = self.meta_module()
        self.size = sum(tensor.nbytes for tensor in (*meta_module.buffers(), *meta_module.parameters()))
        if placement.device.type == "cuda":  # its int8 kernel adds a scale for every 256 weights of each half
            self.size += sum(tensor.nbytes // 32 for tensor in meta_module.buffers() if tensor.dtype == torch.int8)

    def meta_module(self) -> Module:
        """The module without values."""
        meta = replace(self.placement, device=torch.device("meta"))
        return self._build(Weights(self.source, meta, claimed=self.tensor_names))

    def load(self, on_progress: OnProgress) -> Module:
        """The module on its device. Do not keep it: evicting could then free nothing."""
        if self._module is None:
            loaded, total = count(), len(self.tensor_names)
            weights = Weights(
                self.source, self.placement, lambda: on_progress(Progress("loading", next(loaded), total, self.name))
            )
            self._module = self._build(weights)
            _return_freed_ram()
        elif not self.resident:
            # Held here alone meanwhile, so that Cancel cannot leave half of it on each device.
            module, self._module = self._module, None
            layers = list(module.modules())
            for number, layer in enumerate(layers):
                on_progress(Progress("loading", number, len(layers), self.name))
                layer._apply(lambda tensor: tensor.to(self.placement.device), recurse=False)
            self._module = module
        self.resident = True
        return self._module

    def evict(self, keep_in_ram: bool = True) -> None:
        """Leave the device: into RAM where there is plenty, or else altogether, since the files are still there."""
        module, self._module, self.resident = self._module, None, False
        has_own_memory = keep_in_ram and self.placement.device.type not in ("cpu", "mps")
        if module is not None and has_own_memory and psutil.virtual_memory().available > self.size + SPARE_RAM:
            self._module = module.to("cpu")
        del module
        if self.placement.device.type in ("cuda", "mps"):
            getattr(torch, self.placement.device.type).empty_cache()
        _return_freed_ram()


def _return_freed_ram() -> None:
    """glibc otherwise keeps gigabytes of freed tensors for itself."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
