"""Sets a recording's channels, rate and level, in the same way as the official processors."""

import math

import numpy as np
import torch
from torch import Tensor

from ..core.types import Audio

SINC_ZERO_CROSSINGS = 6
SINC_ROLLOFF = 0.99
REFERENCE_LEVEL_DB = -20.0
MAX_CORRECTION_DB = 3.0
SILENT_PEAK = 1e-3  # -60 dBFS


def conform(audio: Audio, rate: int, channels: int) -> Audio:
    """Convert to that rate and number of channels.

    Mono is the mean of all channels. Stereo is the first two, or the only one twice.
    """
    samples = audio.samples.to("cpu", torch.float32)
    samples = samples.mean(0, keepdim=True) if channels == 1 else samples[:channels]
    samples = resample(samples, audio.rate, rate)
    return Audio(samples.expand(channels, -1), rate)


def resample(samples: Tensor, old_rate: int, new_rate: int) -> Tensor:
    """Resample with torchaudio's default filter, so that a reference gets the same codes as in the official code."""
    if old_rate == new_rate:
        return samples
    from scipy.signal import resample_poly

    divisor = math.gcd(old_rate, new_rate)
    up = new_rate // divisor
    down = old_rate // divisor
    taps = _hann_windowed_sinc(cutoff=SINC_ROLLOFF / max(up, down))
    resampled = resample_poly(samples.numpy(), up, down, axis=1, window=taps)
    return torch.from_numpy(resampled).float()


def nudge_level(samples: Tensor) -> Tensor:
    """Move the RMS level towards the reference level, by 3 dB at most."""
    level_db = 10 * math.log10(samples.square().mean().item() + 1e-9)
    gain_db = max(-MAX_CORRECTION_DB, min(MAX_CORRECTION_DB, REFERENCE_LEVEL_DB - level_db))
    return samples * 10 ** (gain_db / 20)


def is_silent(samples: Tensor) -> bool:
    """Whether every sample is below -60 dBFS."""
    return bool(samples.min() > -SILENT_PEAK and samples.max() < SILENT_PEAK)


def pad(audio: Audio, before: float, after: float) -> Audio:
    """Add seconds of silence before and after the audio."""
    lengths = (round(before * audio.rate), round(after * audio.rate))
    return Audio(torch.nn.functional.pad(audio.samples, lengths), audio.rate)


def _hann_windowed_sinc(cutoff: float) -> np.ndarray:
    """The taps of a low-pass filter. `cutoff` is a share of half the rate."""
    half_width = math.floor(SINC_ZERO_CROSSINGS / cutoff)
    phase = np.arange(-half_width, half_width + 1) * cutoff
    window = np.cos(phase * np.pi / (2 * SINC_ZERO_CROSSINGS)) ** 2
    return cutoff * np.sinc(phase) * window
