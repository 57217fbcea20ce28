"""What every engine with weights on this machine shares."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

from ..checkpoints import quantization
from ..checkpoints.store import Store
from ..checkpoints.tensors import Tensors
from ..core.errors import InputError
from ..core.types import OnProgress
from ..engine.base import Engine
from ..engine.catalog import ModelInfo
from ..kernels.placement import Placement
from ..layers.weights import Weights
from ..runtime.lazy_module import LazyModule, Module
from ..runtime.memory import Memory

WORKING_BYTES = 512 << 20  # activations, beside the weights and the KV cache
CACHE_BYTES = 512 << 20  # kept free when a precision is chosen: a few minutes of the 8B


@dataclass(frozen=True)
class Setup:
    """What a family needs to open its engine."""

    info: ModelInfo
    folder: Path
    codec_folder: Path | None
    placements: Sequence[Placement]  # the preferred one first
    store: Store
    memory: Memory
    cuda_graphs: bool
    on_progress: OnProgress
    warnings: tuple[str, ...]

    @property
    def unused_tensors(self) -> tuple[str, ...]:
        return self.info.repository.unused if self.info.repository else ()


class LocalEngine(Engine):
    """An engine whose weights are on this machine."""

    main_module: LazyModule

    def __init__(self, setup: Setup, build: Callable[[Weights], nn.Module], tensors: Tensors) -> None:
        self.info = setup.info
        self.folder = setup.folder
        self.memory = setup.memory
        self.tensors = tensors
        self.main_module = _best_fit(setup, build, tensors)
        tensors.require_only(self.main_module.tensor_names)
        self.device, self.dtype = self.placement.device, self.placement.dtype
        self.warnings = setup.warnings
        if self.placement.storage == "int4" and quantization.read(setup.folder) is None:
            cause = "Only int4 fits in memory, and it" if len(setup.placements) > 1 else "int4"
            self.warnings += (f"{cause} is plainly rounded here, {self.rounding_risk}",)

    @property
    def rounding_risk(self) -> str:
        return "which costs quality. Use int8 where it fits."

    @property
    def placement(self) -> Placement:
        return self.main_module.placement

    @property
    def description(self) -> str:
        placement = self.placement
        attention = "flash_attention_2" if placement.flash else "sdpa"
        cache = ", int8 KV cache" if placement.int8_cache else ""
        return f"{self.info.label} on {placement.device}, {placement.precision}, {attention}{cache}"

    @property
    def fingerprint(self) -> str:
        placement = self.placement
        return f"{self.info.id} {placement.storage} {placement.dtype} {placement.int8_cache} {self.tensors.fingerprint}"

    def load(self, part: LazyModule[Module], on_progress: OnProgress, extra_bytes: int = 0) -> Module:
        self.memory.make_room(part, WORKING_BYTES + extra_bytes)
        return part.load(on_progress)

    def require_room(self, what: str, part: LazyModule, remedy: str, extra_bytes: int = 0) -> None:
        """Before anything loads."""
        size, device = part.size + extra_bytes, part.placement.device
        if size + WORKING_BYTES > (capacity := self.memory.capacity(device)):
            raise _too_large(what, size, device, capacity, remedy)


def _best_fit(setup: Setup, build: Callable[[Weights], nn.Module], tensors: Tensors) -> LazyModule:
    """The main part in the first placement that the device has room for."""
    device = setup.placements[0].device
    capacity = setup.memory.capacity(device)
    for placement in setup.placements:
        part = LazyModule(setup.info.label, build, tensors, placement)
        # A small model's cache is small too.
        size = part.size + min(CACHE_BYTES, part.size // 8)
        if size + WORKING_BYTES <= capacity:
            return part
    remedy = "" if part.placement.storage == "int4" else "set precision to auto, "
    what = f"{setup.info.label} in {part.placement.precision}"
    raise _too_large(what, size, device, capacity, f"{remedy}choose a smaller model")


def _too_large(what: str, size: int, device: torch.device, capacity: int, remedy: str) -> InputError:
    return InputError(
        f"{what} needs {(size + WORKING_BYTES) / 2**30:.1f} GiB, but {device} can give {capacity / 2**30:.1f} GiB. "
        f"Close other programs, {remedy} or choose another device."
    )
