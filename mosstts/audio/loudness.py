"""Loudness after ITU-R BS.1770-4, and a limiter. Samples are [channels, samples]."""

import math

import numpy as np
import torch
from scipy.ndimage import minimum_filter1d, uniform_filter1d
from scipy.signal import sosfilt
from torch import Tensor

BLOCK_SECONDS, HOPS_IN_A_BLOCK = 0.4, 4
ABSOLUTE_GATE, RELATIVE_GATE, OFFSET = -70.0, -10.0, -0.691
CEILING = 10 ** (-1 / 20)
LIMITER_SECONDS = 0.005
LARGEST_GAIN_DB = 40.0
MOST_ROUNDS = 6


def loudness(samples: Tensor, rate: int) -> float:
    """In LUFS; minus infinity for silence. A clip shorter than a block is one block."""
    power = np.square(sosfilt(_k_weighting(rate), samples.numpy())).sum(0)
    hop = round(rate * BLOCK_SECONDS / HOPS_IN_A_BLOCK)
    blocks = power.mean(keepdims=True)
    if len(power) >= hop * HOPS_IN_A_BLOCK:
        hops = power[: len(power) // hop * hop].reshape(-1, hop).mean(1)
        blocks = np.convolve(hops, np.ones(HOPS_IN_A_BLOCK) / HOPS_IN_A_BLOCK, "valid")
    blocks = blocks[blocks > 10 ** ((ABSOLUTE_GATE - OFFSET) / 10)]
    if not len(blocks):
        return -math.inf
    return OFFSET + 10 * math.log10(blocks[blocks > blocks.mean() * 10 ** (RELATIVE_GATE / 10)].mean())


def levelled(samples: Tensor, rate: int, target: float) -> Tensor:
    """Limiting takes some loudness away, which further rounds make up for."""
    gain, result = 0.0, samples
    for _ in range(MOST_ROUNDS):
        gain = min(gain + target - loudness(result, rate), LARGEST_GAIN_DB)
        louder = samples * 10 ** (gain / 20)
        if (result := limited(louder, rate)) is louder:
            break
    return result


def limited(samples: Tensor, rate: int) -> Tensor:
    """Peaks are turned down smoothly to -1 dBFS."""
    peaks = samples.abs().amax(0).numpy()
    if not len(peaks) or peaks.max() <= CEILING:
        return samples
    width = 2 * round(rate * LIMITER_SECONDS) + 1
    # Averaging over the same width keeps each sample at or below the minimum around it.
    gain = uniform_filter1d(minimum_filter1d(CEILING / np.maximum(peaks, CEILING), width), width)
    return (samples * torch.from_numpy(gain)).clamp(-CEILING, CEILING)


def _k_weighting(rate: int) -> np.ndarray:
    """The standard's shelf and high-pass, for any rate."""
    k, q = math.tan(math.pi * min(1681.974 / rate, 0.49)), 0.707175
    high = 10 ** (3.99984 / 20)
    band = high**0.499667
    shelf = np.array([high + band * k / q + k * k, 2 * (k * k - high), high - band * k / q + k * k, *_poles(k, q)])
    poles = np.array(_poles(math.tan(math.pi * 38.13547 / rate), 0.500327))
    return np.array([shelf / shelf[3], [1, -2, 1, *(poles / poles[0])]])


def _poles(k: float, q: float) -> tuple[float, float, float]:
    return 1 + k / q + k * k, 2 * (k * k - 1), 1 - k / q + k * k
