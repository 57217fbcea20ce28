"""Brings a take to a loudness while it is still being made."""

import math

import torch
from torch import Tensor

from ...core.types import Audio
from .. import silence
from ..loudness import LIMITER_SECONDS, MAX_GAIN_DB, limited, loudness
from .trimmer import sounding_windows

SETTLING_SECONDS = 0.6  # of sound, after which the take's own level counts alone
RAMP_SECONDS = 0.15  # in which the gain moves to a new value


class Leveller:
    """The gain follows the loudness of all that has come so far, so it settles where a whole take's would be.

    The first piece may hold only a breath. The gain therefore starts from `expected_lufs`.
    """

    def __init__(self, rate: int, channels: int, target_lufs: float, expected_lufs: float) -> None:
        self._rate = rate
        self._target_lufs = target_lufs
        self._expected_lufs = expected_lufs
        self._sounding_seconds = 0.0
        self._energy = 0.0
        self._gain: float | None = None
        # The limiter's gain at a sample depends on this many on either side, which are therefore kept or held back.
        self._reach = 2 * round(rate * LIMITER_SECONDS)
        self._unlimited = torch.zeros(channels, self._reach)

    @property
    def lufs(self) -> float:
        """The best estimate of the take's own loudness."""
        if not self._energy:
            return self._expected_lufs
        measured = 10 * math.log10(self._energy / self._sounding_seconds)
        trust = min(1.0, self._sounding_seconds / SETTLING_SECONDS)
        return trust * measured + (1 - trust) * self._expected_lufs

    def feed(self, samples: Tensor) -> Tensor:
        if not samples.shape[1]:
            return samples
        self._measure(samples)
        return self._limit(samples * self._next_gains(samples.shape[1]))

    def finish(self) -> Tensor:
        """What the limiter has held back."""
        return self._limit(torch.zeros(len(self._unlimited), self._reach))

    def _measure(self, samples: Tensor) -> None:
        sounding_seconds = len(sounding_windows(Audio(samples, self._rate))) * silence.WINDOW_SECONDS
        if sounding_seconds:
            self._sounding_seconds += sounding_seconds
            self._energy += sounding_seconds * 10 ** (loudness(samples, self._rate) / 10)

    def _next_gains(self, length: int) -> Tensor:
        gain = 10 ** (min(self._target_lufs - self.lufs, MAX_GAIN_DB) / 20)
        last_gain = self._gain or gain
        ramp = (torch.arange(1, length + 1) / (RAMP_SECONDS * self._rate)).clamp(max=1)
        gains = last_gain + (gain - last_gain) * ramp
        self._gain = float(gains[-1])
        return gains

    def _limit(self, samples: Tensor) -> Tensor:
        joined = torch.cat([self._unlimited, samples], 1)
        self._unlimited = joined[:, -2 * self._reach :]
        return limited(joined, self._rate)[:, self._reach : -self._reach]
