"""The vocoder's tiny STFT and its inverse, as matrix products. `torch.istft` would make the host wait for a GPU."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

SIZE = 16
HOP = 4
BINS = SIZE // 2 + 1
CHANNELS = 2 * BINS  # the real parts, and then the imaginary ones


class ShortStft(nn.Module):
    """It is centred, and has a periodic Hann window."""

    analysis: Tensor
    synthesis: Tensor
    squared_window: Tensor

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        steps = torch.arange(SIZE, dtype=torch.float64, device="cpu")
        window = torch.hann_window(SIZE, dtype=torch.float64, device="cpu")
        angles = steps[:, None] * steps[:BINS] * (2 * math.pi / SIZE)
        analysis = torch.cat([angles.cos(), -angles.sin()], 1) * window[:, None]
        # Every bin but the first and the last also stands for its mirror image.
        counts = window.new_tensor([1, *[2] * (BINS - 2), 1]).repeat(2)
        self.register_buffer("analysis", analysis.float().to(device))
        self.register_buffer("synthesis", (analysis * counts / SIZE).T.float().contiguous().to(device))
        self.register_buffer("squared_window", window.square().float().to(device))

    def forward(self, samples: Tensor) -> Tensor:
        """From [samples] to [samples / HOP + 1, CHANNELS]."""
        padded = F.pad(samples[None], (SIZE // 2, SIZE // 2), mode="reflect")[0]
        return padded.unfold(0, SIZE, HOP) @ self.analysis

    def inverse(self, spectra: Tensor) -> Tensor:
        windows = spectra @ self.synthesis
        return _overlap_add(windows) / _overlap_add(self.squared_window.expand_as(windows))


def _overlap_add(windows: Tensor) -> Tensor:
    count = len(windows)
    total = windows.new_zeros(count + SIZE // HOP - 1, HOP)
    for index, part in enumerate(windows.split(HOP, 1)):
        total[index : index + count] += part
    return total.flatten()[SIZE // 2 : -SIZE // 2]
