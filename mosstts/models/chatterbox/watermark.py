"""Perth, the inaudible watermark that Chatterbox's makers put on every result.

Only the weights come from their package. Its code needs librosa, torchaudio and an old setuptools, and is never run.
"""

import importlib.util
import math
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...checkpoints.tensors import Tensors
from ...core.errors import InputError
from ...core.messages import Message
from ...kernels.placement import Placement
from ...layers.weights import Weights
from ..s3.layers import Tick
from ..s3.timbre import SAMPLE_RATE
from .plain_layers import SameConvolution
from .resampling import resample_sharply

REQUIREMENT = "resemble-perth==1.0.1"
WEIGHTS_FILE = "perth_net/pretrained/implicit/perth_net_250000.pth.tar"  # in the package `perth`

RATE = 32000
FFT_SIZE = 2048
HOP = 320
MARKED_BINS = 128  # up to 2 kHz
LAYERS = 7
# The network reads a level in dB as a share of this range above the floor.
FLOOR_DB = -180
RANGE_DB = 195
SILENT_SHARE = 0.05  # frames with less than this of the largest sum of levels stay as they are

# These lengths are in samples at `SAMPLE_RATE`, and each is a whole number of hops.
HOP_SAMPLES = HOP * SAMPLE_RATE // RATE
MIN_SAMPLES = 4 * HOP_SAMPLES  # the STFT mirrors half a window
BLOCK_SAMPLES = 20 * SAMPLE_RATE
MARGIN_SAMPLES = 30 * HOP_SAMPLES  # further than the network, the STFT and the resampling reach together


def require_watermark() -> Path:
    """The path of Perth's weights. Their package is found without importing it."""
    spec = importlib.util.find_spec("perth")
    for folder in (spec and spec.submodule_search_locations) or ():
        if (Path(folder) / WEIGHTS_FILE).is_file():
            return Path(folder) / WEIGHTS_FILE
    template = (
        "{watermark} is on, and its weights are in the package resemble-perth, which is not installed. Install it with "
        "`python -m pip install {requirement}`, using the Python that runs ComfyUI or mosstts, or turn the watermark "
        "off."
    )
    raise InputError(Message(template, requirement=REQUIREMENT))


class Watermark:
    """It runs on the CPU, and its weights take 9 MB."""

    def __init__(self) -> None:
        tensors = Tensors.pickled(require_watermark(), unused=(), section="model")
        weights = Weights(tensors, Placement(torch.device("cpu"), torch.float32, "float32")) / "encoder.layers"
        self._network = nn.Sequential()
        width = MARKED_BINS
        for index in range(LAYERS - 1):
            layer = SameConvolution(weights / index / "conv", width)
            self._network.extend([layer, nn.LeakyReLU()])
            width = layer.outputs
        self._network.append(SameConvolution(weights / (LAYERS - 1) / "conv", width, MARKED_BINS))

    def mark(self, samples: Tensor, tick: Tick = lambda: None) -> Tensor:
        """Mark mono samples at `SAMPLE_RATE`. As many come back, on the CPU."""
        length = max(MIN_SAMPLES, math.ceil(len(samples) / HOP_SAMPLES) * HOP_SAMPLES)
        padded = F.pad(samples.to("cpu", torch.float32), (0, length - len(samples)))
        marked = torch.empty_like(padded)
        for start in range(0, length, BLOCK_SAMPLES):
            before = min(start, MARGIN_SAMPLES)
            block = self._mark_block(padded[start - before : start + BLOCK_SAMPLES + MARGIN_SAMPLES], tick)
            marked[start : start + BLOCK_SAMPLES] = block[before : before + BLOCK_SAMPLES]
        return marked[: len(samples)]

    def _mark_block(self, samples: Tensor, tick: Tick) -> Tensor:
        window = torch.hann_window(FFT_SIZE, dtype=torch.float32, device="cpu")
        wide = resample_sharply(samples, SAMPLE_RATE, RATE, tick)
        spectrum = torch.stft(wide, FFT_SIZE, HOP, window=window, return_complex=True)
        levels = (20 * spectrum.abs().clamp(min=10 ** (FLOOR_DB / 20)).log10() - FLOOR_DB) / RANGE_DB
        sums = levels.sum(0)
        changes = self._network(levels[:MARKED_BINS]) * (sums > SILENT_SHARE * sums.max())
        spectrum[:MARKED_BINS] *= 10 ** (RANGE_DB * changes / 20)
        return resample_sharply(torch.istft(spectrum, FFT_SIZE, HOP, window=window), RATE, SAMPLE_RATE, tick)
