"""The value that flows from the loader to the other nodes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

if TYPE_CHECKING:
    from ..mosstts.checkpoints.tokenizer import Tokenizer
    from ..mosstts.engine.base import Engine
    from ..mosstts.models.moss.codec.files import Codec
    from .memory import ComfyMemory


@dataclass(frozen=True)
class Processor:
    """The model's tokenizer and codec. Asking for either downloads a model that is not on this machine yet."""

    engine: Engine
    memory: ComfyMemory | None

    @property
    def tokenizer(self) -> Tokenizer | None:
        return self.engine.tokenizer

    @property
    def codec(self) -> Codec | None:
        return self.engine.codec

    @property
    def patcher(self) -> Any:
        """The main module's patcher, or None while the model is not on this machine.

        ComfyUI's cache drops outputs that have a patcher first. It looks on a tuple's items, never on the tuple.
        """
        module = getattr(self.engine, "main_module", None)
        if module is None or self.memory is None:
            return None
        return self.memory.patcher(module)


class Pipe(NamedTuple):
    model: Engine
    processor: Processor
    sample_rate: int
    device: torch.device
    model_id: str

    @classmethod
    def of(cls, engine: Engine, memory: ComfyMemory | None) -> Pipe:
        """A server's engine has no `memory`."""
        return cls(engine, Processor(engine, memory), engine.sample_rate, engine.device, engine.info.id)

    @property
    def dtype(self) -> torch.dtype:
        return self.model.dtype

    @property
    def patcher(self) -> Any:
        return self.processor.patcher
