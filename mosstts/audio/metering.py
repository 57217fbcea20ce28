"""Measures audio of any length piece by piece: its loudness after ITU-R BS.1770-4, its RMS and its true peak."""

import math
from array import array
from collections.abc import Generator, Iterable
from typing import BinaryIO, NamedTuple

import av
import numpy as np
import torch
from scipy.ndimage import maximum_filter1d
from scipy.signal import resample_poly
from torch import Tensor

from ..core.errors import require_package
from ..core.types import Audio
from .loudness import BLOCK_SECONDS, HOPS_PER_BLOCK

PIECE_SECONDS = 10
ABSOLUTE_GATE_LUFS = -70.0
RELATIVE_GATE_LU = -10.0
OVERSAMPLING = 4
OVERSAMPLING_REACH = 16  # samples. Nearer to a cut than this, the filter rings
MAX_OVERSHOOT = 2.0  # how many times higher than every sample a peak between samples is taken to reach


class Levels(NamedTuple):
    """Each is minus infinity for silence."""

    lufs: float
    rms: float  # dBFS
    true_peak: float  # dBTP


def measure(pieces: Iterable[Audio], with_peak: bool = True) -> Levels:
    """The levels of the pieces, played one after another. The true peak takes most of the time."""
    block_lufs = array("f")
    energy = peak = 0.0
    count = 0
    unmetered: Tensor | None = None  # what the last piece shares with blocks that end in the next
    rate = 0
    for piece in pieces:
        rate = piece.rate
        energy += piece.samples.square().sum(dtype=torch.float64).item()
        count += piece.samples.numel()
        samples = piece.samples if unmetered is None else torch.cat([unmetered, piece.samples], 1)
        if with_peak:
            peak = max(peak, _true_peak(samples))
        blocks = _block_loudness(samples, rate)
        block_lufs.extend(blocks)
        unmetered = samples[:, len(blocks) * _hop(rate) :]
    if not block_lufs and unmetered is not None:  # the audio is shorter than one block
        missing = HOPS_PER_BLOCK * _hop(rate) - unmetered.shape[1]
        block_lufs.extend(_block_loudness(torch.nn.functional.pad(unmetered, (0, missing)), rate))
    return Levels(_gated(np.asarray(block_lufs)), _power_db(energy / max(count, 1)), _power_db(peak**2))


def decoded_pieces(file: BinaryIO) -> Generator[Audio, None, None]:
    """The audio of a file that we wrote, as a player would get it."""
    file.seek(0)
    with av.open(file, "r") as container:
        rate = container.streams.audio[0].rate
        converter = av.AudioResampler(format="fltp", frame_size=PIECE_SECONDS * rate)
        for frame in container.decode(audio=0):
            for piece in converter.resample(frame):
                yield Audio(torch.from_numpy(piece.to_ndarray()), rate)
        for piece in converter.resample(None):
            yield Audio(torch.from_numpy(piece.to_ndarray()), rate)


def _hop(rate: int) -> int:
    return round(rate * BLOCK_SECONDS / HOPS_PER_BLOCK)


def _block_loudness(samples: Tensor, rate: int) -> list[float]:
    """The loudness of each whole block of the standard's overlapping ones."""
    pyloudnorm = require_package("pyloudnorm", "pyloudnorm", "Measuring loudness")
    count = samples.shape[1] // _hop(rate) - HOPS_PER_BLOCK + 1
    if count < 1:
        return []
    meter = pyloudnorm.Meter(rate, filter_class="DeMan")
    # The further hop keeps rounding from costing the last block.
    meter.integrated_loudness(np.pad(samples.T.double().numpy(), ((0, _hop(rate)), (0, 0))))
    return meter.blockwise_loudness[:count]


def _gated(block_lufs: np.ndarray) -> float:
    audible = block_lufs[block_lufs > ABSOLUTE_GATE_LUFS]
    if not len(audible):
        return -math.inf
    return _mean_level(audible[audible > _mean_level(audible) + RELATIVE_GATE_LU])


def _mean_level(levels: np.ndarray) -> float:
    return _power_db(float(np.mean(10 ** (levels / 10), dtype=np.float64)))


def _true_peak(samples: Tensor) -> float:
    """Only the surroundings of the highest samples are oversampled, since no other can hold the peak."""
    heights = samples.abs().amax(0).numpy()
    if not heights.any():
        return 0.0
    is_high = heights > heights.max() / MAX_OVERSHOOT
    is_near = maximum_filter1d(is_high, 4 * OVERSAMPLING_REACH)
    is_measured = maximum_filter1d(is_high, 3)
    is_measured[:OVERSAMPLING_REACH] = is_measured[-OVERSAMPLING_REACH:] = False
    oversampled = resample_poly(samples.numpy()[:, is_near], OVERSAMPLING, 1, axis=1)
    between = np.abs(oversampled[:, is_measured[is_near].repeat(OVERSAMPLING)])
    return float(between.max(initial=heights.max()))


def _power_db(power: float) -> float:
    return 10 * math.log10(power) if power > 0 else -math.inf
