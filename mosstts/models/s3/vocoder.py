"""The HiFT vocoder, which filters a source signal into the sound of a mel spectrogram."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...kernels.convolution import Snake
from ...layers.module_list import ModuleList
from ...layers.weights import Weights
from . import short_stft
from .layers import Pad, Tick, convolution, derived, read_on_host
from .source import HarmonicMixer, PitchPredictor
from .strides import Downsampling, Upsampling
from .timbre import MEL_BANDS, SAMPLES_PER_FRAME

CHUNK_FRAMES = 400  # the filter takes so many at once, which bounds its memory
MAX_MAGNITUDE = 100


@dataclass(frozen=True)
class VocoderSpec:
    """What the tensors do not show."""

    first_pad: Pad  # of the two convolutions that read the mel
    pad: Pad  # of the others
    upsampling: Callable[[Weights, int, int], Upsampling]
    source_zeros: Callable[[int], int]  # in front of the source's spectra, for a stride
    rates: Sequence[int]
    dilations: Sequence[Sequence[int]]  # for each of the residual blocks that a stage averages
    source_dilations: Sequence[Sequence[int]]  # for each stage
    slope: float  # of the leaky ReLU before each upsampling
    amplitude: float  # of a harmonic
    voiced_noise: float
    voiced_above: float  # Hz
    limit: float  # of the samples


class SnakeConvolution(nn.Module):
    alpha: Tensor
    height: Tensor

    def __init__(self, activation: Weights, weights: Weights, width: int, pad: Pad, dilation: int) -> None:
        super().__init__()
        alpha = read_on_host(activation, "alpha", width)
        height = derived([width], lambda alpha: 1 / (alpha + 1e-9), alpha)
        self.register_buffer("alpha", alpha.to(weights.placement.device))
        self.register_buffer("height", height.to(weights.placement.device))
        self.layer = convolution(weights, width, pad, width, dilation)

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        snake = Snake(self.alpha, self.height)
        return self.layer(x, snake) if residual is None else self.layer.added_to(residual, x, snake)


class ResidualBlock(nn.Module):
    def __init__(self, weights: Weights, width: int, dilations: Sequence[int], pad: Pad) -> None:
        super().__init__()

        def layer(half: int, index: int, dilation: int) -> SnakeConvolution:
            activation = weights / f"activations{half}" / index
            return SnakeConvolution(activation, weights / f"convs{half}" / index, width, pad, dilation)

        self.dilated = ModuleList(layer(1, index, dilation) for index, dilation in enumerate(dilations))
        self.plain = ModuleList(layer(2, index, 1) for index in range(len(dilations)))

    def reach(self, side: int) -> int:
        return sum(part.layer.padding[side] for part in (*self.dilated, *self.plain))

    def forward(self, x: Tensor, tick: Tick) -> Tensor:
        for dilated, plain in zip(self.dilated, self.plain, strict=True):
            tick()
            x = plain(dilated(x), x)
        return x


class Stage(nn.Module):
    """Multiplies the length by its rate, and mixes the source in."""

    def __init__(self, weights: Weights, index: int, inputs: int, spec: VocoderSpec) -> None:
        super().__init__()
        self.activation = partial(F.leaky_relu, negative_slope=spec.slope)
        self.up = spec.upsampling(weights / "ups" / index, inputs, spec.rates[index])
        self.is_last = index == len(spec.rates) - 1
        self.rate = spec.rates[index]

        width = self.up.outputs
        stride = math.prod(spec.rates[index + 1 :])
        zeros = spec.source_zeros(stride)
        self.source_down = Downsampling(weights / "source_downs" / index, short_stft.CHANNELS, width, stride, zeros)
        source_weights = weights / "source_resblocks" / index
        self.source_block = ResidualBlock(source_weights, width, spec.source_dilations[index], spec.pad)
        self.blocks = ModuleList(
            ResidualBlock(weights / "resblocks" / number, width, dilations, spec.pad)
            for number, dilations in enumerate(spec.dilations, start=index * len(spec.dilations))
        )

    def reach(self, side: int, of_input: int) -> int:
        """How many frames at one end of the output are wrong if the sequence is cut there."""
        from_mel = (of_input + self.up.layer.padding[side]) * self.rate + self.is_last
        from_source = short_stft.SIZE // short_stft.HOP + self.source_block.reach(side)
        return max(from_mel, from_source) + max(block.reach(side) for block in self.blocks)

    def forward(self, x: Tensor, spectra: Tensor, tick: Tick) -> Tensor:
        x = self.up(x, self.activation)
        if self.is_last:  # a centred STFT has one frame more than its hops
            x = torch.cat([x[:, 1:2], x], 1)
        x += self.source_block(self.source_down(spectra, x.shape[1]), tick)
        first, *others = self.blocks
        total = first(x, tick)
        for block in others:
            total += block(x, tick)
        return total.div_(len(self.blocks))


class Vocoder(nn.Module):
    """It computes in float32. Each model makes the source in its own way, with `pitch` and `mixer`."""

    def __init__(self, weights: Weights, spec: VocoderSpec) -> None:
        super().__init__()
        weights = weights.in_float32()
        self.pitch = PitchPredictor(weights / "f0_predictor", spec.first_pad, spec.pad)
        self.mixer = HarmonicMixer(weights / "m_source.l_linear", spec.amplitude, spec.voiced_noise, spec.voiced_above)
        self.stft = short_stft.ShortStft(weights.placement.device)
        self.first = convolution(weights / "conv_pre", MEL_BANDS, spec.first_pad)
        stages = []
        width = self.first.outputs
        for index in range(len(spec.rates)):
            stages.append(Stage(weights, index, width, spec))
            width = stages[-1].up.outputs
        self.stages = ModuleList(stages)
        self.last = convolution(weights / "conv_post", width, spec.pad, short_stft.CHANNELS)
        self.limit = spec.limit

    def forward(self, mel: Tensor, source: Tensor, tick: Tick) -> Tensor:
        """The samples on the CPU. A chunk is filtered with the frames that it depends on, so no seam arises."""
        source = source.to(mel.device)
        before = self.margin(0)
        after = self.margin(1)
        chunks = []
        size = math.ceil(len(mel) / math.ceil(len(mel) / CHUNK_FRAMES))
        for start in range(0, len(mel), size):
            first = max(0, start - before)
            stop = start + size + after
            samples = self._filter(mel[first:stop], source[first * SAMPLES_PER_FRAME : stop * SAMPLES_PER_FRAME], tick)
            chunks.append(samples[(start - first) * SAMPLES_PER_FRAME :][: size * SAMPLES_PER_FRAME])
        return torch.cat(chunks).cpu()

    def margin(self, side: int) -> int:
        """How many frames of the mel before (0) or after (1) its own a sample depends on."""
        reach = self.first.padding[side]
        for stage in self.stages:
            reach = stage.reach(side, reach)
        return math.ceil(((reach + self.last.padding[side]) * short_stft.HOP + short_stft.SIZE) / SAMPLES_PER_FRAME)

    def _filter(self, mel: Tensor, source: Tensor, tick: Tick) -> Tensor:
        spectra = self.stft(source)[None]
        x = self.first(mel[None])
        for stage in self.stages:
            x = stage(x, spectra, tick)
        log_magnitudes, raw_angles = self.last(x, F.leaky_relu)[0].chunk(2, 1)
        magnitudes = log_magnitudes.exp().clamp_(max=MAX_MAGNITUDE)
        angles = raw_angles.sin()
        samples = self.stft.inverse(torch.cat([magnitudes * angles.cos(), magnitudes * angles.sin()], 1))
        return samples.clamp_(-self.limit, self.limit)
