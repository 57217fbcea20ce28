"""SoundEffect v2.0. Its text encoder, diffusion transformer and decoder never need to be in memory together."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn

from ...checkpoints.config import Config
from ...checkpoints.pickles import read_pickle
from ...checkpoints.tensors import Tensors
from ...checkpoints.tokenizer import BytePairTokenizer
from ...core.errors import GenerationError, InputError
from ...core.types import FRAMES_PER_SECOND, Audio, OnProgress, Progress, Request, Take
from ...engine import validation
from ...engine.adapting import adapt_request
from ...layers.attention import SpanView
from ...layers.cache import KVCache
from ...layers.transformer import Transformer
from ...layers.weights import Weights
from ...runtime.device import computing
from ...runtime.graphs import GraphRunner
from ...runtime.lazy_module import LazyModule
from ..local_engine import LocalEngine, Setup
from ..qwen import qwen_spec
from . import denoise
from .caption import clean_caption
from .dit import TEXT_ROWS, DiT, DiTSpec
from .vae import WaveDecoder

DEFAULT_SECONDS = 5.0
DENOISING_BYTES = 512 << 20


class TextEncoder(nn.Module):
    def __init__(self, weights: Weights, config: Config) -> None:
        super().__init__()
        spec = qwen_spec(config)
        self.table = weights.table("model.embed_tokens.weight", config.size("vocab_size"), spec.width)
        self.transformer = Transformer(weights / "model", spec)
        self.placement = weights.placement

    def forward(self, ids: Sequence[int], on_layer: Callable[[], None]) -> Tensor:
        """[tokens, width] on the CPU."""
        if not ids:
            return torch.zeros(0, self.table.width)
        device = self.placement.device
        view = SpanView(KVCache(self.transformer.cache_shape, 1, len(ids), device), 0, len(ids))
        return self.transformer(self.table.rows(ids, device, self.placement.dtype)[None], view, on_layer)[0].cpu()


class SoundEffectEngine(LocalEngine):
    tokenizer: BytePairTokenizer
    longest_seconds: float
    main_module: LazyModule[DiT]

    def __init__(self, setup: Setup) -> None:
        folder, unused = setup.folder, setup.unused_tensors
        index, scheduler = (
            Config.read(folder / "model_index.json"),
            Config.read(folder / "scheduler/scheduler_config.json"),
        )
        self.spec = DiTSpec.read(Config.read(folder / "transformer/config.json"))
        tensors = Tensors.open(folder / "transformer/diffusion_pytorch_model.safetensors")
        setup = replace(setup, placements=[replace(placement, large_batch=True) for placement in setup.placements])
        super().__init__(setup, partial(DiT, spec=self.spec), tensors)
        self.sample_rate = index.size("sample_rate")
        self.longest_seconds = index.number("max_inference_seconds")
        self.schedule = denoise.Schedule(scheduler.number("shift"), scheduler.size("num_train_timesteps"))
        self.tokenizer = BytePairTokenizer(folder / "tokenizer/tokenizer.json")

        build = partial(TextEncoder, config=Config.read(folder / "text_encoder/config.json"))
        tensors = Tensors.open(folder / "text_encoder/model.safetensors", unused)
        self.text_encoder = LazyModule("text encoder", build, tensors, self.placement.at_least_int8())
        tensors.require_only(self.text_encoder.tensor_names)

        path = folder / "vae/vae_128d_48k.pth"
        vae = Config(read_pickle(path), path)
        sizes = vae.section("metadata").section("kwargs")
        tensors = Tensors.pickled(path, vae.section("state_dict").values, unused)
        self.decoder = LazyModule(
            "VAE decoder", partial(WaveDecoder, sizes=sizes), tensors, self.placement.in_float32()
        )
        tensors.require_only(self.decoder.tensor_names)
        self.frames_per_second = self.sample_rate / math.prod(sizes.sizes("decoder_rates"))
        if setup.codec_folder is not None:
            self.warnings += (f"codec_local_path was ignored: {self.info.label} has its own decoder.",)

    def takes(self, requests: Sequence[Request], on_progress: OnProgress) -> Iterator[tuple[int, Take]]:
        for number, (request, warnings) in enumerate([self._prepare(request) for request in requests]):
            with computing():
                take = self._take(request, warnings, on_progress)
            yield number, take

    def prompts(self, request: Request, warnings: list[str]) -> list[list[int]]:
        """The description's tokens, then the negative prompt's unless guidance is 1."""
        suffix = f" duration: {_seconds(request):.1f}s"
        ids, ending = self.tokenizer.encode(clean_caption(request.text + suffix)), self.tokenizer.encode(suffix)
        if len(ids) > TEXT_ROWS:
            ids = ids[: TEXT_ROWS - len(ending)] + ending
            warnings.append(
                f"{validation.TEXT_INPUTS[request.task]} was cut to the {TEXT_ROWS} tokens that the model reads."
            )
        negative = self.tokenizer.encode(clean_caption(request.negative_prompt))
        if request.guidance == 1 and negative:
            warnings.append("negative_prompt was ignored: it has no effect while guidance is 1.")
        elif len(negative) > TEXT_ROWS:
            warnings.append(f"negative_prompt was cut to the {TEXT_ROWS} tokens that the model reads.")
        return [ids] if request.guidance == 1 else [ids, negative[:TEXT_ROWS]]

    def _prepare(self, request: Request) -> tuple[Request, list[str]]:
        request, warnings = adapt_request(request, self.info)
        if _seconds(request) > self.longest_seconds:
            raise InputError(
                f"duration_seconds is {_seconds(request):g}, and one take of {self.info.label} has at most "
                f"{self.longest_seconds:g} s. Lower it, or use the auto mode, which joins takes."
            )
        return request, warnings

    def _take(self, request: Request, warnings: list[str], on_progress: OnProgress) -> Take:
        reading = partial(on_progress, Progress("reading", 0, 1))
        contexts = [self.load(self.text_encoder, on_progress)(ids, reading) for ids in self.prompts(request, warnings)]
        latents = self._denoise(request, contexts, GraphRunner(self.capture, warnings.append), on_progress)
        frames = round(_seconds(request) * self.frames_per_second)
        samples = self.load(self.decoder, on_progress).decode(latents, frames, on_progress)
        if not samples.isfinite().all():
            raise GenerationError.not_finite("The decoder gave samples")
        settings = f"steps {request.steps}, guidance {request.guidance:g}"
        return Take(Audio(samples, self.sample_rate), "natural", request.steps, settings, tuple(warnings))

    def _denoise(
        self, request: Request, contexts: list[Tensor], stepper: GraphRunner, on_progress: OnProgress
    ) -> Tensor:
        # Always the whole length: every frame attends to all, so fewer would give another sound.
        frames = round(self.longest_seconds * self.frames_per_second)
        noise = denoise.starting_noise(request.seed, frames, self.spec.latent_width)
        dit = self.load(self.main_module, on_progress, DENOISING_BYTES)
        state = denoise.DenoiseState.start(dit, noise, contexts, self.schedule, request.steps, request.guidance)
        return denoise.run(dit, state, stepper, on_progress)


def _seconds(request: Request) -> float:
    if request.frames is not None:
        return round(request.frames / FRAMES_PER_SECOND, 1)
    return round(request.seconds or DEFAULT_SECONDS, 1)


def open_engine(setup: Setup) -> SoundEffectEngine:
    return SoundEffectEngine(setup)
