"""S3Gen, which turns Chatterbox's speech tokens into sound. Turbo's is a mean flow, which takes two steps."""

import math

import torch
from torch import Tensor

from ...layers.weights import Weights
from ..s3.flow import Flow, cosine_times
from ..s3.layers import Tick, at_least_16_bits, centred, linear
from ..s3.source import HARMONICS
from ..s3.strides import Upsampling
from ..s3.synthesizer import Synthesizer
from ..s3.timbre import MEL_BANDS, SAMPLE_RATE, SAMPLES_PER_FRAME, Timbre
from ..s3.vocoder import Vocoder, VocoderSpec
from .encoder import Encoder
from .estimator import TIME_MIXER, Estimator

GUIDANCE = 0.7
MEAN_FLOW_TIMES = (0.0, 0.5, 1.0)
DILATIONS = [(1, 3, 5)] * 3
VOCODER = VocoderSpec(
    first_pad=centred,
    pad=centred,
    upsampling=Upsampling.transposed,
    source_zeros=lambda stride: stride // 2,
    rates=(8, 5, 3),
    dilations=DILATIONS,
    source_dilations=DILATIONS,
    slope=0.1,
    amplitude=0.1,
    voiced_noise=0.003,
    voiced_above=10,
    limit=0.99,
)


class S3GenFlow(Flow):
    def __init__(self, weights: Weights, is_mean_flow: bool) -> None:
        times = torch.tensor(MEAN_FLOW_TIMES, dtype=torch.float32, device="cpu") if is_mean_flow else cosine_times()
        super().__init__(weights, times, 0 if is_mean_flow else GUIDANCE)
        width = self.embedding.shape[1]
        self.encoder = Encoder(at_least_16_bits(weights) / "encoder", width)
        self.to_mu = linear(at_least_16_bits(weights), "encoder_proj", width, MEL_BANDS)
        self.estimator = Estimator(weights / "decoder.estimator", times)

    def encode(self, embedded: Tensor, tick: Tick) -> Tensor:
        return self.to_mu(self.encoder(embedded, tick))

    def join(self, mu: Tensor, speaker: Tensor, known_mel: Tensor) -> Tensor:
        return torch.cat([mu, speaker, known_mel], 2)

    def estimate(self, inputs: Tensor, step: int, tick: Tick) -> Tensor:
        return self.estimator(inputs, step, tick)


class S3Gen(Synthesizer):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.is_mean_flow = f"flow.decoder.estimator.{TIME_MIXER}.weight" in weights
        self.flow = S3GenFlow(weights / "flow", self.is_mean_flow)
        self.vocoder = Vocoder(weights / "mel2wav", VOCODER)

    def generator(self, seed: int) -> torch.Generator:
        """torch's CPU generator uses only a seed's low 32 bits."""
        return torch.Generator().manual_seed(seed & 0xFFFFFFFF)

    def flow_noise(self, generator: torch.Generator, frames: int, new_frames: int) -> Tensor:
        for_new_frames = _normal(generator, MEL_BANDS, new_frames) if self.is_mean_flow else None
        noise = _normal(generator, MEL_BANDS, frames)
        if for_new_frames is not None:
            noise[:, -new_frames:] = for_new_frames
        return noise.T

    def source(self, generator: torch.Generator, f0: Tensor) -> Tensor:
        offsets = torch.rand(HARMONICS, generator=generator, dtype=torch.float32, device="cpu") * 2 * math.pi - math.pi
        offsets[0] = 0
        turns_per_sample = f0.double()[:, None] / SAMPLE_RATE
        before_frame = (turns_per_sample.cumsum(0) - turns_per_sample) * SAMPLES_PER_FRAME
        samples = torch.arange(1, SAMPLES_PER_FRAME + 1, device="cpu")
        # Whole turns are dropped in float64. What is left is small enough for float32, in every harmonic.
        angles = (before_frame + turns_per_sample * samples).frac_().float().mul_(2 * math.pi)

        mixer = self.vocoder.mixer
        sines = mixer.mix(lambda index: (angles * (index + 1)).add_(offsets[index]).sin_())
        noise = mixer.mix(lambda _: _normal(generator, len(f0), SAMPLES_PER_FRAME))
        return mixer.source(f0, sines, noise)

    def synthesize(self, tokens: Tensor, timbre: Timbre, seed: int, tick: Tick, speed: float = 1.0) -> Tensor:
        """The first frame is silenced and the second fades in, which hides what is left of the reference."""
        samples = super().synthesize(tokens, timbre, seed, tick, speed)
        rise = (1 - torch.linspace(0, math.pi, SAMPLES_PER_FRAME, dtype=torch.float32, device="cpu").cos()) / 2
        fade = torch.cat([torch.zeros_like(rise), rise])[: len(samples)]
        samples[: len(fade)] *= fade
        return samples


def _normal(generator: torch.Generator, *shape: int) -> Tensor:
    return torch.randn(shape, generator=generator, dtype=torch.float32, device="cpu")
