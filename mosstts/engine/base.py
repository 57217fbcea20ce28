"""The seam between the nodes and any way of making audio."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from ..checkpoints.tokenizer import Tokenizer
from ..core.types import OnProgress, Request, Take, ignore_progress
from .catalog import ModelInfo


class Engine(ABC):
    info: ModelInfo
    sample_rate: int
    channels = 1
    extra_steps = 0  # how many more steps than frames a take needs
    device: torch.device
    dtype: torch.dtype
    tokenizer: Tokenizer | None = None
    codec: Any = None  # a local model's audio codec, for the pipe's `processor`
    longest_seconds: float | None = None  # of a take, where it has exactly the length that is asked for
    batch_size = 8  # how many requests at once keep it busy
    warnings: tuple[str, ...]  # about how it was loaded

    @property
    @abstractmethod
    def description(self) -> str:
        """The model and how it runs, for the report."""

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """Everything about the engine that shapes a take."""

    @abstractmethod
    def takes(self, requests: Sequence[Request], on_progress: OnProgress) -> Iterator[tuple[int, Take]]:
        """One take for each request, with exactly its settings. Each comes with its place, as soon as it is done."""

    def generate(self, requests: Sequence[Request], on_progress: OnProgress = ignore_progress) -> list[Take]:
        takes = dict(self.takes(requests, on_progress))
        return [takes[number] for number in range(len(requests))]
