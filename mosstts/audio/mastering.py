"""Brings spooled audio to a preset's levels, in flat memory.

An encoder changes both the level and the peaks. So each attempt is encoded, decoded and measured, and the gain and the
limiter are corrected until the file itself is within the preset.
"""

import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch
from scipy.signal import resample_poly
from torch import Tensor

from ..core.errors import InputError
from ..core.messages import Message
from ..core.types import Audio, OnProgress, Progress
from . import room_tone
from .delivery import Preset
from .loudness import limited
from .metering import PIECE_SECONDS, Levels, measure
from .spool import Spool

CONTEXT_SECONDS = 1  # on each side of a piece, for the resampler, the gate and the limiter. Whole, so that rates align
RESAMPLING_WINDOW = ("kaiser", 8.0)
HEAD_SECONDS = 0.75  # of room tone before the first word
TAIL_SECONDS = 1.5  # and after the last
PAUSE_BELOW_SPEECH_DB = 26.0
PEAK_HEADROOM_DB = 1.0  # for what the encoder adds, and for peaks between samples
PEAK_MARGIN_DB = 0.2  # meters differ by about this much
LEVEL_MARGIN_DB = 0.5  # a correction aims this far inside the range, or at the middle of a narrower one
MAX_EXTRA_GAIN_DB = 20.0  # above the speech's own level. More would only distort audio that is mostly silence
MIN_RESPONSE = 0.2  # the least that a decibel of gain is taken to raise the level, however hard the limiter works
MAX_ATTEMPTS = 8

# Encodes the pieces, and gives the levels of the result.
Trial = Callable[[Iterable[Audio]], Levels]


class Master:
    """The gain, the limiter and the ends that fit one recording to a preset."""

    def __init__(self, source: Spool, preset: Preset, rate: int, name: str, on_progress: OnProgress) -> None:
        """`rate` is that of the result. `name` is what the progress and the messages call it."""
        self._source = source
        self._preset = preset
        self._rate = rate
        self._name = name
        self._on_progress = on_progress
        self._start = 0  # in the source's samples. Room tone may reach beyond either of its ends
        self._end = source.length

        levels = measure(self._source_pieces(), with_peak=False)
        if not math.isfinite(levels.lufs):
            raise InputError(Message("{name} would be silent, so {preset} cannot set its level.", name=name))
        self._pause_db = levels.lufs - PAUSE_BELOW_SPEECH_DB
        if preset.has_room_tone:
            self._set_ends()
        self._ceiling_db = preset.max_true_peak - PEAK_HEADROOM_DB
        self._gain_db = preset.speech_lufs - levels.lufs
        self._max_gain_db = self._gain_db + MAX_EXTRA_GAIN_DB
        rms = levels.rms + 10 * math.log10(source.length / (self._end - self._start))
        self._gain_db += self._shortfall(self._level(levels._replace(rms=rms)) + self._gain_db)

    @property
    def seconds(self) -> float:
        return (self._end - self._start) / self._source.rate

    @property
    def delay(self) -> float:
        """How many seconds later everything is heard in the result than in the source."""
        return -self._start / self._source.rate

    def settle(self, trial: Trial) -> Levels:
        """Corrects the settings until a trial is within the preset. Gives the levels of the last trial."""
        levels = trial(self.pieces())
        response = 1.0
        for _ in range(MAX_ATTEMPTS - 1):
            if self.fits(levels):
                break
            excess = levels.true_peak - self._preset.max_true_peak + PEAK_MARGIN_DB
            if excess > 0:
                self._ceiling_db -= excess + PEAK_MARGIN_DB
            step = min(self._shortfall(self._level(levels)) / response, self._max_gain_db - self._gain_db)
            if step == 0 and excess <= 0:
                break
            self._gain_db += step
            earlier, levels = levels, trial(self.pieces())
            if step:
                response = min(max((self._level(levels) - self._level(earlier)) / step, MIN_RESPONSE), 1)
        return levels

    def fits(self, levels: Levels) -> bool:
        lowest, highest = self._preset.level_range
        margin = min(PEAK_MARGIN_DB, (highest - lowest) / 4)
        is_in_range = lowest + margin <= self._level(levels) <= highest - margin
        return is_in_range and levels.true_peak <= self._preset.max_true_peak - PEAK_MARGIN_DB

    def pieces(self, track: Spool | None = None) -> Iterator[Audio]:
        """The result. A `track` of the source gets the same gain and ends, so that it stays in step, but no tone."""
        has_room_tone = self._preset.has_room_tone and track is None
        position = 0
        for start, end in self._spans():
            samples = self._read_with_context(track or self._source, start, end)
            if has_room_tone:
                samples = room_tone.gated(samples, self._source.rate, self._pause_db)
            samples = self._resampled(samples) * 10 ** (self._gain_db / 20)
            samples = limited(samples, self._rate, 10 ** (self._ceiling_db / 20))
            length = round((end - start) * self._rate / self._source.rate)
            samples = samples[:, CONTEXT_SECONDS * self._rate :][:, :length]
            if has_room_tone:
                samples = samples + room_tone.room_tone(position, position + length, self._rate)
            position += length
            yield Audio(samples, self._rate)

    def _level(self, levels: Levels) -> float:
        return levels.rms if self._preset.level_is_rms else levels.lufs

    def _shortfall(self, level: float) -> float:
        """The decibels that would bring a level well inside the preset's range."""
        lowest, highest = self._preset.level_range
        margin = min(LEVEL_MARGIN_DB, (highest - lowest) / 2)
        return min(max(level, lowest + margin), highest - margin) - level

    def _set_ends(self) -> None:
        """Gives the speech the same room tone before and after it, whatever silence the source has there."""
        rate = self._source.rate
        starts = range(0, self._source.length, PIECE_SECONDS * rate)
        first = next((found[0] for found in map(self._speech_from, starts) if len(found)), 0)
        last = next((found[-1] for found in map(self._speech_from, reversed(starts)) if len(found)), self._end)
        self._start = int(first) - round(HEAD_SECONDS * rate)
        self._end = int(last) + round(TAIL_SECONDS * rate)

    def _speech_from(self, start: int) -> np.ndarray:
        """The positions of the samples that are speech, in the piece that begins at `start`."""
        rate = self._source.rate
        samples = self._read(self._source, start, start + PIECE_SECONDS * rate)
        return start + np.flatnonzero(room_tone.is_speech(samples, rate, self._pause_db))

    def _spans(self) -> Iterator[tuple[int, int]]:
        length = PIECE_SECONDS * self._source.rate
        for start in range(self._start, self._end, length):
            self._on_progress(Progress("saving", start - self._start, self._end - self._start, self._name))
            yield start, min(start + length, self._end)

    def _source_pieces(self) -> Iterator[Audio]:
        for start, end in self._spans():
            yield Audio(self._read(self._source, start, end), self._source.rate)

    def _read_with_context(self, spool: Spool, start: int, end: int) -> Tensor:
        context = CONTEXT_SECONDS * spool.rate
        return self._read(spool, start - context, end + context)

    def _read(self, spool: Spool, start: int, end: int) -> Tensor:
        samples = spool.read(start, end)
        return samples.mean(0, keepdim=True) if self._preset.is_mono else samples

    def _resampled(self, samples: Tensor) -> Tensor:
        resampled = resample_poly(samples.numpy(), self._rate, self._source.rate, axis=1, window=RESAMPLING_WINDOW)
        return torch.from_numpy(resampled).float()
