"""The pieces that a stream comes in."""

from collections.abc import Generator, Iterator
from typing import TypeVar

from ...core.types import Audio
from ...engine.live import LiveTake

# The first piece is short, so that it comes soon. Later ones grow, because each costs a pass over the codec's weights.
MIN_PIECE_FRAMES = 3
MAX_PIECE_FRAMES = 25
GROWTH = 0.5  # a piece's share of all before it. A model at 1.5 times real time then never leaves a player waiting

Result = TypeVar("Result")
Pieces = Generator[Audio | None, None, Result]


class PieceReader:
    """Reads a stream's takes. The cuts depend on the audio alone, so a busy batch does not change the result."""

    def __init__(self, frame_rate: float) -> None:
        self.seconds = 0.0
        self._frame_rate = frame_rate

    def read(self, take: LiveTake) -> Iterator[Audio | None]:
        while take.result is None:
            frames = round(GROWTH * self.seconds * self._frame_rate)
            piece = take.read(max(MIN_PIECE_FRAMES, min(frames, MAX_PIECE_FRAMES)))
            if piece is not None:
                self.seconds += piece.seconds
            yield piece


def wait_for(take: LiveTake) -> Iterator[None]:
    """Waits until a take is whole. It is decoded in pieces all the same, so that it holds up no other stream."""
    while take.result is None:
        if take.read(MAX_PIECE_FRAMES) is None:
            yield None


def in_seconds(audio: Audio) -> Iterator[Audio]:
    """The audio in pieces of a second, each with memory of its own."""
    for start in range(0, audio.samples.shape[1], audio.rate):
        yield Audio(audio.samples[:, start : start + audio.rate].contiguous(), audio.rate)
