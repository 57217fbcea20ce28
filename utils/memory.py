"""Puts the engine's modules under ComfyUI's memory management. `mosstts/runtime/plan.py` says how the two agree."""

from collections.abc import Sequence
from typing import Any

import torch
from comfy import model_management
from comfy.model_patcher import ModelPatcher

from ..mosstts.runtime.lazy_module import LazyModule
from ..mosstts.runtime.memory import Memory, Residents

# Shared by all loader and listener nodes, so that a listener does not evict the model whose takes it checks.
RESIDENTS = Residents()


class MossTTS(torch.nn.Module):
    """The empty module that a patcher must have. ComfyUI's log calls it by this class's name."""


class PartPatcher(ModelPatcher):
    """Lets ComfyUI make room for a module and evict it. The module loads itself, with progress and Cancel."""

    def __init__(self, part: LazyModule) -> None:
        self.part = part
        super().__init__(MossTTS(), part.placement.device, torch.device("cpu"), size=part.size)

    def model_size(self) -> int:
        return self.part.size + self.part.kept_bytes

    def loaded_size(self) -> int:
        return self.part.resident_bytes

    def current_loaded_device(self) -> torch.device:
        return self.load_device if self.part.resident else self.offload_device

    def partially_load(self, *args: Any, **kwargs: Any) -> int:
        return 0

    def partially_unload(self, *args: Any, **kwargs: Any) -> int:
        """Give up the KV cache. Half a model cannot run, so if that is too little, ComfyUI detaches all of it."""
        freed = self.part.kept_bytes
        self.part.release_kept_state()
        return freed

    def detach(self, unpatch_all: bool = True) -> Any:
        # ComfyUI passes False when it only moves a loaded model to the front of its list.
        if unpatch_all:
            self.part.evict()
        return super().detach(unpatch_all)


class ComfyMemory(Memory):
    """Owns the patchers. ComfyUI holds them weakly, so dropping the loader's output frees everything."""

    def __init__(self) -> None:
        super().__init__()
        self.residents = RESIDENTS
        self._patchers: dict[LazyModule, PartPatcher] = {}

    def patcher(self, module: LazyModule) -> PartPatcher:
        if module not in self._patchers:
            self._patchers[module] = PartPatcher(module)
        return self._patchers[module]

    def default_device(self) -> torch.device:
        return model_management.get_torch_device()

    def capacity(self, device: torch.device) -> int:
        loaded = [patcher for patcher in _loaded_patchers() if patcher.load_device == device]
        evictable = sum(patcher.loaded_size() for patcher in loaded)
        reserve = model_management.extra_reserved_memory() if device.type == "cuda" else 0
        return int(model_management.get_free_memory(device) + evictable - reserve)

    def _evict_for(self, module: LazyModule, working_bytes: int, staying: Sequence[LazyModule]) -> None:
        ours = [patcher for patcher in _loaded_patchers() if isinstance(patcher, PartPatcher)]
        kept = [patcher for patcher in ours if patcher.part in staying]
        device = module.placement.device
        # load_models_gpu makes room only on a GPU.
        if device.type == "cpu" and not module.resident:
            keep_loaded = [model_management.LoadedModel(patcher) for patcher in kept]
            model_management.free_memory(module.size + working_bytes, device, keep_loaded)
        patchers = [self.patcher(module), *kept]
        model_management.load_models_gpu(patchers, memory_required=working_bytes, force_full_load=True)


def _loaded_patchers() -> list[ModelPatcher]:
    """ComfyUI lists None for a patcher that has just been collected."""
    return [patcher for patcher in model_management.loaded_models() if patcher is not None]
