"""Where a recording sounds, and where it pauses."""

from itertools import pairwise

import numpy as np
import torch

from ..core.types import Audio

WINDOW_SECONDS = 0.005
QUIET_DB = -40.0  # below the loud parts
FLOOR = 1e-4
FADE_SECONDS = 0.005

Span = tuple[float, float]  # seconds


def levels(audio: Audio, seconds: float = WINDOW_SECONDS) -> np.ndarray:
    """The RMS of each window."""
    window = max(1, round(audio.rate * seconds))
    power = audio.samples.square().mean(0)
    return torch.nn.functional.pad(power, (0, -len(power) % window)).view(-1, window).mean(1).sqrt().numpy()


def sounds(audio: Audio, shortest_pause: float = 0.1) -> list[Span]:
    """The stretches between pauses."""
    found = levels(audio)
    if not len(found) or found.max() <= FLOOR:
        return []
    loud = np.flatnonzero(found > max(FLOOR, np.percentile(found[found > FLOOR], 95) * 10 ** (QUIET_DB / 20)))
    seconds = max(1, round(audio.rate * WINDOW_SECONDS)) / audio.rate
    runs = np.split(loud, np.flatnonzero(np.diff(loud) * seconds > shortest_pause) + 1)
    return [(float(run[0] * seconds), min(float((run[-1] + 1) * seconds), audio.seconds)) for run in runs]


def pauses(audio: Audio, shortest: float = 0.1) -> list[Span]:
    """Those between sounds."""
    return [(before[1], after[0]) for before, after in pairwise(sounds(audio, shortest))]


def excerpt(audio: Audio, start: float, end: float) -> Audio:
    """With short fades, so that it joins silence without a click."""
    samples = audio.samples[:, max(0, round(start * audio.rate)) : round(end * audio.rate)].clone()
    ramp = torch.linspace(0, 1, min(round(FADE_SECONDS * audio.rate), samples.shape[1] // 2))
    samples[:, : len(ramp)] *= ramp
    samples[:, samples.shape[1] - len(ramp) :] *= ramp.flip(0)
    return Audio(samples, audio.rate)


def trimmed(audio: Audio) -> Audio:
    spans = sounds(audio)
    return (
        excerpt(audio, spans[0][0] - FADE_SECONDS, spans[-1][1] + 3 * FADE_SECONDS) if spans else excerpt(audio, 0, 0)
    )


def best_cut(audio: Audio, earliest: float, latest: float) -> float:
    """The middle of the quietest 0.3 s between the two times."""
    first = round(earliest / 0.02)
    smooth = np.convolve(levels(audio, 0.02), np.ones(15), "same")[first : round(latest / 0.02)]
    return (first + int(np.argmin(smooth))) * 0.02
