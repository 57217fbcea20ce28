"""The engine of Chatterbox Turbo and Chatterbox Multilingual."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from ...checkpoints.tensors import Tensors
from ...core.errors import InputError
from ...core.messages import Message
from ...core.types import Audio, OnProgress, Request, Voice
from ...decode.job import Job
from ...engine.validation import require_context
from ...runtime.lazy_module import LazyModule
from ...text import kanji
from ..local_engine import Setup
from ..s3.engine import S3Engine, model_file, ticker, voice_of
from ..s3.layers import Tick
from ..s3.timbre import SAMPLES_PER_TOKEN, Timbre
from ..s3.voice_cache import VoiceCache
from .s3gen import S3Gen
from .speaker import S3Encoder, Speaker, VoiceEncoder, built_in_speaker, read_speaker, read_timbre, read_tokens
from .t3_multilingual import MultilingualT3
from .t3_turbo import TurboT3
from .text import MultilingualText, TurboText
from .watermark import Watermark

BUILT_IN_VOICE = "conds.pt"


class Edition(NamedTuple):
    t3: type[TurboT3 | MultilingualT3]
    text: type[TurboText | MultilingualText]
    t3_file: str
    s3gen_file: str
    text_files: tuple[str, ...]


TURBO = Edition(
    TurboT3,
    TurboText,
    "t3_turbo_v1.safetensors",
    "s3gen_meanflow.safetensors",
    ("vocab.json", "merges.txt", "added_tokens.json"),
)
MULTILINGUAL = Edition(
    MultilingualT3,
    MultilingualText,
    "t3_mtl23ls_v3.safetensors",
    "s3gen.safetensors",
    ("grapheme_mtl_merged_expanded_v1.json", "Cangjie5_TC.json"),
)
EDITIONS = {"chatterbox_turbo": TURBO, "chatterbox": MULTILINGUAL}


class ChatterboxEngine(S3Engine):
    language_model: TurboT3 | MultilingualT3

    def __init__(self, setup: Setup) -> None:
        self._edition = edition = EDITIONS[setup.info.family]
        self.settings_files = (BUILT_IN_VOICE, *edition.text_files)
        self.text = edition.text(setup.folder)
        t3, s3gen, self._voice_tensors = (
            Tensors.open(model_file(setup, name), setup.unused_tensors)
            for name in (edition.t3_file, edition.s3gen_file, "ve.safetensors")
        )
        super().__init__(setup, edition.t3(t3), t3, S3Gen, s3gen)

        exact = self.placement.in_float32()
        self.voice_encoder = LazyModule("the voice encoder", VoiceEncoder, self._voice_tensors, exact)
        self.s3_encoder = LazyModule("the speech tokenizer", S3Encoder, s3gen, exact)
        self._voice_tensors.require_only(self.voice_encoder.tensor_names)
        s3gen.require_only(self.synthesizer.tensor_names | self.s3_encoder.tensor_names)
        self._is_marked = setup.watermark
        self._speakers: VoiceCache[Speaker] = VoiceCache()
        self._timbres: VoiceCache[Timbre] = VoiceCache()

    def build_jobs(self, requests: Sequence[Request], on_progress: OnProgress) -> list[Job]:
        texts = [self.text.ids(request.text, request.language) for request in requests]
        for request, ids in zip(requests, texts, strict=True):
            require_context(request, len(ids), self.language_model.context, self.info, 0)
        try:
            return [self._job(request, ids, on_progress) for request, ids in zip(requests, texts, strict=True)]
        finally:
            self.release_encoders()

    def speaker(self, voice: Voice | None, on_progress: OnProgress) -> Speaker:
        if voice is None:
            return self._built_in_speaker

        def read() -> Speaker:
            # The larger one loads first, and the other is too small to evict it.
            s3_encoder = self.load(self.s3_encoder, on_progress)
            voice_encoder = self.voice_encoder.load(on_progress)
            tick = ticker(on_progress, "encoding")
            return read_speaker(voice.audio, voice_encoder, s3_encoder, self._edition is TURBO, tick)

        return self._speakers.get(voice.audio, read)

    def timbre(self, voice: Voice | None, converts: bool, on_progress: OnProgress) -> Timbre:
        if voice is None or not converts:
            return self.speaker(voice, on_progress).timbre
        tick = ticker(on_progress, "encoding")
        return self._timbres.get(
            voice.audio, lambda: read_timbre(voice.audio, self.load(self.s3_encoder, on_progress), tick)
        )

    def tokenize(self, recording: Audio, tick: Tick, on_progress: OnProgress) -> Tensor:
        return read_tokens(recording, self.load(self.s3_encoder, on_progress), tick)

    def release_encoders(self) -> None:
        for module in (self.voice_encoder, self.s3_encoder):
            if module.resident:
                module.evict(keep_in_ram=False)

    def other_digests(self, on_progress: OnProgress) -> list[str]:
        reads_kanji = self._edition is MULTILINGUAL and kanji.can_read_kanji()
        return [self._voice_tensors.digest(on_progress), f"watermark {self._is_marked}", f"kanji {reads_kanji}"]

    def finish(self, samples: Tensor, converts: bool, tick: Tick) -> Tensor:
        if self._edition is MULTILINGUAL and not converts:
            # The makers cut the last token, which is noise. A reference of an odd length leaves it half as long.
            tokens = -(-len(samples) // SAMPLES_PER_TOKEN)
            samples = samples[: max(1, tokens - 1) * SAMPLES_PER_TOKEN]
        return self._watermark.mark(samples, tick) if self._is_marked else samples

    @functools.cached_property
    def _watermark(self) -> Watermark:
        return Watermark()

    @functools.cached_property
    def _built_in_speaker(self) -> Speaker:
        if not (self.folder / BUILT_IN_VOICE).is_file():
            template = "{folder} has no {name}, which is the built-in voice. Give {reference_audio}, or add the file."
            raise InputError(Message(template, folder=self.folder, name=BUILT_IN_VOICE))
        embedding_width = self.tensors.shape("cond_enc.spkr_enc.weight")[1]
        xvector_width = self.synthesizer_tensors.shape("flow.spk_embed_affine_layer.weight")[1]
        return built_in_speaker(self.folder / BUILT_IN_VOICE, embedding_width, xvector_width)

    def _job(self, request: Request, text_ids: list[int], on_progress: OnProgress) -> Job:
        speaker = self.speaker(voice_of(request), on_progress)
        job = self.language_model.job(
            text_ids,
            speaker.embedding,
            speaker.tokens,
            request.sampling or self.info.sampling,
            request.seed,
            request.max_new_tokens,
            self.expected_steps(request),
            request.exaggeration,
            request.guidance,
        )
        self.require_room_for_take(job)
        return job


def open_engine(setup: Setup) -> ChatterboxEngine:
    return ChatterboxEngine(setup)
