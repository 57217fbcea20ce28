"""The seam between the nodes and any way of making audio."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from .catalog import ModelInfo
from .checkpoints.store import Store
from .codec.files import Codec
from .errors import InputError
from .layers.placement import Placement
from .parts import Memory, Part
from .text.tokenizer import Tokenizer
from .types import OnProgress, Request, Take, ignore_progress

WORKING_BYTES = 512 << 20  # activations, beside the weights and the KV cache


class Engine(ABC):
    info: ModelInfo
    sample_rate: int
    tokenizer: Tokenizer
    codec: Codec | None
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

    def best_fit(self, part_in: Callable[[Placement], Part]) -> Part:
        """The model's main part in the first placement that the device has room for."""
        device = self.placements[0].device
        capacity = self.memory.capacity(device)
        for placement in self.placements:
            part = part_in(placement)
            if part.size + WORKING_BYTES <= capacity:
                return part
        remedy = "set precision to auto, " if part.placement.storage.itemsize > 2 else ""
        raise InputError(
            f"{self.info.label} needs {(part.size + WORKING_BYTES) / 2**30:.1f} GiB in {part.placement.precision}, but "
            f"{device} can give {capacity / 2**30:.1f} GiB. Close other programs, {remedy}choose a smaller model "
            "or choose another device."
        )
