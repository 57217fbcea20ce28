"""Measures and sets loudness after ITU-R BS.1770-4, and limits peaks. Samples are [channels, samples]."""

import math

import numpy as np
import torch
from scipy.ndimage import minimum_filter1d, uniform_filter1d
from torch import Tensor

from ..core.errors import require_package
from .signal import resample

BLOCK_SECONDS = 0.4
HOPS_PER_BLOCK = 4
MIN_METER_RATE = 4000  # the meter's filter has a shelf at 1.7 kHz, and is unstable unless the rate can hold that
MAX_METER_CHANNELS = 3  # pyloudnorm weights a fourth and a fifth channel as surround, and refuses a sixth
CEILING = 10 ** (-1 / 20)  # -1 dBFS
LIMITER_SECONDS = 0.005
MAX_GAIN_DB = 40.0
MAX_LEVELLING_ROUNDS = 6


def loudness(samples: Tensor, rate: int) -> float:
    """The integrated loudness in LUFS, or minus infinity for silence. Every channel has the same weight."""
    if samples.numel() == 0:
        return -math.inf
    if rate < MIN_METER_RATE:
        return loudness(resample(samples, rate, MIN_METER_RATE), MIN_METER_RATE)
    groups = samples.split(MAX_METER_CHANNELS)
    power = sum(10 ** (_metered(group, rate) / 10) for group in groups)
    return 10 * math.log10(power) if power else -math.inf


def levelled(samples: Tensor, rate: int, target: float) -> Tensor:
    """Bring the samples to `target` LUFS, with their peaks limited."""
    gain_db = 0.0
    result = samples
    # Limiting takes some loudness away, which further rounds make up for.
    for _ in range(MAX_LEVELLING_ROUNDS):
        gain_db = min(gain_db + target - loudness(result, rate), MAX_GAIN_DB)
        scaled = samples * 10 ** (gain_db / 20)
        result = limited(scaled, rate)
        if result is scaled:
            break
    return result


def limited(samples: Tensor, rate: int, ceiling: float = CEILING) -> Tensor:
    """Turn peaks down smoothly to the ceiling. Samples that stay below it come back as the same object."""
    peaks = samples.abs().amax(0).numpy()
    if not len(peaks) or peaks.max() <= ceiling:
        return samples
    width = 2 * round(rate * LIMITER_SECONDS) + 1
    allowed_gain = ceiling / np.maximum(peaks, ceiling)
    # Averaging minima over the width that they were taken from never gives a sample more than its allowed gain.
    gain = uniform_filter1d(minimum_filter1d(allowed_gain, width), width)
    return (samples * torch.from_numpy(gain)).clamp(-ceiling, ceiling)


def _metered(samples: Tensor, rate: int) -> float:
    pyloudnorm = require_package("pyloudnorm", "pyloudnorm", "Measuring loudness")
    length = samples.shape[1]
    hop = round(rate * BLOCK_SECONDS / HOPS_PER_BLOCK)
    if length >= hop * HOPS_PER_BLOCK:
        # pyloudnorm would fill an incomplete last block with silence, where the standard leaves it out.
        length -= length % hop
    # A short clip is a single block. The half sample keeps rounding from making the block longer than the clip.
    block_seconds = min(BLOCK_SECONDS, (length - 0.5) / rate)
    # De Man's filters equal the standard's at any rate, and the default ones only come close.
    meter = pyloudnorm.Meter(rate, filter_class="DeMan", block_size=block_seconds)
    return float(meter.integrated_loudness(samples[:, :length].T.double().numpy()))
