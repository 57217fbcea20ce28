"""Cuts a recording into the pieces that a model converts, and puts their results back in their places."""

from collections.abc import Iterator
from typing import NamedTuple

import torch

from ..audio import silence
from ..audio.joins import cut_to
from ..audio.silence import Span
from ..core.types import Audio
from .timeline import Timeline

MAX_PIECE_SECONDS = 20.0  # without its context. The flow's time and memory grow with the square of this
MIN_CUT_SECONDS = 12.0  # speech that goes on is cut at its quietest moment after this many seconds
MIN_REST_SECONDS = 4.0  # that a cut leaves for the next piece
LONG_PAUSE_SECONDS = 1.0  # a longer pause is left silent
MARGIN_SECONDS = 0.25  # of such a pause are kept at each end, for the sound that dies away in it
CONTEXT_SECONDS = 0.2  # that the model gets beyond each end. A model fades its start in, and may end a little early
FADE_SECONDS = 0.01


class Piece(NamedTuple):
    """What the model converts at once. All times are those of the whole recording."""

    kept: list[Span]  # the parts of the result that are used

    @property
    def start(self) -> float:
        return max(0.0, self.kept[0][0] - CONTEXT_SECONDS)

    @property
    def end(self) -> float:
        return self.kept[-1][1] + CONTEXT_SECONDS

    def of(self, recording: Audio) -> Audio:
        return _view(recording, self.start, self.end)


def plan_pieces(recording: Audio) -> list[Piece]:
    """Neighbouring stretches of sound share a piece, because each piece also pays for the length of the reference."""
    pieces: list[Piece] = []
    for start, end in silence.sounds(recording, LONG_PAUSE_SECONDS):
        stretch = (max(0.0, start - MARGIN_SECONDS), min(end + MARGIN_SECONDS, recording.seconds))
        for span in _cut(recording, stretch):
            if pieces and span[1] - pieces[-1].kept[0][0] <= MAX_PIECE_SECONDS:
                pieces[-1].kept.append(span)
            else:
                pieces.append(Piece([span]))
    return pieces


def _cut(recording: Audio, stretch: Span) -> Iterator[Span]:
    start, end = stretch
    while end - start > MAX_PIECE_SECONDS:
        latest = min(MAX_PIECE_SECONDS, end - start - MIN_REST_SECONDS)
        # The window goes on after the latest cut, so that its own end does not pass for a pause.
        cut = start + silence.best_cut(_view(recording, start, start + latest + 1), MIN_CUT_SECONDS, latest)
        yield start, cut
        start = cut
    yield start, end


def _view(recording: Audio, start: float, end: float) -> Audio:
    return Audio(recording.samples[:, round(start * recording.rate) : round(end * recording.rate)], recording.rate)


class Splicer:
    """Lays converted pieces on a timeline of `seconds`. Each kept part fades into the next, or into silence."""

    def __init__(self, timeline: Timeline, seconds: float) -> None:
        self._timeline = timeline
        self._rate = timeline.rate
        self._total = round(seconds * self._rate)
        self._ramp = torch.linspace(0, 1, round(FADE_SECONDS * self._rate))
        self._written = 0  # samples
        self._fading = torch.zeros(timeline.channels, 0)  # the end of the last part, which is not written yet

    def add(self, piece: Piece, converted: Audio) -> None:
        fade = len(self._ramp)
        origin = round(piece.start * self._rate)
        samples = cut_to(converted.samples, round(piece.end * self._rate) - origin, fade)
        for start_seconds, end_seconds in piece.kept:
            start = round(start_seconds * self._rate)
            end = min(round(end_seconds * self._rate) + fade, self._total)
            part = samples[:, start - origin : end - origin].clone()
            part[:, :fade] *= self._ramp
            part[:, -fade:] *= self._ramp.flip(0)
            if start == self._written:
                part[:, : self._fading.shape[1]] += self._fading
            else:
                self._go_to(start)
            self._write(part[:, :-fade])
            self._fading = part[:, -fade:]

    def finish(self) -> None:
        self._go_to(self._total)

    def _go_to(self, position: int) -> None:
        self._write(self._fading)
        self._timeline.add_silence((position - self._written) / self._rate)
        self._written = position

    def _write(self, samples: torch.Tensor) -> None:
        if samples.shape[1]:
            self._timeline.add(Audio(samples, self._rate))
            self._written += samples.shape[1]
