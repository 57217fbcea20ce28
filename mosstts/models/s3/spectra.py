"""The spectra that the encoders of a reference read. Each takes mono samples, and is computed on the CPU in float32."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .timbre import MEL_BANDS, SAMPLE_RATE, SAMPLES_PER_FRAME

ENCODER_RATE = 16000
WINDOW = 400  # 25 ms at the encoders' rate
HOP = 160
WHISPER_BANDS = 128
FLOW_WINDOW = 1920

KALDI_BANDS = 80
KALDI_FFT = 512
KALDI_LOWEST_HZ = 20
PRE_EMPHASIS = 0.97
POVEY_POWER = 0.85  # Kaldi's window is the symmetric Hann window to this power

# Slaney's mel scale is linear up to 1 kHz, and logarithmic above.
SLANEY_KNEE_HZ = 1000
SLANEY_KNEE_MELS = 15
SLANEY_MELS_PER_LOG = 27 / math.log(6.4)


def whisper_mel(samples: Tensor, filters: Tensor | None = None) -> Tensor:
    """What the speech tokenizers read, as [bands, frames]. The samples are at `ENCODER_RATE`."""
    if filters is None:
        filters = slaney_filters(WHISPER_BANDS, WINDOW, ENCODER_RATE, ENCODER_RATE / 2)
    power = _power(samples, WINDOW, HOP, reflected=WINDOW // 2)[:, :-1]
    levels = (filters @ power).clamp(min=1e-10).log10()
    return (torch.maximum(levels, levels.max() - 8) + 4) / 4


def power_mel(samples: Tensor, bands: int) -> Tensor:
    """What Chatterbox's voice encoder reads, as [frames, bands]. The samples are at `ENCODER_RATE`."""
    filters = slaney_filters(bands, WINDOW, ENCODER_RATE, ENCODER_RATE / 2)
    return (filters @ _power(samples, WINDOW, HOP, reflected=WINDOW // 2)).T


def flow_mel(samples: Tensor, highest_hz: float) -> Tensor:
    """The kind of spectrogram that a flow makes, as [frames, MEL_BANDS]. The samples are at `SAMPLE_RATE`."""
    power = _power(samples, FLOW_WINDOW, SAMPLES_PER_FRAME, reflected=(FLOW_WINDOW - SAMPLES_PER_FRAME) // 2)
    filters = slaney_filters(MEL_BANDS, FLOW_WINDOW, SAMPLE_RATE, highest_hz)
    return (filters @ (power + 1e-9).sqrt()).clamp(min=1e-5).log().T.contiguous()


def kaldi_fbank(samples: Tensor) -> Tensor:
    """What CAM++ reads, as [frames, KALDI_BANDS], less each band's mean. The samples are at `ENCODER_RATE`."""
    frames = samples.unfold(0, WINDOW, HOP)
    frames = frames - frames.mean(1, keepdim=True)
    frames = frames - PRE_EMPHASIS * torch.cat([frames[:, :1], frames[:, :-1]], 1)
    window = torch.hann_window(WINDOW, periodic=False, dtype=samples.dtype, device="cpu") ** POVEY_POWER
    power = torch.fft.rfft(frames * window, KALDI_FFT).abs().square()
    levels = (power @ _kaldi_filters().T).clamp(min=torch.finfo(torch.float32).eps).log()
    return levels - levels.mean(0)


def slaney_filters(bands: int, fft_size: int, rate: int, highest_hz: float) -> Tensor:
    """librosa's default mel filters, as [bands, bins]: triangles of equal area. `highest_hz` is above 1 kHz."""
    highest = SLANEY_KNEE_MELS + SLANEY_MELS_PER_LOG * math.log(highest_hz / SLANEY_KNEE_HZ)
    mels = np.linspace(0, highest, bands + 2)
    above_knee = np.exp((mels - SLANEY_KNEE_MELS) / SLANEY_MELS_PER_LOG)
    corners = SLANEY_KNEE_HZ * np.where(mels < SLANEY_KNEE_MELS, mels / SLANEY_KNEE_MELS, above_knee)
    heights = 2 / (corners[2:] - corners[:-2])
    return torch.from_numpy(_triangles(corners, np.fft.rfftfreq(fft_size, 1 / rate)) * heights[:, None]).float()


def _kaldi_filters() -> Tensor:
    """Unlike Slaney's, these triangles have the height 1 and are straight on the mel scale."""
    corners = np.linspace(_kaldi_mels(KALDI_LOWEST_HZ), _kaldi_mels(ENCODER_RATE / 2), KALDI_BANDS + 2)
    return torch.from_numpy(_triangles(corners, _kaldi_mels(np.fft.rfftfreq(KALDI_FFT, 1 / ENCODER_RATE)))).float()


def _kaldi_mels(hertz: float | np.ndarray) -> np.ndarray:
    return 1127 * np.log1p(hertz / 700)


def _triangles(corners: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """A row for each three corners in turn, which is 1 at the middle one and 0 at the other two."""
    return np.stack([np.interp(bins, corners[first : first + 3], [0, 1, 0]) for first in range(len(corners) - 2)])


def _power(samples: Tensor, size: int, hop: int, reflected: int) -> Tensor:
    """[bins, frames] with a periodic Hann window, after `reflected` samples were mirrored at each end."""
    padded = F.pad(samples[None], (reflected, reflected), mode="reflect")[0]
    window = torch.hann_window(size, dtype=samples.dtype, device="cpu")
    return torch.stft(padded, size, hop, window=window, center=False, return_complex=True).abs().square()
