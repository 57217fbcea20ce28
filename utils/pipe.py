"""What flows from the loader to the other nodes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

if TYPE_CHECKING:
    from ..mosstts.checkpoints.tokenizer import Tokenizer
    from ..mosstts.engine.base import Engine
    from ..mosstts.models.moss.codec.files import Codec


@dataclass(frozen=True)
class Processor:
    tokenizer: Tokenizer | None
    codec: Codec | None
    # ComfyUI's cache looks for this on a tuple's items, never on the tuple.
    patcher: Any


class Pipe(NamedTuple):
    model: Engine
    processor: Processor
    sample_rate: int
    device: torch.device
    model_id: str

    @classmethod
    def of(cls, engine: Engine, patcher: Any) -> Pipe:
        processor = Processor(engine.tokenizer, engine.codec, patcher)
        return cls(engine, processor, engine.sample_rate, engine.device, engine.info.id)

    @property
    def dtype(self) -> torch.dtype:
        return self.model.dtype

    @property
    def patcher(self) -> Any:
        return self.processor.patcher
