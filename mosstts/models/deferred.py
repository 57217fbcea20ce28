"""An engine whose memory is planned, and whose files are downloaded when the first valid request needs them."""

import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from ..checkpoints.adapter import Adapter
from ..checkpoints.tokenizer import Tokenizer
from ..core.types import Audio, OnProgress, Request, Take, Voice
from ..engine.adapting import adapt_request
from ..engine.base import Engine, Fingerprints
from ..engine.model_info import ModelInfo
from ..engine.validation import require_first_frame
from ..kernels.placement import Placement
from ..runtime import plan
from ..runtime.lazy_module import LazyModule
from .local_engine import LocalEngine, describe


class DeferredEngine(Engine):
    """Answers from the catalogue until the model is downloaded, and passes everything on to the real engine then."""

    def __init__(
        self,
        info: ModelInfo,
        placement: Placement,
        adapters: Sequence[Adapter],
        download_gb: float,
        warnings: tuple[str, ...],
        require_room: Callable[[Request], None],
        open_engine: Callable[[OnProgress], LocalEngine],
        on_progress: OnProgress,
    ) -> None:
        """`on_progress` is told of a download that a property starts. One that a request starts reports to that."""
        self.info = info
        self.device = placement.device
        self.batch_size = plan.max_batch(placement)
        self.sample_rate, self.channels = info.output
        self.extra_steps = info.extra_steps
        self.longest_seconds = info.longest_seconds
        self.warnings = warnings
        self.dtype: torch.dtype = placement.dtype
        self.adapters = adapters
        self._description = describe(info, placement, adapters)
        self._download_gb = download_gb
        self._require_room = require_room
        self._open_engine = open_engine
        self._on_progress = on_progress
        self._opening = threading.Lock()
        self._engine: LocalEngine | None = None

    @property
    def description(self) -> str:
        if self._engine is not None:
            return self._engine.description
        return f"{self._description}. The first run downloads {self._download_gb:.1f} GB."

    @property
    def main_module(self) -> LazyModule | None:
        return self._engine.main_module if self._engine else None

    @property
    def fingerprint(self) -> str:
        return self.open(self._on_progress).fingerprint

    @property
    def tokenizer(self) -> Tokenizer | None:  # type: ignore[override]
        return self.open(self._on_progress).tokenizer

    @property
    def codec(self) -> Any:
        return self.open(self._on_progress).codec

    def fingerprints(self, on_progress: OnProgress) -> Fingerprints:
        return self.open(on_progress).fingerprints(on_progress)

    def takes(self, requests: Sequence[Request], on_progress: OnProgress) -> Iterator[tuple[int, Take]]:
        if not requests:
            return
        if self._engine is None:
            for request in requests:
                adapted, _ = adapt_request(request, self.info)
                require_first_frame(request, self.info, self.extra_steps)
                self._require_room(adapted)
        yield from self.open(on_progress).takes(requests, on_progress)

    def convert(
        self, pieces: Sequence[Audio], voice: Voice | None, seed: int, on_progress: OnProgress
    ) -> Iterator[Audio]:
        return self.open(on_progress).convert(pieces, voice, seed, on_progress)

    def open(self, on_progress: OnProgress) -> LocalEngine:
        """Download what is missing and open the real engine. After a failure or a cancel the next call goes on."""
        with self._opening:
            if self._engine is None:
                self._adopt(self._open_engine(on_progress))
        assert self._engine is not None
        return self._engine

    def _adopt(self, engine: LocalEngine) -> None:
        self._engine = engine
        self.sample_rate = engine.sample_rate
        self.channels = engine.channels
        self.extra_steps = engine.extra_steps
        self.longest_seconds = engine.longest_seconds
        self.dtype = engine.dtype
        self.warnings = engine.warnings
