"""Takes that are read while they are made, in a batch that others may join and leave at any time."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence

from ..core.errors import GenerationError
from ..core.types import Audio, OnProgress, Request, Take

MakeTakes = Callable[[Sequence[Request], OnProgress], Iterator[tuple[int, Take]]]


class LiveTake(ABC):
    """One take in a `LiveBatch`. Its pieces, joined, are the audio that `Engine.takes` gives for the same request."""

    result: Take | None = None  # the whole take, once its last piece has been read
    prompt_tokens = 0  # where the engine counts them

    @abstractmethod
    def read(self, frames: int) -> Audio | None:
        """The next piece, or None until the batch has made that many more frames. The last may have any length."""

    @abstractmethod
    def stop(self) -> Take:
        """Leave the batch, and give what has been read. A take that had not ended counts as cut off."""


class LiveBatch(ABC):
    takes_ahead: int  # how many takes a stream should start beyond the one that it is reading

    @abstractmethod
    def add(self, request: Request, on_progress: OnProgress) -> LiveTake:
        """Start a take. `on_progress` hears of the work that is this take's alone."""

    @abstractmethod
    def step(self, on_progress: OnProgress) -> None:
        """Advance all takes a little. After an error, stop every one of them."""

    @property
    @abstractmethod
    def has_room(self) -> bool:
        """Whether a take that nobody waits for yet may join, without holding up those that somebody waits for."""


class WholeTakes(LiveBatch):
    """For an engine that cannot stream inside a take: each take is one piece."""

    def __init__(self, make_takes: MakeTakes, batch_size: int, silence: Audio) -> None:
        """`silence` has no samples, in the engine's rate and channels."""
        self.takes_ahead = batch_size - 1
        self.empty_take = Take(silence, "empty", 0, "")
        self._make_takes = make_takes
        self._batch_size = batch_size
        self._waiting: list[WholeTake] = []
        self._running: set[WholeTake] = set()
        self._call: Generator[None, None, None] | None = None

    @property
    def has_room(self) -> bool:
        return len(self._waiting) < self._batch_size

    def add(self, request: Request, on_progress: OnProgress) -> LiveTake:
        take = WholeTake(self, request)
        self._waiting.append(take)
        return take

    def step(self, on_progress: OnProgress) -> None:
        """Waits for one take."""
        if self._call is None:
            self._call = self._run(self._waiting[: self._batch_size], on_progress)
            del self._waiting[: self._batch_size]
        next(self._call, None)
        self._end_idle_call()

    def leave(self, take: WholeTake) -> None:
        if take in self._waiting:
            self._waiting.remove(take)
        self._running.discard(take)
        self._end_idle_call()

    def _run(self, takes: list[WholeTake], on_progress: OnProgress) -> Generator[None, None, None]:
        self._running = set(takes)
        for index, made in self._make_takes([take.request for take in takes], on_progress):
            takes[index].made = made
            self._running.discard(takes[index])
            yield
        if self._running:
            raise GenerationError(f"The engine left {len(self._running)} of {len(takes)} requests without a take.")

    def _end_idle_call(self) -> None:
        if self._call is not None and not self._running:
            self._call.close()
            self._call = None


class WholeTake(LiveTake):
    def __init__(self, batch: WholeTakes, request: Request) -> None:
        self.request = request
        self.made: Take | None = None
        self._batch = batch

    def read(self, frames: int) -> Audio | None:
        self.result = self.made
        return self.made.audio if self.made else None

    def stop(self) -> Take:
        self._batch.leave(self)
        return self.result or self._batch.empty_take
