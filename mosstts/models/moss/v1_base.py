"""The config and the prompt that the Delay models and Local 1.0 share."""

from abc import abstractmethod
from dataclasses import replace
from pathlib import Path

from torch import Tensor

from ...audio.signal import nudge_level
from ...checkpoints.config import Config
from ...checkpoints.tokenizer import BytePairTokenizer
from ...core.types import Request
from ...decode.job import Job
from ...engine.model_info import ModelInfo
from ..qwen import qwen_spec
from .family import Encode, Family
from .prompt import PromptBuilder
from .prompt_fields import PromptFields

# The official configs leave these ids to the code's defaults.
IM_START = 151644
IM_END = 151645


class V1Base(Family):
    def __init__(self, info: ModelInfo, folder: Path) -> None:
        config = Config.read(folder / "config.json")
        language = config.section("language_config")
        self.info = info
        self.config = config
        self.backbone = qwen_spec(language)
        self.context = language.size("max_position_embeddings")
        self.vocabulary_size = language.size("vocab_size")
        self.codebooks = config.size("n_vq")
        self.codebook_size = config.size("audio_vocab_size")
        config.expect("audio_pad_code", self.codebook_size)
        self.sample_rate = config.size("sampling_rate")
        self.im_start = config.integer("im_start_token_id", IM_START)
        self.im_end = config.integer("im_end_token_id", IM_END)
        self.audio_start = config.integer("audio_start_token_id")
        self.audio_end = config.integer("audio_end_token_id")
        self.user_slot = config.integer("audio_user_slot_token_id")
        self.gen_slot = config.integer("audio_assistant_gen_slot_token_id")
        self.tokenizer = BytePairTokenizer(folder / "tokenizer.json")

    @abstractmethod
    def arrange_codes(self, codes: Tensor) -> Tensor:
        """[frames, codebooks] to the codes of a prompt's tokens."""

    @abstractmethod
    def open_answer(self, prompt: PromptBuilder, prefix: Tensor | None) -> None:
        """End the prompt, with the codes of a recording that the take continues."""

    def job(self, request: Request, encode: Encode) -> Job:
        fields = PromptFields.of(request, self.info)
        if self.info.dialogue_template:
            fields = replace(fields, frames=None)

        prompt = PromptBuilder(self.tokenizer.encode, self.codebooks, self.codebook_size)
        prompt.add_ids(self.im_start)
        prompt.add_text("user\n<user_inst>\n- Reference(s):")
        self._add_references(prompt, fields, encode)
        prompt.add_text(fields.settings_text(with_scene=self.info.dialogue_template))
        prompt.add_text(f"{self._cleaned(fields.text, request.verbatim)}\n</user_inst>")
        prompt.add_ids(self.im_end)
        prompt.add_text("\n")
        prompt.add_ids(self.im_start)
        prompt.add_text("assistant\n")
        prefix = None if fields.prefix is None else encode(nudge_level(fields.prefix.samples))
        self.open_answer(prompt, prefix)
        return self.default_job(request, prompt.finish(), fields.frames, prefix)

    def _cleaned(self, text: str | None, verbatim: bool) -> str | None:
        if text is None:
            return None
        if verbatim or self.info.normalize is None:
            return text.strip()
        return self.info.normalize(text.strip())

    def _add_references(self, prompt: PromptBuilder, fields: PromptFields, encode: Encode) -> None:
        if not fields.references:
            prompt.add_text("\nNone")
        for speaker, audio in enumerate(fields.references, 1):
            if audio is not None:
                prompt.add_text(f"\n[S{speaker}]:\n")
                prompt.add_ids(self.audio_start)
                prompt.add_audio(self.user_slot, self.arrange_codes(encode(nudge_level(audio.samples))))
                prompt.add_ids(self.audio_end)
            elif self.info.dialogue_template:
                prompt.add_text(f"\n[S{speaker}]: None")
