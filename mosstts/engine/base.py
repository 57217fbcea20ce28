"""The interface between rendering and any way of making audio."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from ..checkpoints.tokenizer import Tokenizer
from ..core.types import OnProgress, Request, Take, ignore_progress
from .catalog import ModelInfo


class Engine(ABC):
    """Makes takes with one model, on this machine or on a server.

    An engine may download its model on first use. Until a request has passed every check, rendering therefore reads
    only `info`, `sample_rate`, `channels`, `extra_steps`, `batch_size`, `device` and `warnings`.
    """

    info: ModelInfo
    sample_rate: int
    channels = 1
    extra_steps = 0  # how many more steps than frames a take needs
    device: torch.device
    dtype: torch.dtype
    tokenizer: Tokenizer | None = None
    codec: Any = None  # a local model's audio codec, for the pipe's `processor`
    longest_seconds: float | None = None  # the longest take, on a model whose takes have exactly the length asked for
    batch_size = 8  # how many requests at once keep it busy
    warnings: tuple[str, ...]  # about how it was loaded

    @property
    @abstractmethod
    def description(self) -> str:
        """The model and how it runs, for the report."""

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """Everything about the engine that shapes a take. It is part of every resume key."""

    def open(self, on_progress: OnProgress) -> "Engine":
        """Downloads the model now, if the engine had put that off. Returns the engine that does the work."""
        return self

    @abstractmethod
    def takes(self, requests: Sequence[Request], on_progress: OnProgress) -> Iterator[tuple[int, Take]]:
        """Yields the index and the take of each request as soon as it is done, in any order.

        Each request goes through `adapt_request` first, which lets an `AdmittedRequest` pass unchanged.
        """

    def generate(self, requests: Sequence[Request], on_progress: OnProgress = ignore_progress) -> list[Take]:
        """One take for each request, in the requests' order."""
        takes = dict(self.takes(requests, on_progress))
        return [takes[index] for index in range(len(requests))]
