"""Mixes lines of speech at their times over a background, which is turned down under them."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..audio.loudness import limited
from ..audio.signal import conform
from ..core.errors import InputError
from ..core.messages import Message
from ..core.types import Audio
from .options import WriteAudio
from .timeline import Timeline

DUCKED_GAIN = 10 ** (-12 / 20)  # of the background under speech
RAMP_SECONDS = 0.25  # in which the background goes down before a line, and up after it
PIECE_SECONDS = 30  # how much is mixed at once where nobody speaks
MAX_SAMPLE_RATE = 48000  # a background raises the mix's rate up to this
MAX_CHANNELS = 2


class _Line(NamedTuple):
    start: int  # in samples from the start of the mix
    samples: Tensor

    @property
    def end(self) -> int:
        return self.start + self.samples.shape[1]


class Mixer:
    """Takes lines in the order of their starts. Audio that no later line can touch goes on to `timeline`."""

    def __init__(self, rate: int, channels: int, background: Audio | None, write: WriteAudio | None) -> None:
        """`rate` and `channels` are the speech's. The mix has the background's where those are higher."""
        self.rate = rate
        self.channels = channels
        self.background_seconds = 0.0
        self._background = torch.zeros(channels, 0)
        if background is not None:
            self.rate = max(rate, min(background.rate, MAX_SAMPLE_RATE))
            self.channels = max(channels, min(len(background.samples), MAX_CHANNELS))
            self.background_seconds = background.seconds
            self._background = conform(_at_most_stereo(background), self.rate, self.channels).samples
        self.timeline = Timeline(self.rate, self.channels, write)
        self._ramp_length = round(RAMP_SECONDS * self.rate)
        self._written = 0  # samples that are on the timeline
        self._lines: list[_Line] = []  # those that are not on it yet

    def place(self, line: Audio, seconds: float) -> None:
        """Adds a line that starts at `seconds`, in the mix's rate and channels."""
        start = round(seconds * self.rate)
        # The mix is written only between lines, so that the limiter sees each stretch of speech whole.
        ramp_start = start - self._ramp_length
        if self._ducked_until() <= ramp_start:
            self._write_until(ramp_start)
        self._lines.append(_Line(start, line.samples))

    def finish(self, seconds: float) -> None:
        """Writes the rest of the mix, up to `seconds` or to the end of the last line, whichever is later."""
        self._write_until(max(round(seconds * self.rate), self._speech_end()))

    def _speech_end(self) -> int:
        return max((line.end for line in self._lines), default=0)

    def _ducked_until(self) -> int:
        """Where the background is back at its full level after the waiting lines."""
        if not self._lines:
            return 0
        return self._speech_end() + self._ramp_length

    def _write_until(self, end: int) -> None:
        while self._written < end:
            piece_end = max(self._ducked_until(), self._written + PIECE_SECONDS * self.rate)
            piece_end = min(piece_end, end)
            self.timeline.add(Audio(self._mix(self._written, piece_end), self.rate))
            self._written = piece_end
            self._lines = []

    def _mix(self, start: int, end: int) -> Tensor:
        """The samples from `start` to `end`, between which all waiting lines lie."""
        background = self._background[:, start:end]
        background = torch.nn.functional.pad(background, (0, end - start - background.shape[1]))
        mix = background * self._background_gain(start, end)
        for line in self._lines:
            mix[:, line.start - start : line.end - start] += line.samples
        if mix.abs().max() > 1:
            return limited(mix, self.rate)
        return mix

    def _background_gain(self, start: int, end: int) -> Tensor:
        """The gain of each sample: `DUCKED_GAIN` under a line, with a straight ramp to 1 on either side."""
        gain = torch.ones(end - start)
        for line in self._lines:
            nearby = torch.arange(max(start, line.start - self._ramp_length), min(end, line.end + self._ramp_length))
            distance = torch.maximum(line.start - nearby, nearby - line.end).clamp(min=0)
            line_gain = DUCKED_GAIN + (1 - DUCKED_GAIN) * (distance / self._ramp_length)
            gain[nearby - start] = torch.minimum(gain[nearby - start], line_gain)
        return gain


def validate_background(background: Audio) -> None:
    if not background.samples.numel() or not background.samples.isfinite().all():
        raise InputError(
            Message("{background} is empty, or has samples that are not finite. Check where it comes from.")
        )


def _at_most_stereo(audio: Audio) -> Audio:
    """Folds the further channels of surround sound equally into the left and the right."""
    if len(audio.samples) <= MAX_CHANNELS:
        return audio
    front = audio.samples[:MAX_CHANNELS]
    others = audio.samples[MAX_CHANNELS:].sum(0)
    return Audio((front + 0.5 * others) / 1.5, audio.rate)
