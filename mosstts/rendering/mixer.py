"""Mixes lines of speech at their times over a background, which is turned down under them."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..audio.loudness import limited
from ..core.types import Audio
from .background import Background, BackgroundReader
from .options import WriteAudio
from .timeline import Timeline

RAMP_SECONDS = 0.25  # in which the background goes down before a line, and up after it
PIECE_SECONDS = 30  # how much is mixed at once where nobody speaks
MAX_WAITING_SECONDS = 120  # of speech without a gap, which is then written although the limiter has not seen its end
MAX_SAMPLE_RATE = 48000  # a background raises the mix's rate up to this


class _Span(NamedTuple):
    """In samples from the start of the mix."""

    start: int
    end: int


class Mixer:
    """Takes lines in the order of their starts. Audio that no later line can touch goes on to `timeline`."""

    def __init__(
        self, rate: int, channels: int, background: Background | None, duck: float, write: WriteAudio | None
    ) -> None:
        """`rate` and `channels` are the speech's. The mix has the background's where those are higher."""
        self.rate = rate
        self.channels = channels
        self._background = BackgroundReader(iter(()), channels)
        if background is not None:
            self.rate = max(rate, min(background.rate, MAX_SAMPLE_RATE))
            self.channels = max(channels, background.channels)
            self._background = background.reader(self.rate, self.channels)
        self.timeline = Timeline(self.rate, self.channels, write)
        self._ducked_gain = 10 ** (-duck / 20)
        self._ramp_length = round(RAMP_SECONDS * self.rate)
        self._written = 0  # samples that are on the timeline
        self._speech = torch.zeros(self.channels, 0)  # the sum of the lines from there on
        self._ducked: list[_Span] = []  # those that are not all on the timeline

    def place(self, line: Audio, seconds: float, ducked_until: float) -> None:
        """Adds a line in the mix's rate and channels. The background stays down to its end or to `ducked_until`."""
        start = round(seconds * self.rate)
        # The mix is written between lines if it can be, so that the limiter sees each stretch of speech whole.
        ramp_start = start - self._ramp_length
        if self._speech_end() <= ramp_start or ramp_start - self._written > MAX_WAITING_SECONDS * self.rate:
            self._write_until(ramp_start)
        end = start + line.samples.shape[1]
        self._speech = torch.nn.functional.pad(self._speech, (0, max(0, end - self._speech_end())))
        self._speech[:, start - self._written : end - self._written] += line.samples
        self._ducked.append(_Span(start, max(end, round(ducked_until * self.rate))))

    def finish(self, seconds: float) -> None:
        """Writes the mix up to `seconds` or to the end of the last line, whichever is later."""
        self._write_until(max(round(seconds * self.rate), self._speech_end()))

    def _speech_end(self) -> int:
        return self._written + self._speech.shape[1]

    def _write_until(self, end: int) -> None:
        while self._written < end:
            piece_end = min(end, max(self._speech_end(), self._written + PIECE_SECONDS * self.rate))
            self.timeline.add(Audio(self._mix(self._written, piece_end), self.rate))
            self._speech = self._speech[:, piece_end - self._written :]
            self._written = piece_end
            self._ducked = [span for span in self._ducked if span.end + self._ramp_length > piece_end]

    def _mix(self, start: int, end: int) -> Tensor:
        mix = self._background.read(end - start) * self._background_gain(start, end)
        speech = self._speech[:, : end - start]
        mix[:, : speech.shape[1]] += speech
        if mix.abs().max() > 1:
            return limited(mix, self.rate)
        return mix

    def _background_gain(self, start: int, end: int) -> Tensor:
        """The gain of each sample: low under a line, with a straight ramp to 1 on either side."""
        gain = torch.ones(end - start)
        for span in self._ducked:
            first = max(start, span.start - self._ramp_length)
            last = max(first, min(end, span.end + self._ramp_length))
            nearby = torch.arange(first, last)
            distance = torch.maximum(span.start - nearby, nearby - span.end).clamp(min=0)
            span_gain = self._ducked_gain + (1 - self._ducked_gain) * (distance / self._ramp_length)
            gain[first - start : last - start].clamp_(max=span_gain)
        return gain
