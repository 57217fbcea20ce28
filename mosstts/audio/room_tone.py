"""The faint, even noise that shops want in an audiobook's pauses, and the gate that clears the pauses for it."""

from functools import cache

import numpy as np
import torch
from scipy.ndimage import maximum_filter1d, uniform_filter1d
from torch import Tensor

TONE_DB = -75.0  # RMS. The peaks then stay under -60 dB too
TONE_BAND_HZ = (80, 10000)
LOOP_SECONDS = 10
WINDOW_SECONDS = 0.02
HOLD_SECONDS = 0.1  # the gate is open for so long around speech, which keeps soft consonants
FADE_SECONDS = 0.04


def room_tone(start: int, end: int, rate: int) -> Tensor:
    """The samples from `start` to `end` of an endless tone, which is the same in every file."""
    return torch.from_numpy(_loop(rate).take(np.arange(start, end), mode="wrap"))


def is_speech(samples: Tensor, rate: int, threshold_db: float) -> np.ndarray:
    """For each sample, whether the RMS around it is above the threshold."""
    power = uniform_filter1d(samples.square().mean(0).numpy(), round(WINDOW_SECONDS * rate))
    return power > 10 ** (threshold_db / 10)


def gated(samples: Tensor, rate: int, threshold_db: float) -> Tensor:
    """Silences the pauses. A cloned voice brings its recording's hiss, which would come and go with each take."""
    is_open = maximum_filter1d(is_speech(samples, rate, threshold_db), 2 * round(HOLD_SECONDS * rate))
    return samples * torch.from_numpy(uniform_filter1d(is_open.astype(np.float32), round(FADE_SECONDS * rate)))


@cache
def _loop(rate: int) -> np.ndarray:
    """Pink noise. It is made from its spectrum, so that its end runs into its start."""
    length = LOOP_SECONDS * rate
    hertz = np.fft.rfftfreq(length, 1 / rate)
    lowest, highest = TONE_BAND_HZ
    amplitudes = np.where((hertz >= lowest) & (hertz <= highest), hertz.clip(lowest) ** -0.5, 0)
    phases = np.random.default_rng(0).uniform(0, 2 * np.pi, len(hertz))
    noise = np.fft.irfft(amplitudes * np.exp(1j * phases), length)
    return (noise * 10 ** (TONE_DB / 20) / noise.std()).astype(np.float32)
