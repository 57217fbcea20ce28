"""Finds where a recording sounds and where it pauses, and cuts it there."""

from itertools import pairwise

import numpy as np
import torch

from ..core.types import Audio

WINDOW_SECONDS = 0.005
SILENT_RMS = 1e-4  # -80 dBFS
# A window sounds if it is less than 40 dB below the recording's loud parts.
LOUD_PERCENTILE = 95
THRESHOLD_DB = -40.0
FADE_SECONDS = 0.005
TAIL_SECONDS = 3 * FADE_SECONDS  # kept after the last sound, which dies away more slowly than the first one starts
CUT_WINDOW_SECONDS = 0.02
CUT_WINDOWS = 15  # together 0.3 s, which is longer than the gaps inside a word
# A reference that is too long is cut to between these lengths.
MIN_OPENING_SECONDS = 12.0
MAX_OPENING_SECONDS = 20.0
MEASURED_OPENING_SECONDS = 30.0
MAX_SEARCH_SECONDS = 600.0  # of a longer reference nothing further is looked at, or read from its file
LEAD_SECONDS = 0.1  # of silence that it keeps before its first sound

Span = tuple[float, float]  # start and end, in seconds


def levels(audio: Audio, seconds: float = WINDOW_SECONDS) -> np.ndarray:
    """The RMS of each window of that length. The last one is filled with silence."""
    window = _window_samples(audio, seconds)
    power = audio.samples.square().mean(0)
    power = torch.nn.functional.pad(power, (0, -len(power) % window))
    return power.view(-1, window).mean(1).sqrt().numpy()


def sounds(audio: Audio, shortest_pause: float = 0.1) -> list[Span]:
    """The stretches of sound. A gap of up to `shortest_pause` seconds does not end one."""
    rms = levels(audio)
    audible = rms[rms > SILENT_RMS]
    if not len(audible):
        return []
    threshold = np.percentile(audible, LOUD_PERCENTILE) * 10 ** (THRESHOLD_DB / 20)
    sounding = np.flatnonzero(rms > max(SILENT_RMS, threshold))
    window_seconds = _window_samples(audio, WINDOW_SECONDS) / audio.rate
    after_pauses = np.flatnonzero(np.diff(sounding) * window_seconds > shortest_pause) + 1
    spans = []
    for windows in np.split(sounding, after_pauses):
        start = float(windows[0] * window_seconds)
        end = float((windows[-1] + 1) * window_seconds)
        spans.append((start, min(end, audio.seconds)))
    return spans


def pauses(audio: Audio, shortest: float = 0.1) -> list[Span]:
    """The gaps between sounds. Silence at the start or the end is not a pause."""
    return [(before[1], after[0]) for before, after in pairwise(sounds(audio, shortest))]


def excerpt(audio: Audio, start: float, end: float) -> Audio:
    """A copy of the audio between two times, with short fades, so that it joins silence without a click."""
    first = max(0, round(start * audio.rate))
    samples = audio.samples[:, first : round(end * audio.rate)].clone()
    length = samples.shape[1]
    fade = min(round(FADE_SECONDS * audio.rate), length // 2)
    ramp = torch.linspace(0, 1, fade)
    samples[:, :fade] *= ramp
    samples[:, length - fade :] *= ramp.flip(0)
    return Audio(samples, audio.rate)


def trimmed(audio: Audio) -> Audio:
    """The audio without the silence at its start and its end."""
    spans = sounds(audio)
    if not spans:
        return excerpt(audio, 0, 0)
    return excerpt(audio, spans[0][0] - FADE_SECONDS, spans[-1][1] + TAIL_SECONDS)


def best_cut(audio: Audio, earliest: float, latest: float) -> float:
    """The middle of the quietest 0.3 s between the two times, in seconds."""
    first = round(earliest / CUT_WINDOW_SECONDS)
    last = round(latest / CUT_WINDOW_SECONDS)
    smoothed = np.convolve(levels(audio, CUT_WINDOW_SECONDS), np.ones(CUT_WINDOWS), "same")
    quietest = first + int(np.argmin(smoothed[first:last]))
    return quietest * CUT_WINDOW_SECONDS


def from_first_sound_to_a_pause(audio: Audio) -> Audio:
    """The opening of a long reference."""
    audio = Audio(audio.samples[:, : round(MAX_SEARCH_SECONDS * audio.rate)], audio.rate)
    spans = sounds(audio)
    start = spans[0][0] if spans else 0.0
    audio = excerpt(audio, start - LEAD_SECONDS, start + MEASURED_OPENING_SECONDS)
    if audio.seconds <= MAX_OPENING_SECONDS:
        return audio
    return excerpt(audio, 0, best_cut(audio, MIN_OPENING_SECONDS, MAX_OPENING_SECONDS))


def _window_samples(audio: Audio, seconds: float) -> int:
    return max(1, round(audio.rate * seconds))
