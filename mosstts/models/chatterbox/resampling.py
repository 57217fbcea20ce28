"""The sharp filter, which stands for the "HQ" of libsoxr that Chatterbox's official code resamples with.

The filter of `audio/signal.py` would give other speech tokens in its place.
"""

import math
from fractions import Fraction

import numpy as np
import torch
from torch import Tensor

from ..s3.layers import Tick

# A sinc under a Kaiser window, fitted to libsoxr's response.
ROLLOFF = 0.95687182
KAISER_BETA = 13.04005
HALF_WIDTH = 96.83336  # in samples at the lower of the two rates
# The taps grow with the ratio's terms. Only an odd rate above 50 kHz has larger ones, and its ratio is rounded.
MAX_DENOMINATOR = 50_000
MAX_FFT_FACTOR = 4  # a signal that is raised to so many times its rate is still filtered faster by FFT
BLOCK_SECONDS = 5


def resample_sharply(samples: Tensor, old_rate: int, new_rate: int, tick: Tick) -> Tensor:
    """Resample mono samples on the CPU. `tick` is called for every few seconds of them."""
    if old_rate == new_rate or not len(samples):
        return samples
    up, down = Fraction(new_rate, old_rate).limit_denominator(MAX_DENOMINATOR).as_integer_ratio()
    taps = _taps(max(up, down))
    # Blocks and their margins are multiples of `down`, so that each starts on a sample of the result.
    margin = math.ceil(len(taps) / (2 * up * down)) * down
    block = math.ceil(BLOCK_SECONDS * old_rate / down) * down
    pieces = []
    for start in range(0, len(samples), block):
        tick()
        before = min(start, margin)
        piece = _filtered(samples[start - before : start + block + margin].numpy(), up, down, taps)
        pieces.append(torch.from_numpy(piece[before * up // down : (before + block) * up // down]).float())
    return torch.cat(pieces)


def _filtered(samples: np.ndarray, up: int, down: int, taps: np.ndarray) -> np.ndarray:
    from scipy.signal import oaconvolve, resample_poly

    if up > MAX_FFT_FACTOR:
        return resample_poly(samples, up, down, window=taps)
    raised = np.zeros(len(samples) * up)
    raised[::up] = samples
    return oaconvolve(raised, up * taps, mode="same")[::down]


def _taps(factor: int) -> np.ndarray:
    from scipy.special import i0

    reach = HALF_WIDTH * factor
    positions = np.arange(-math.floor(reach), math.floor(reach) + 1)
    window = i0(KAISER_BETA * np.sqrt(1 - (positions / reach) ** 2)) / i0(KAISER_BETA)
    return ROLLOFF / factor * np.sinc(ROLLOFF / factor * positions) * window
