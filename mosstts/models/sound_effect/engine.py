"""The engine of SoundEffect v2.0: encode the caption, denoise latents, and decode them to a waveform.

The three networks run one after another, so they never need to be in memory together.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

from torch import Tensor

from ...checkpoints.config import Config
from ...checkpoints.pickles import read_pickle
from ...checkpoints.tensors import Tensors
from ...checkpoints.tokenizer import BytePairTokenizer
from ...core.errors import GenerationError, InputError
from ...core.messages import Field, Message
from ...core.types import FRAMES_PER_SECOND, Audio, OnProgress, Progress, Request, Take
from ...engine import validation
from ...engine.adapting import adapt_request
from ...engine.base import Fingerprints
from ...kernels.placement import Placement
from ...runtime.computing import computing
from ...runtime.lazy_module import LazyModule
from ..local_engine import LocalEngine, Setup
from . import denoise
from .caption import clean_caption
from .dit import MAX_TEXT_TOKENS, DiT, DiTSpec
from .text_encoder import TextEncoder
from .vae import WaveDecoder

DEFAULT_SECONDS = 5.0
DENOISING_BYTES = 512 << 20  # the DiT's activations, on top of the working memory that every module gets


class SoundEffectEngine(LocalEngine):
    tokenizer: BytePairTokenizer
    longest_seconds: float
    main_module: LazyModule[DiT]

    def __init__(self, setup: Setup) -> None:
        folder = setup.folder
        pipeline = Config.read(folder / "model_index.json")
        scheduler = Config.read(folder / "scheduler/scheduler_config.json")
        self.spec = DiTSpec.read(Config.read(folder / "transformer/config.json"))
        tensors = Tensors.open(folder / "transformer/diffusion_pytorch_model.safetensors")

        # The DiT multiplies all frames at once, which needs other kernels than a language model's single step.
        placements = [replace(placement, large_batch=True) for placement in setup.placements]
        super().__init__(replace(setup, placements=placements), partial(DiT, spec=self.spec), tensors)

        self.sample_rate = pipeline.size("sample_rate")
        self.longest_seconds = pipeline.number("max_inference_seconds")
        self.schedule = denoise.Schedule(scheduler.number("shift"), scheduler.size("num_train_timesteps"))
        self.tokenizer = BytePairTokenizer(folder / "tokenizer/tokenizer.json")
        self.text_encoder = _open_text_encoder(setup, self.placement.at_least_int8())
        self.decoder, hop = _open_decoder(setup, self.placement.in_float32())
        self.frames_per_second = self.sample_rate / hop
        self.warn_of_unused_codec(setup)

    def fingerprints(self, on_progress: OnProgress) -> Fingerprints:
        transformer = super().fingerprints(on_progress)
        others = [cast(Tensors, module.source).digest(on_progress) for module in (self.text_encoder, self.decoder)]
        return transformer._replace(exact=" ".join([transformer.exact, *others]))

    def takes(self, requests: Sequence[Request], on_progress: OnProgress) -> Iterator[tuple[int, Take]]:
        # All requests are checked before the first one is generated, so a bad one costs no time.
        prepared = [self._prepare(request) for request in requests]
        for index, (request, warnings) in enumerate(prepared):
            with computing():
                take = self._take(request, warnings, on_progress)
            yield index, take

    def prompts(self, request: Request, warnings: list[str]) -> list[list[int]]:
        """Tokenize the caption and, unless guidance is 1, the negative prompt. Whatever is cut adds a warning."""
        caption = self._caption_tokens(request, warnings)
        negative = self.tokenizer.encode(clean_caption(request.negative_prompt))
        if request.guidance == 1:
            if negative:
                warnings.append(Message("{negative_prompt} was ignored: it has no effect while {guidance} is 1."))
            return [caption]
        if len(negative) > MAX_TEXT_TOKENS:
            warnings.append(_cut_warning("negative_prompt"))
        return [caption, negative[:MAX_TEXT_TOKENS]]

    def _caption_tokens(self, request: Request, warnings: list[str]) -> list[int]:
        """Tokenize the description followed by its duration. A long description is cut, and the duration stays."""
        suffix = f" duration: {_seconds(request):.1f}s"
        tokens = self.tokenizer.encode(clean_caption(request.text + suffix))
        if len(tokens) <= MAX_TEXT_TOKENS:
            return tokens
        warnings.append(_cut_warning(validation.TEXT_INPUTS[request.task]))
        suffix_tokens = self.tokenizer.encode(suffix)
        return tokens[: MAX_TEXT_TOKENS - len(suffix_tokens)] + suffix_tokens

    def _prepare(self, request: Request) -> tuple[Request, list[str]]:
        """Adapt the request to the model, or refuse it."""
        request, warnings = adapt_request(request, self.info)
        seconds = _seconds(request)
        if seconds > self.longest_seconds:
            raise InputError(
                Message(
                    "{duration_seconds} is {seconds:g}, and one take of {model} has at most {limit:g} s. "
                    "Lower it, or use the auto mode, which joins takes.",
                    seconds=seconds,
                    model=self.info.label,
                    limit=self.longest_seconds,
                )
            )
        return request, warnings

    def _take(self, request: Request, warnings: list[str], on_progress: OnProgress) -> Take:
        contexts = self._encode(self.prompts(request, warnings), on_progress)
        latents = self._denoise(request, contexts, on_progress)
        audio = self._decode(latents, _seconds(request), on_progress)
        settings = f"steps {request.steps}, guidance {request.guidance:g}"
        return Take(audio, "natural", request.steps, settings, tuple(warnings))

    def _encode(self, prompts: list[list[int]], on_progress: OnProgress) -> list[Tensor]:
        encoder = self.load(self.text_encoder, on_progress)
        on_layer = partial(on_progress, Progress("reading", 0, 1))
        return [encoder(tokens, on_layer) for tokens in prompts]

    def _denoise(self, request: Request, contexts: list[Tensor], on_progress: OnProgress) -> Tensor:
        # The model's whole length is denoised even for a short take. Every frame attends to all others, so fewer
        # frames would give another sound than the official code.
        frames = round(self.longest_seconds * self.frames_per_second)
        noise = denoise.starting_noise(request.seed, frames, self.spec.latent_width)
        dit = self.load(self.main_module, on_progress, DENOISING_BYTES)
        state = denoise.DenoiseState.start(dit, noise, contexts, self.schedule, request.steps, request.guidance)
        return denoise.run(dit, state, on_progress)

    def _decode(self, latents: Tensor, seconds: float, on_progress: OnProgress) -> Audio:
        frames = round(seconds * self.frames_per_second)
        samples = self.load(self.decoder, on_progress).decode(latents, frames, on_progress)
        if not samples.isfinite().all():
            raise GenerationError.not_finite("The decoder gave samples")
        return Audio(samples, self.sample_rate)


def open_engine(setup: Setup) -> SoundEffectEngine:
    return SoundEffectEngine(setup)


def _open_text_encoder(setup: Setup, placement: Placement) -> LazyModule[TextEncoder]:
    config = Config.read(setup.folder / "text_encoder/config.json")
    tensors = Tensors.open(setup.folder / "text_encoder/model.safetensors", setup.unused_tensors)
    encoder = LazyModule("text encoder", partial(TextEncoder, config=config), tensors, placement)
    tensors.require_only(encoder.tensor_names)
    return encoder


def _open_decoder(setup: Setup, placement: Placement) -> tuple[LazyModule[WaveDecoder], int]:
    """Return the VAE's decoder and the number of samples in one of its frames."""
    path = setup.folder / "vae/vae_128d_48k.pth"
    checkpoint = Config(read_pickle(path), path)
    config = checkpoint.section("metadata").section("kwargs")
    tensors = Tensors.pickled(path, setup.unused_tensors, "state_dict")
    decoder = LazyModule("VAE decoder", partial(WaveDecoder, config=config), tensors, placement)
    tensors.require_only(decoder.tensor_names)
    return decoder, math.prod(config.sizes("decoder_rates"))


def _seconds(request: Request) -> float:
    """The take's length, rounded to the tenth of a second that the caption states."""
    if request.frames is not None:
        return round(request.frames / FRAMES_PER_SECOND, 1)
    return round(request.seconds or DEFAULT_SECONDS, 1)


def _cut_warning(field: str) -> Message:
    return Message(
        "{text} was cut to the {limit} tokens that the model reads.", text=Field(field), limit=MAX_TEXT_TOKENS
    )
