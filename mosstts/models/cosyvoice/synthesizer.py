"""CosyVoice3's flow and vocoder, which turn its speech tokens into sound."""

import math

import torch
from torch import Tensor

from ...layers.weights import Weights
from ..s3.flow import Flow, LookAhead, cosine_times
from ..s3.layers import Tick, ahead, at_least_16_bits, causal
from ..s3.source import HARMONICS
from ..s3.strides import Upsampling
from ..s3.synthesizer import MAX_FRAMES, Synthesizer
from ..s3.timbre import FRAMES_PER_TOKEN, MEL_BANDS, SAMPLE_RATE, SAMPLES_PER_FRAME
from ..s3.vocoder import Vocoder, VocoderSpec
from .config import CosyConfig, FlowConfig, HiftConfig
from .dit import DiT

NOISE_SEED = 0
NOISE_FRAMES_AT_ONCE = 250


class CosyFlow(Flow):
    def __init__(self, weights: Weights, config: FlowConfig) -> None:
        times = cosine_times()
        super().__init__(weights, times, config.inference_cfg_rate)
        weights.source.require(f"{weights.prefix}input_embedding.weight", (config.vocab_size, MEL_BANDS))
        self.look_ahead = LookAhead(at_least_16_bits(weights) / "pre_lookahead_layer", MEL_BANDS)
        self.dit = DiT(weights / "decoder.estimator", config.estimator, times[:-1])

    def encode(self, embedded: Tensor, tick: Tick) -> Tensor:
        return self.look_ahead(embedded).repeat_interleave(FRAMES_PER_TOKEN, 1)

    def join(self, mu: Tensor, speaker: Tensor, known_mel: Tensor) -> Tensor:
        return torch.cat([known_mel, mu, speaker], 2)

    def estimate(self, inputs: Tensor, step: int, tick: Tick) -> Tensor:
        return self.dit(inputs, step, tick)


class CosySynthesizer(Synthesizer):
    """The official code draws both noises once, while it builds its layers. So they are the same for every take."""

    def __init__(self, weights: Weights, config: CosyConfig) -> None:
        super().__init__()
        self.flow = CosyFlow(weights / "flow", config.flow)
        self.vocoder = Vocoder(weights / "hift", _vocoder_spec(config.hift))

    def generator(self, seed: int) -> torch.Generator:
        return torch.Generator().manual_seed(NOISE_SEED)

    def flow_noise(self, generator: torch.Generator, frames: int, new_frames: int) -> Tensor:
        noise = torch.randn(MEL_BANDS, MAX_FRAMES, generator=generator, dtype=torch.float32, device="cpu")
        return noise[:, :frames].T.contiguous()

    def source(self, generator: torch.Generator, f0: Tensor) -> Tensor:
        """A sine keeps one value for a whole frame, and the noise is uniform from 0 to 1."""
        mixer = self.vocoder.mixer
        turns = f0.double().cumsum(0)[:, None] * (SAMPLES_PER_FRAME / SAMPLE_RATE)
        sines = mixer.mix(lambda index: torch.sin(2 * math.pi * (index + 1) * turns).float())
        _uniform(generator, self._draws_between_noises())
        noise = [
            _uniform(generator, len(frames), SAMPLES_PER_FRAME, HARMONICS) @ mixer.shares
            for frames in f0.split(NOISE_FRAMES_AT_ONCE)
        ]
        return mixer.source(f0, sines, torch.cat(noise))

    def _draws_between_noises(self) -> int:
        """The official code initialises these layers meanwhile, and draws a phase for each harmonic."""
        pitch = self.vocoder.pitch
        layers = (self.flow.speaker, *pitch.layers, pitch.classifier)
        initialised = sum(layer.outputs * (layer.inputs * layer.taps + 1) for layer in layers)
        return self.flow.embedding.numel() + initialised + HARMONICS


def _vocoder_spec(config: HiftConfig) -> VocoderSpec:
    return VocoderSpec(
        first_pad=ahead,
        pad=causal,
        upsampling=Upsampling.repeating,
        source_zeros=lambda stride: stride - 1,
        rates=config.upsample_rates,
        dilations=config.resblock_dilation_sizes,
        source_dilations=config.source_resblock_dilation_sizes,
        slope=config.lrelu_slope,
        amplitude=config.nsf_alpha,
        voiced_noise=config.nsf_sigma,
        voiced_above=config.nsf_voiced_threshold,
        limit=config.audio_limit,
    )


def _uniform(generator: torch.Generator, *shape: int) -> Tensor:
    return torch.rand(shape, generator=generator, dtype=torch.float32, device="cpu")
