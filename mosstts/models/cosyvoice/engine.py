"""The engine of CosyVoice3."""

from collections.abc import Sequence
from functools import partial

from torch import Tensor

from ...checkpoints.digests import digest_of_files
from ...checkpoints.tensors import Tensors
from ...core.errors import CheckpointError
from ...core.types import Audio, OnProgress, Request, Voice
from ...decode.job import Job
from ...engine.references import no_voice_error
from ...engine.validation import require_context
from ..local_engine import Setup
from ..s3.engine import S3Engine, ticker, voice_of
from ..s3.layers import Tick
from ..s3.timbre import Timbre
from ..s3.voice_cache import VoiceCache
from .config import CosyConfig
from .qwen import CosyQwen
from .reference import CosyEncoder, trimmed
from .synthesizer import CosySynthesizer
from .text import CosyText, TextPrompt

GRAPHS = ("campplus.onnx", "speech_tokenizer_v3.onnx")


class CosyVoiceEngine(S3Engine):
    language_model: CosyQwen
    settings_files = (
        "cosyvoice3.yaml",
        "CosyVoice-BlankEN/config.json",
        "CosyVoice-BlankEN/vocab.json",
        "CosyVoice-BlankEN/merges.txt",
    )

    def __init__(self, setup: Setup) -> None:
        folder = setup.folder
        config = CosyConfig.read(folder)
        self.text = CosyText(folder)
        for name in GRAPHS:
            if not (folder / name).is_file():
                raise CheckpointError.missing(folder / name)
        llm = Tensors.open(folder / "llm.pt", setup.unused_tensors)
        # The makers' training saves the vocoder inside its GAN, beside a discriminator.
        vocoder = Tensors.open(folder / "hift.pt", ("discriminator.",)).without_prefix("generator.")
        sound = Tensors.joined({"flow.": Tensors.open(folder / "flow.pt"), "hift.": vocoder})
        super().__init__(setup, CosyQwen(folder, config), llm, partial(CosySynthesizer, config=config), sound)
        sound.require_only(self.synthesizer.tensor_names)
        self.encoder = CosyEncoder(folder)
        self._timbres: VoiceCache[Timbre] = VoiceCache()

    def build_jobs(self, requests: Sequence[Request], on_progress: OnProgress) -> list[Job]:
        prompts = [self._prompt(request) for request in requests]
        try:
            return [self._job(request, prompt, on_progress) for request, prompt in zip(requests, prompts, strict=True)]
        finally:
            self.release_encoders()

    def timbre(self, voice: Voice | None, converts: bool, on_progress: OnProgress) -> Timbre:
        if voice is None:
            raise no_voice_error(self.info)
        whole = self._timbres.get(
            voice.audio, lambda: self.encoder.timbre(voice.audio, ticker(on_progress, "encoding"))
        )
        return whole if converts else trimmed(whole)

    def tokenize(self, recording: Audio, tick: Tick, on_progress: OnProgress) -> Tensor:
        return self.encoder.tokens(recording, tick)

    def release_encoders(self) -> None:
        self.encoder.release()

    def other_digests(self, on_progress: OnProgress) -> list[str]:
        return [digest_of_files([self.folder / name for name in GRAPHS], on_progress)]

    def _prompt(self, request: Request) -> TextPrompt:
        voice = voice_of(request)
        prompt = self.text.prompt(request.text, voice.transcript if voice else None, request.instruction)
        require_context(request, len(prompt.ids), self.language_model.context, self.info, 0)
        return prompt

    def _job(self, request: Request, prompt: TextPrompt, on_progress: OnProgress) -> Job:
        tokens = self.timbre(voice_of(request), False, on_progress).tokens
        job = self.language_model.job(
            prompt.ids,
            prompt.counted,
            tokens if prompt.continues_reference else tokens[:0],
            request.sampling or self.info.sampling,
            request.seed,
            request.max_new_tokens,
            self.expected_steps(request),
        )
        self.require_room_for_take(job)
        return job


def open_engine(setup: Setup) -> CosyVoiceEngine:
    return CosyVoiceEngine(setup)
