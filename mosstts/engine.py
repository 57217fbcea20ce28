"""The seam between the nodes and any way of making audio."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from torch import nn

from .catalog import ModelInfo
from .checkpoints.store import Store
from .checkpoints.tensors import Tensors
from .codec.files import Codec
from .decode.graph import cuda_capture
from .errors import InputError
from .layers.placement import Placement
from .layers.weights import Weights
from .parts import Memory, Module, Part
from .text.tokenizer import Tokenizer
from .types import OnProgress, Request, Take, ignore_progress

WORKING_BYTES = 512 << 20  # activations, beside the weights and the KV cache


class Engine(ABC):
    info: ModelInfo
    sample_rate: int
    tokenizer: Tokenizer
    codec: Codec | None = None
    longest_seconds: float | None = None  # of a take, where it has exactly the length that is asked for
    main_part: Part
    warnings: tuple[str, ...]  # about how it was loaded

    @property
    def placement(self) -> Placement:
        return self.main_part.placement

    @abstractmethod
    def generate(self, requests: Sequence[Request], on_progress: OnProgress = ignore_progress) -> list[Take]:
        """One take for each request, with exactly its settings."""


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

    def __init__(self, setup: Setup, build: Callable[[Weights], nn.Module], tensors: Tensors) -> None:
        self.info = setup.info
        self.warnings = setup.warnings
        self.memory = setup.memory
        self.main_part = _best_fit(setup, build, tensors)
        tensors.require_only(self.main_part.tensor_names)
        self.capture = cuda_capture(self.placement.device) if setup.cuda_graphs else None

    def bring(self, part: Part[Module], on_progress: OnProgress, extra_bytes: int = 0) -> Module:
        self.memory.make_room(part, WORKING_BYTES + extra_bytes)
        return part.bring(on_progress)


def _best_fit(setup: Setup, build: Callable[[Weights], nn.Module], tensors: Tensors) -> Part:
    """The main part in the first placement that the device has room for."""
    device = setup.placements[0].device
    capacity = setup.memory.capacity(device)
    for placement in setup.placements:
        part = Part(setup.info.label, build, tensors, placement)
        if part.size + WORKING_BYTES <= capacity:
            return part
    remedy = "set precision to auto, " if part.placement.storage.itemsize > 2 else ""
    raise InputError(
        f"{setup.info.label} needs {(part.size + WORKING_BYTES) / 2**30:.1f} GiB in {part.placement.precision}, but "
        f"{device} can give {capacity / 2**30:.1f} GiB. Close other programs, {remedy}choose a smaller model "
        "or choose another device."
    )
