"""The VAE's convolutional decoder, which turns latents into a waveform. It always computes in float32."""

import math
from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...checkpoints.config import Config
from ...core.types import OnProgress, Progress
from ...layers.weights import Weights

CHUNK_FRAMES = 150
OVERLAP_FRAMES = 10  # a sample depends on this many frames to each side
KERNEL_SIZE = 7
DILATIONS = (1, 3, 9)  # of the residual units that follow each upsampling


class Convolution(nn.Module):
    """A convolution that keeps the length."""

    weight: Tensor
    bias: Tensor

    def __init__(self, weights: Weights, inputs: int, outputs: int, kernel_size: int, dilation: int = 1) -> None:
        super().__init__()
        self.register_buffer("weight", _read_kernel(weights, outputs, inputs, kernel_size))
        self.register_buffer("bias", weights.tensor("bias", outputs))
        self.dilation = dilation
        self.padding = dilation * (kernel_size - 1) // 2

    def forward(self, x: Tensor) -> Tensor:
        return F.conv1d(x, self.weight, self.bias, padding=self.padding, dilation=self.dilation)


class Upsampling(nn.Module):
    """A transposed convolution that multiplies the length by `rate`."""

    weight: Tensor
    bias: Tensor

    def __init__(self, weights: Weights, inputs: int, outputs: int, rate: int) -> None:
        super().__init__()
        self.register_buffer("weight", _read_kernel(weights, inputs, outputs, 2 * rate))
        self.register_buffer("bias", weights.tensor("bias", outputs))
        self.rate = rate

    def forward(self, x: Tensor) -> Tensor:
        rate = self.rate
        return F.conv_transpose1d(
            x, self.weight, self.bias, stride=rate, padding=math.ceil(rate / 2), output_padding=rate % 2
        )


class Snake(nn.Module):
    """The periodic activation x + sin²(αx) / α."""

    alpha: Tensor

    def __init__(self, weights: Weights, width: int) -> None:
        super().__init__()
        self.register_buffer("alpha", weights.tensor("alpha", 1, width, 1))

    def forward(self, x: Tensor) -> Tensor:
        squared_sine = (self.alpha * x).sin_().square_()
        return torch.addcdiv(x, squared_sine, self.alpha + 1e-9)


class ResidualUnit(nn.Sequential):
    def __init__(self, weights: Weights, width: int, dilation: int) -> None:
        super().__init__(
            Snake(weights / 0, width),
            Convolution(weights / 1, width, width, KERNEL_SIZE, dilation),
            Snake(weights / 2, width),
            Convolution(weights / 3, width, width, 1),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class WaveDecoder(nn.Module):
    def __init__(self, weights: Weights, config: Config) -> None:
        super().__init__()
        latent_width = config.size("latent_dim")
        width = config.size("decoder_dim")
        rates = config.sizes("decoder_rates")

        # The checkpoint numbers its layers: one convolution, a block for each rate, an activation, a convolution.
        stored = weights / "decoder.model"
        layers: list[nn.Module] = [
            Convolution(weights / "post_quant_conv", latent_width, latent_width, 1),
            Convolution(stored / 0, latent_width, width, KERNEL_SIZE),
        ]
        for index, rate in enumerate(rates, start=1):
            layers += _upsampling_block(stored / index / "block", width, rate)
            width //= 2
        layers += [
            Snake(stored / (len(rates) + 1), width),
            Convolution(stored / (len(rates) + 2), width, 1, KERNEL_SIZE),
            nn.Tanh(),
        ]
        self.layers = nn.ModuleList(layers)
        self.hop = math.prod(rates)
        self.device = weights.placement.device

    def decode(self, latents: Tensor, frames: int, on_progress: OnProgress) -> Tensor:
        """Decode the first `frames` of [frames, width] as [1, samples] on the CPU, in chunks that bound the memory."""
        chunks = []
        for start in range(0, frames, CHUNK_FRAMES):
            end = min(start + CHUNK_FRAMES, frames)
            on_layer = partial(on_progress, Progress("decoding", start, frames))
            chunks.append(self._decode_chunk(latents, start, end, on_layer))
        on_progress(Progress("decoding", frames, frames))
        return torch.cat(chunks, dim=1)

    def _decode_chunk(self, latents: Tensor, start: int, end: int, on_layer: Callable[[], None]) -> Tensor:
        """Decode frames `start` to `end` together with their neighbours, whose samples are then cut off."""
        first = max(0, start - OVERLAP_FRAMES)
        x = latents[first : end + OVERLAP_FRAMES].T[None].to(self.device)
        for layer in self.layers:
            x = layer(x)
            on_layer()
        return x[0, :, (start - first) * self.hop : (end - first) * self.hop].cpu()


def _upsampling_block(weights: Weights, width: int, rate: int) -> list[nn.Module]:
    """The layers that multiply the length by `rate` and halve the width."""
    layers = [Snake(weights / 0, width), Upsampling(weights / 1, width, width // 2, rate)]
    for index, dilation in enumerate(DILATIONS, start=2):
        layers.append(ResidualUnit(weights / index / "block", width // 2, dilation))
    return layers


def _read_kernel(weights: Weights, *shape: int) -> Tensor:
    """Read a convolution's weight, which is stored either plainly or weight-normalised as a gain and a direction."""
    if "weight" in weights:
        return weights.tensor("weight", *shape)
    direction = weights.tensor("weight_v", *shape)
    gain = weights.tensor("weight_g", shape[0], 1, 1)
    return direction * (gain / direction.norm(dim=(1, 2), keepdim=True))
