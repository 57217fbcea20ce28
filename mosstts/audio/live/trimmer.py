"""Drops the silence before a take's first sound and after its last."""

import numpy as np
import torch
from torch import Tensor

from ...core.types import Audio
from .. import silence

# 40 dB below usual speech. `silence.sounds` takes its threshold from the whole recording, which is not there yet.
SOUNDING_RMS = 1e-3
LEAD_SECONDS = 0.01  # kept before the first sound
TAIL_SECONDS = 0.02  # and after the last


class Trimmer:
    """Holds silence back until more sound follows it."""

    def __init__(self, rate: int, channels: int) -> None:
        self.has_sounded = False
        self._rate = rate
        self._held = torch.zeros(channels, 0)

    @property
    def silent_seconds(self) -> float:
        """How long it has been since the last sound, or 0 before the first."""
        return self._held.shape[1] / self._rate if self.has_sounded else 0.0

    def feed(self, samples: Tensor) -> Tensor:
        piece_start = self._held.shape[1]
        self._held = torch.cat([self._held, samples], 1)
        sounding = sounding_windows(Audio(samples, self._rate))
        lead = round(LEAD_SECONDS * self._rate)
        if not len(sounding):
            if not self.has_sounded:
                self._held = self._held[:, -lead:]
            return samples[:, :0]

        window = max(1, round(silence.WINDOW_SECONDS * self._rate))
        end = piece_start + (sounding[-1] + 1) * window
        ready = self._held[:, :end]
        self._held = self._held[:, end:]
        if self.has_sounded:
            return ready
        self.has_sounded = True
        start = max(0, piece_start + sounding[0] * window - lead)
        return self._faded_in(ready[:, start:])

    def finish(self) -> Tensor:
        """The last sound's tail, faded out."""
        length = round(TAIL_SECONDS * self._rate) if self.has_sounded else 0
        tail = self._held[:, :length]
        return tail * torch.linspace(1, 0, tail.shape[1])

    def _faded_in(self, samples: Tensor) -> Tensor:
        ramp = torch.arange(samples.shape[1]) / (silence.FADE_SECONDS * self._rate)
        return samples * ramp.clamp(max=1)


def sounding_windows(audio: Audio) -> np.ndarray:
    """The indices of the windows of `silence.WINDOW_SECONDS` that hold sound."""
    if not audio.seconds:
        return np.zeros(0, dtype=int)
    return np.flatnonzero(silence.levels(audio) > SOUNDING_RMS)
