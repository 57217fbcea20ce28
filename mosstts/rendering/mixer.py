"""Mixes lines at their times over a background, which is turned down under them."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from ..audio.loudness import limited
from ..audio.signal import conform
from ..core.errors import InputError
from ..core.types import Audio
from .timeline import Timeline

DUCKED = 10 ** (-12 / 20)
RAMP_SECONDS = 0.25
PIECE_SECONDS = 30
HIGHEST_RATE = 48000


class Mixer:
    """Lines arrive in the order of their starts. What no later line can touch goes on to the timeline."""

    def __init__(
        self, rate: int, channels: int, background: Audio | None, write: Callable[[Audio], None] | None
    ) -> None:
        if background is not None:
            rate = max(rate, min(background.rate, HIGHEST_RATE))
            channels = max(channels, min(2, len(background.samples)))
        self.rate, self.channels = rate, channels
        self.timeline = Timeline(rate, channels, write)
        self.background_seconds = background.seconds if background else 0.0
        self._background = _downmixed(background, rate, channels) if background else torch.zeros(channels, 0)
        self._ramp = round(RAMP_SECONDS * rate)
        self._written = 0
        self._lines: list[tuple[int, Tensor]] = []

    def place(self, line: Audio, seconds: float) -> None:
        start = round(seconds * self.rate)
        # Between lines only, so that the limiter sees each stretch of speech whole.
        if all(at + samples.shape[1] + 2 * self._ramp <= start for at, samples in self._lines):
            self._write_until(start - self._ramp)
        self._lines.append((start, line.samples))

    def finish(self, seconds: float) -> None:
        self._write_until(max([round(seconds * self.rate), *(at + samples.shape[1] for at, samples in self._lines)]))

    def _write_until(self, end: int) -> None:
        busy_until = max((at + samples.shape[1] + self._ramp for at, samples in self._lines), default=0)
        while self._written < end:
            stop = min(end, max(busy_until, self._written + PIECE_SECONDS * self.rate))
            self.timeline.add(Audio(self._mixed(self._written, stop), self.rate))
            self._written, self._lines = stop, []

    def _mixed(self, start: int, end: int) -> Tensor:
        background = self._background[:, start:end]
        mix, gain = F.pad(background, (0, end - start - background.shape[1])), torch.ones(end - start)
        for at, samples in self._lines:
            first, last = at - start, at - start + samples.shape[1]
            near = torch.arange(max(0, first - self._ramp), min(len(gain), last + self._ramp))
            away = torch.maximum(first - near, near - last).clamp(min=0) / self._ramp
            gain[near] = torch.minimum(gain[near], DUCKED + (1 - DUCKED) * away)
        mix = mix * gain
        for at, samples in self._lines:
            mix[:, at - start : at - start + samples.shape[1]] += samples
        return limited(mix, self.rate) if mix.abs().max() > 1 else mix


def check_background(background: Audio | None) -> None:
    if background is not None and not (background.samples.numel() and background.samples.isfinite().all()):
        raise InputError("background is empty, or has samples that are not finite. Check where it comes from.")


def _downmixed(audio: Audio, rate: int, channels: int) -> Tensor:
    """The further channels of surround sound go equally to the left and the right."""
    samples = audio.samples
    if len(samples) > 2:
        samples = (samples[:2] + 0.5 * samples[2:].sum(0)) / 1.5
    return conform(Audio(samples, audio.rate), rate, channels).samples
