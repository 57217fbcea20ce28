"""The config and the prompt that the Delay models and Local 1.0 share."""

from abc import abstractmethod
from dataclasses import replace
from pathlib import Path

from torch import Tensor

from ...audio.signal import nudge_level
from ...checkpoints.config import Config
from ...checkpoints.tokenizer import BytePairTokenizer
from ...core.types import Request
from ...decode.state import Job
from ...engine.catalog import ModelInfo
from ..qwen import qwen_spec
from .family import Encode, Family
from .prompt import Rows
from .prompt_fields import Turn

# The official configs leave these to the code's defaults.
IM_START, IM_END = 151644, 151645


class V1Base(Family):
    def __init__(self, info: ModelInfo, folder: Path) -> None:
        self.info = info
        self.config = config = Config.read(folder / "config.json")
        language = config.section("language_config")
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
    def lay_out(self, codes: Tensor) -> Tensor:
        """[frames, codebooks] to the rows of an audio block."""

    @abstractmethod
    def open_answer(self, rows: Rows, prefix: Tensor | None) -> None:
        """End the prompt."""

    def job(self, request: Request, encode: Encode) -> Job:
        turn = Turn.of(request, self.info)
        if self.info.dialogue_template:
            turn = replace(turn, frames=None)
        text = turn.text and (str if request.verbatim else self.info.normalize or str)(turn.text.strip())
        rows = Rows(self.tokenizer.encode, self.codebooks, self.codebook_size)
        rows.ids(self.im_start).text("user\n<user_inst>\n- Reference(s):")
        self._list_references(rows, turn, encode)
        rows.text(f"{turn.fields(scene=self.info.dialogue_template)}{text}\n</user_inst>")
        rows.ids(self.im_end).text("\n").ids(self.im_start).text("assistant\n")
        prefix = None if turn.prefix is None else encode(nudge_level(turn.prefix.samples))
        self.open_answer(rows, prefix)
        return self.job_for(request, turn, rows.finish(), 0 if prefix is None else len(prefix))

    def _list_references(self, rows: Rows, turn: Turn, encode: Encode) -> None:
        if not turn.references:
            rows.text("\nNone")
        for speaker, audio in enumerate(turn.references, 1):
            if audio is not None:
                body = self.lay_out(encode(nudge_level(audio.samples)))
                rows.text(f"\n[S{speaker}]:\n").ids(self.audio_start).audio(self.user_slot, body).ids(self.audio_end)
            elif self.info.dialogue_template:
                rows.text(f"\n[S{speaker}]: None")
