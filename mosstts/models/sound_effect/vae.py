"""The convolutional decoder that turns latents into a waveform. It stays float32."""

import math
from collections.abc import Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...checkpoints.config import Config
from ...core.types import OnProgress, Progress
from ...layers.weights import Weights

CHUNK_FRAMES = 150
REACH = 10  # a sample depends on this many frames to each side


class Convolution(nn.Module):
    """Keeps the length, or with a `stride` is transposed and multiplies it."""

    weight: Tensor
    bias: Tensor

    def __init__(
        self, weights: Weights, inputs: int, outputs: int, kernel: int, dilation: int = 1, stride: int = 0
    ) -> None:
        super().__init__()
        shape = (inputs, outputs, kernel) if stride else (outputs, inputs, kernel)
        if "weight" in weights:
            weight = weights.tensor("weight", *shape)
        else:
            direction = weights.tensor("weight_v", *shape)
            weight = direction * (weights.tensor("weight_g", shape[0], 1, 1) / direction.norm(dim=(1, 2), keepdim=True))
        self.register_buffer("weight", weight)
        self.register_buffer("bias", weights.tensor("bias", outputs))
        if stride:
            self.convolve = partial(
                F.conv_transpose1d, stride=stride, padding=math.ceil(stride / 2), output_padding=stride % 2
            )
        else:
            self.convolve = partial(F.conv1d, padding=dilation * (kernel - 1) // 2, dilation=dilation)

    def forward(self, x: Tensor) -> Tensor:
        return self.convolve(x, self.weight, self.bias)


class Snake(nn.Module):
    alpha: Tensor

    def __init__(self, weights: Weights, width: int) -> None:
        super().__init__()
        self.register_buffer("alpha", weights.tensor("alpha", 1, width, 1))

    def forward(self, x: Tensor) -> Tensor:
        return torch.addcdiv(x, (self.alpha * x).sin_().square_(), self.alpha + 1e-9)


class Residual(nn.Sequential):
    def __init__(self, weights: Weights, width: int, dilation: int) -> None:
        super().__init__(
            Snake(weights / 0, width),
            Convolution(weights / 1, width, width, 7, dilation),
            Snake(weights / 2, width),
            Convolution(weights / 3, width, width, 1),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class WaveDecoder(nn.Module):
    def __init__(self, weights: Weights, config: Config) -> None:
        super().__init__()
        latent_width, width, rates = (
            config.size("latent_dim"),
            config.size("decoder_dim"),
            config.sizes("decoder_rates"),
        )
        model = weights / "decoder.model"
        layers: list[nn.Module] = [
            Convolution(weights / "post_quant_conv", latent_width, latent_width, 1),
            Convolution(model / 0, latent_width, width, 7),
        ]
        for number, rate in enumerate(rates, 1):
            layers += _upsampler(model / number / "block", width, rate)
            width //= 2
        layers += [
            Snake(model / (len(rates) + 1), width),
            Convolution(model / (len(rates) + 2), width, 1, 7),
            nn.Tanh(),
        ]
        self.layers = nn.ModuleList(layers)
        self.hop = math.prod(rates)
        self.device = weights.placement.device

    def decode(self, latents: Tensor, frames: int, on_progress: OnProgress) -> Tensor:
        """The first `frames` of [frames, width] as [1, samples] on the CPU, in overlapping chunks."""
        pieces = []
        for start in range(0, frames, CHUNK_FRAMES):
            end, first = min(start + CHUNK_FRAMES, frames), max(0, start - REACH)
            x = latents[first : end + REACH].T[None].to(self.device)
            for layer in self.layers:
                x = layer(x)
                on_progress(Progress("decoding", start, frames))
            pieces.append(x[0, :, (start - first) * self.hop : (end - first) * self.hop].cpu())
        on_progress(Progress("decoding", frames, frames))
        return torch.cat(pieces, 1)


def _upsampler(weights: Weights, width: int, rate: int) -> Sequence[nn.Module]:
    return [
        Snake(weights / 0, width),
        Convolution(weights / 1, width, width // 2, 2 * rate, stride=rate),
        *(Residual(weights / n / "block", width // 2, dilation) for n, dilation in enumerate((1, 3, 9), 2)),
    ]
