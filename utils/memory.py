"""Puts the engine's parts under ComfyUI's memory management."""

from typing import Any

import torch
from comfy import model_management
from comfy.model_patcher import ModelPatcher

from ..mosstts.runtime.lazy_module import LazyModule
from ..mosstts.runtime.memory import Memory


class MossTTS(torch.nn.Module):
    """The module that a patcher must have. ComfyUI's log calls it by this class's name."""


class PartPatcher(ModelPatcher):
    """ComfyUI makes room for the part and evicts it. The part loads itself afterwards, with progress and Cancel."""

    def __init__(self, part: LazyModule) -> None:
        self.part = part
        super().__init__(MossTTS(), part.placement.device, torch.device("cpu"), size=part.size)

    def loaded_size(self) -> int:
        return self.part.size if self.part.resident else 0

    def current_loaded_device(self) -> torch.device:
        return self.load_device if self.part.resident else self.offload_device

    def partially_load(self, *args: Any, **kwargs: Any) -> int:
        return 0

    def partially_unload(self, *args: Any, **kwargs: Any) -> int:
        """Half a model cannot run. Freeing nothing here makes ComfyUI detach all of it."""
        return 0

    def detach(self, unpatch_all: bool = True) -> Any:
        # With False, ComfyUI is only listing a loaded model again.
        if unpatch_all:
            self.part.evict()
        return super().detach(unpatch_all)


class ComfyMemory(Memory):
    """Owns the patchers. ComfyUI holds them weakly, so dropping the loader's output frees everything."""

    def __init__(self) -> None:
        super().__init__()
        self._patchers: dict[LazyModule, PartPatcher] = {}

    def patcher(self, part: LazyModule) -> PartPatcher:
        if part not in self._patchers:
            self._patchers[part] = PartPatcher(part)
        return self._patchers[part]

    def capacity(self, device: torch.device) -> int:
        loaded = [model for model in model_management.loaded_models() if model and model.load_device == device]
        # Without ComfyUI's reserve Windows would spill into shared memory, slowly and with no error.
        reserve = model_management.extra_reserved_memory() if device.type == "cuda" else 0
        return int(model_management.get_free_memory(device) - reserve) + sum(model.loaded_size() for model in loaded)

    def make_room(self, part: LazyModule, working_bytes: int) -> None:
        device = part.placement.device
        if device.type == "cpu" and not part.resident:  # load_models_gpu makes room only on a GPU
            model_management.free_memory(part.size + working_bytes, device)
        model_management.load_models_gpu([self.patcher(part)], memory_required=working_bytes, force_full_load=True)
