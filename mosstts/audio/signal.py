"""Channels, rate and level, as the official processors set them."""

import math

import numpy as np
import torch
from torch import Tensor

from ..core.types import Audio

SINC_ZERO_CROSSINGS = 6
SINC_ROLLOFF = 0.99
REFERENCE_LEVEL_DB = -20.0
LARGEST_CORRECTION_DB = 3.0
SILENT_PEAK = 1e-3  # -60 dBFS


def conform(audio: Audio, rate: int, channels: int) -> Audio:
    """Mono is the mean of all channels; stereo is the first two, or the only one twice."""
    samples = audio.samples.to("cpu", torch.float32)
    samples = samples.mean(0, keepdim=True) if channels == 1 else samples[:channels]
    return Audio(resample(samples, audio.rate, rate).expand(channels, -1), rate)


def resample(samples: Tensor, old_rate: int, new_rate: int) -> Tensor:
    """With the Hann-windowed sinc that torchaudio uses by default, so that references get the official codes."""
    if old_rate == new_rate:
        return samples
    from scipy.signal import resample_poly

    divisor = math.gcd(old_rate, new_rate)
    up, down = new_rate // divisor, old_rate // divisor
    cutoff = SINC_ROLLOFF / max(up, down)
    reach = math.floor(SINC_ZERO_CROSSINGS / cutoff)
    phase = np.arange(-reach, reach + 1) * cutoff
    taps = cutoff * np.sinc(phase) * np.cos(phase * np.pi / (2 * SINC_ZERO_CROSSINGS)) ** 2
    return torch.from_numpy(resample_poly(samples.numpy(), up, down, axis=1, window=taps)).float()


def nudge_level(samples: Tensor) -> Tensor:
    level = 10 * math.log10(samples.square().mean().item() + 1e-9)
    gain = max(-LARGEST_CORRECTION_DB, min(LARGEST_CORRECTION_DB, REFERENCE_LEVEL_DB - level))
    return samples * 10 ** (gain / 20)


def is_silent(samples: Tensor) -> bool:
    return bool(samples.min() > -SILENT_PEAK and samples.max() < SILENT_PEAK)


def pad(audio: Audio, before: float, after: float) -> Audio:
    """Add seconds of silence."""
    lengths = round(before * audio.rate), round(after * audio.rate)
    return Audio(torch.nn.functional.pad(audio.samples, lengths), audio.rate)
