"""Notices music behind speech: notes that go on sounding in the gaps between the words."""

import numpy as np
import torch
from scipy import ndimage

from ..audio.signal import conform
from ..core.types import Audio

RATE = 8000
MIN_SECONDS = 2.0  # a shorter recording has too few gaps
EXAMINED_SECONDS = 30.0
WINDOW_SAMPLES = 1024  # 128 ms, which tells frequencies 8 Hz apart
HOP_SAMPLES = 256
BINS = slice(8, 450)  # about 60 to 3500 Hz
NEIGHBOURING_BINS = 15
MIN_PROMINENCE_DB = 9.0  # of a note above the frequencies around it
MAX_BELOW_SPEECH_DB = 50.0  # a quieter note does no harm
MIN_NOTE_FRAMES = 5  # a peak of noise, or of a voice's echo, is shorter
MIN_NOTES = 2  # at once. Overtones count
GAP_PERCENTILE = 25  # the quietest frames
SPEECH_PERCENTILE = 90
MIN_SHARE_OF_GAPS = 0.4


def has_held_notes(audio: Audio) -> bool:
    if audio.seconds < MIN_SECONDS:
        return False
    power = _spectrogram(Audio(audio.samples[:, : round(EXAMINED_SECONDS * audio.rate)], audio.rate))
    levels = power.sum(0)
    gap_level, speech_level = np.percentile(levels, [GAP_PERCENTILE, SPEECH_PERCENTILE])
    surroundings = ndimage.median_filter(power, (NEIGHBOURING_BINS, 1))
    is_prominent = power > surroundings * 10 ** (MIN_PROMINENCE_DB / 10)
    is_audible = power > speech_level * 10 ** (-MAX_BELOW_SPEECH_DB / 10)
    is_held = ndimage.binary_opening(is_prominent & is_audible, np.ones((1, MIN_NOTE_FRAMES)))
    notes = (is_held[1:] & ~is_held[:-1]).sum(0)  # a note covers several bins, so only its lowest is counted
    return bool((notes[levels <= gap_level] >= MIN_NOTES).mean() >= MIN_SHARE_OF_GAPS)


def _spectrogram(audio: Audio) -> np.ndarray:
    """The power by [frequency, frame]."""
    samples = conform(audio, RATE, 1).samples[0]
    window = torch.hann_window(WINDOW_SAMPLES)
    spectrum = torch.stft(samples, WINDOW_SAMPLES, HOP_SAMPLES, window=window, return_complex=True)
    return spectrum[BINS].abs().square().numpy()
