"""Speech tokens to samples: a flow makes a mel spectrogram of them, and a vocoder makes sound of that."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...core.errors import GenerationError, InputError
from ...kernels.convolution import TorchConvolution
from ...kernels.cpu import probe as cpu_probe
from ...kernels.placement import QUANTIZED, Placement
from .flow import Flow
from .layers import Tick
from .timbre import FRAMES_PER_TOKEN, Timbre
from .vocoder import Vocoder

MAX_FRAMES = 15000  # five minutes, the reference included; CosyVoice3's noise ends there
# The working memory, as measured at the real sizes. The vocoder runs after the flow, one chunk at a time.
FLOW_BYTES_PER_FRAME = 96 << 10
VOCODER_BYTES = 288 << 20


def synthesizer_placement(model: Placement) -> Placement:
    """How a synthesizer is held beside a language model.

    Only the flow's products are ever narrow. The residual stream, the times and the vocoder stay in float32.
    """
    exact = model.in_float32()
    if model.storage == "float32":
        return exact
    if model.device.type != "cpu":
        return replace(exact, storage="float16")  # bfloat16 would make the mel's error eight times as large
    if cpu_probe.library_for(exact) is None:
        return exact
    return replace(exact, storage="int8" if model.storage in QUANTIZED else "float16")


def working_bytes(frames: int) -> int:
    """The memory beside the weights that either synthesizer needs for so many frames, the reference's included."""
    return max(frames * FLOW_BYTES_PER_FRAME, VOCODER_BYTES)


class Synthesizer(nn.Module):
    """A subclass builds the two networks, and draws their noise as its official code does."""

    flow: Flow
    vocoder: Vocoder

    def generator(self, seed: int) -> torch.Generator:
        """The generator from which `flow_noise` and then `source` draw."""
        raise NotImplementedError

    def flow_noise(self, generator: torch.Generator, frames: int, new_frames: int) -> Tensor:
        """[frames, MEL_BANDS] on the CPU. The last `new_frames` belong to the new tokens."""
        raise NotImplementedError

    def source(self, generator: torch.Generator, f0: Tensor) -> Tensor:
        """[samples] on the CPU."""
        raise NotImplementedError

    def synthesize(self, tokens: Tensor, timbre: Timbre, seed: int, tick: Tick, speed: float = 1.0) -> Tensor:
        """[samples] in float32 on the CPU. `speed` stretches the mel, which keeps the pitch."""
        tokens = tokens.cpu()
        if len(tokens) == 0:
            return torch.zeros(0, dtype=torch.float32, device="cpu")
        generator = self.generator(seed)
        mel = _stretched(self.mel(tokens, timbre, generator, tick), speed)
        source = self.source(generator, self.vocoder.pitch(mel, tick))
        samples = self.vocoder(mel, source, tick)
        if not samples.isfinite().all():
            raise GenerationError.not_finite("The vocoder gave samples")
        return samples

    def mel(self, tokens: Tensor, timbre: Timbre, generator: torch.Generator, tick: Tick) -> Tensor:
        """[frames, MEL_BANDS] on the device."""
        frames = FRAMES_PER_TOKEN * (len(timbre.tokens) + len(tokens))
        self._check(tokens, timbre, frames)
        noise = self.flow_noise(generator, frames, FRAMES_PER_TOKEN * len(tokens))
        mel = self.flow(tokens, timbre, noise, tick)
        # An overflow of float16 spreads to the mel as NaN, so one look at the end guards every product.
        if (narrow := _float16_layers(self.flow)) and not _is_finite(mel):
            with _widened(narrow):
                mel = self.flow(tokens, timbre, noise, tick)
        return mel

    def _check(self, tokens: Tensor, timbre: Timbre, frames: int) -> None:
        if frames > MAX_FRAMES:
            raise InputError("A take and its reference may last five minutes together. Use shorter ones.")
        # On a card, a token outside the table would leave CUDA unusable for the whole process.
        ids = torch.cat([timbre.tokens.long(), tokens.long()])
        has_tokens = 0 <= int(ids.min()) <= int(ids.max()) < len(self.flow.embedding)
        if not has_tokens or len(timbre.mel) >= frames or timbre.xvector.shape != (self.flow.speaker.inputs,):
            raise GenerationError(
                "The voice or the speech tokens do not fit the model's flow. Use a complete copy of one model."
            )


def _stretched(mel: Tensor, speed: float) -> Tensor:
    if speed == 1:
        return mel
    return F.interpolate(mel.T[None], size=max(1, int(len(mel) / speed)), mode="linear")[0].T


def _is_finite(tensor: Tensor) -> bool:
    return bool(tensor.cpu().isfinite().all())


def _float16_layers(flow: Flow) -> list[TorchConvolution]:
    layers = (layer for layer in flow.modules() if isinstance(layer, TorchConvolution))
    return [layer for layer in layers if layer.weight.dtype == torch.float16]


@contextmanager
def _widened(layers: list[TorchConvolution]) -> Iterator[None]:
    for layer in layers:
        layer.widened = True
    try:
        yield
    finally:
        for layer in layers:
            layer.widened = False
