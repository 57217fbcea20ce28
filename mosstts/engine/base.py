"""The interface between rendering and any way of making audio."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch

from ..checkpoints.tokenizer import Tokenizer
from ..core.errors import InputError
from ..core.types import Audio, OnProgress, Request, Take, Voice, ignore_progress
from .live import LiveBatch, WholeTakes
from .model_info import ModelInfo


class Fingerprints(NamedTuple):
    """The texts that stand for an engine in resume keys."""

    exact: str  # new takes are stored under this one
    released: str | None = None  # that of version 0.1.0, which models can share. None if its takes are another's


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
    repeats_its_takes = True  # the same request gives the same take, so a bad one is not worth making again
    warnings: tuple[str, ...]  # about how it was loaded
    adapters: Sequence[Any] = ()  # the LoRA adapters that are merged into its language model
    opener: Any = None  # what `load` opened it with, so that `with_lora` can open it again

    @property
    @abstractmethod
    def description(self) -> str:
        """The model and how it runs, for the report."""

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """Everything about the engine that shapes a take. It is part of every resume key."""

    def fingerprints(self, on_progress: OnProgress) -> Fingerprints:
        """Finds out what would make a take now. That may need a download, a pass over the weights or a server."""
        return Fingerprints(self.fingerprint)

    def open(self, on_progress: OnProgress) -> "Engine":
        """Downloads the model now, if the engine had put that off. Returns the engine that does the work."""
        return self

    @abstractmethod
    def takes(self, requests: Sequence[Request], on_progress: OnProgress) -> Iterator[tuple[int, Take]]:
        """Yields the index and the take of each request as soon as it is done, in any order.

        Each request goes through `adapt_request` first, which lets an `AdmittedRequest` pass unchanged.
        """

    def convert(
        self, pieces: Sequence[Audio], voice: Voice | None, seed: int, on_progress: OnProgress
    ) -> Iterator[Audio]:
        """Yields each piece of a recording in `voice`, in order. A piece lasts 30 s at most."""
        raise InputError(f"{self.description} cannot convert a voice.")

    def live_batch(self) -> LiveBatch:
        """A batch whose takes are read as they are made. Call it on the engine that `open` returns."""
        return WholeTakes(self.takes, self.batch_size, Audio(torch.zeros(self.channels, 0), self.sample_rate))

    def generate(self, requests: Sequence[Request], on_progress: OnProgress = ignore_progress) -> list[Take]:
        """One take for each request, in the requests' order."""
        takes = dict(self.takes(requests, on_progress))
        return [takes[index] for index in range(len(requests))]
