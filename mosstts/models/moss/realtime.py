"""Realtime, for a single turn: the text streams in beside the audio, one text id with each frame."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ...checkpoints.config import Config
from ...checkpoints.tokenizer import BytePairTokenizer
from ...core.types import Request
from ...decode.depth import DepthModel, DepthPass
from ...decode.job import Generated, Job
from ...decode.network import Network, Token
from ...decode.state import DecodeState
from ...engine.model_info import ModelInfo
from ...kernels.joining import stack
from ...layers.embedding import TokenEmbedding
from ...layers.module_list import ModuleList
from ...layers.transformer import Transformer
from ...layers.weights import Weights
from ..local_engine import Setup
from ..qwen import qwen_spec
from .engine import MossEngine
from .family import Encode, Family
from .prompt import PromptBuilder
from .prompt_fields import PromptFields

# The model was trained on exactly these words.
SYSTEM_MESSAGE = (
    "system\nYou are a highly expressive text-to-speech (TTS) engine developed by Mosi Intelligence. \nYou possess "
    "natural language understanding, emotional modeling, and multi-style speech generation capabilities, allowing you "
    "to generate the corresponding speech based on the text given in the assistant."
)
REFERENCE_MESSAGE = "context\nThe assistant section should be synthesized using the following voice timbre:"
TEXT_IDS_IN_PROMPT = 12
PENALTY_WINDOW = 50

# The makers' config classes have these defaults, so a config.json may leave them out.
DEFAULTS = {
    "rvq": 16,
    "audio_pad_token": 1024,
    "reference_audio_pad": 151654,
    "text_pad": 151655,
    "local_config": {},
}
BACKBONE_DEFAULTS = {"vocab_size": 151936, "head_dim": 128, "max_position_embeddings": 32768, "rms_norm_eps": 1e-6}
DEPTH_DEFAULTS = {
    "num_hidden_layers": 4,
    "hidden_size": 2048,
    "intermediate_size": 6144,
    "num_attention_heads": 16,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "rms_norm_eps": 1e-6,
    "rope_theta": 1_000_000,
}


class Realtime(Family):
    sample_rate = 24000  # its config names none
    keeps_partial_frame = True

    def __init__(self, info: ModelInfo, folder: Path) -> None:
        config = with_defaults(Config.read(folder / "config.json"), DEFAULTS)
        language = with_defaults(config.section("language_config"), BACKBONE_DEFAULTS)
        self.info = info
        self.backbone = qwen_spec(language)
        self.depth = qwen_spec(with_defaults(config.section("local_config"), DEPTH_DEFAULTS))
        self.context = language.size("max_position_embeddings")
        self.vocabulary_size = language.size("vocab_size")
        self.codebooks = config.size("rvq")
        self.codebook_size = config.size("audio_pad_token")
        self.pad_code = self.codebook_size
        self.begin_code = self.pad_code + 1
        self.end_code = self.pad_code + 2
        config.expect("audio_vocab_size", self.end_code + 1)
        self.reference_slot = config.integer("reference_audio_pad")
        self.text_pad = config.integer("text_pad")
        tokenizer = BytePairTokenizer(folder / "tokenizer.json")
        self.tokenizer = tokenizer
        self.im_start = tokenizer.control_id("<|im_start|>")
        self.im_end = tokenizer.control_id("<|im_end|>")

    def network(self, weights: Weights) -> Network:
        return RealtimeNetwork(weights, self)

    def job(self, request: Request, encode: Encode) -> Job:
        fields = PromptFields.of(request, self.info)
        text_ids = self.tokenizer.encode(str(fields.text))

        prompt = PromptBuilder(self.tokenizer.encode, self.codebooks, self.pad_code)
        prompt.add_ids(self.im_start)
        prompt.add_text(SYSTEM_MESSAGE)
        self._end_message(prompt)
        for audio in filter(None, fields.references):
            prompt.add_ids(self.im_start)
            prompt.add_text(REFERENCE_MESSAGE)
            prompt.add_audio(self.reference_slot, encode(audio.samples))
            self._end_message(prompt)
        prompt.add_ids(self.im_start)
        prompt.add_text("assistant\n")
        prompt.add_ids(*text_ids[:TEXT_IDS_IN_PROMPT])
        tokens = prompt.finish()
        tokens[-1, 1] = self.begin_code

        job = self.default_job(request, tokens, fields.frames, None)
        return replace(job, history=job.history[:0], later_text=tuple(text_ids[TEXT_IDS_IN_PROMPT:]))

    def codes(self, job: Job, generated: Generated) -> tuple[Tensor, int]:
        return generated.before_end[:, 1:], 0

    def _end_message(self, prompt: PromptBuilder) -> None:
        prompt.add_ids(self.im_end)
        prompt.add_text("\n")


class RealtimeNetwork(Network):
    depth_tables: Tensor  # the depth model's own embeddings, for every codebook but the last
    bans: Tensor  # [codebooks, codes]: -inf for the codes that may not be drawn

    def __init__(self, weights: Weights, family: Realtime) -> None:
        super().__init__()
        width = family.backbone.width
        table_size = family.end_code + 1
        codebooks = range(family.codebooks)
        self.backbone = Transformer(weights / "language_model", family.backbone)
        text = weights.table("embed_tokens.0.weight", family.vocabulary_size, width)
        tables = [weights.tensor(f"embed_tokens.{n + 1}.weight", table_size, width) for n in codebooks]
        self.embedding = TokenEmbedding(weights, text, [family.text_pad], tables)
        self.embedding.audio[:, family.pad_code] = 0  # the official loader zeroes the padding row

        depth = weights.at_least_int8() / "local_transformer"
        self.depth = DepthModel(depth / "model", family.depth, family.codebooks)
        tables = [depth.tensor(f"model.embed_tokens.{n}.weight", table_size, width) for n in codebooks[:-1]]
        self.register_buffer("depth_tables", stack(tables))
        self.heads = ModuleList(
            depth.head(depth.tensor(f"local_lm_heads.{n}.weight", table_size, width)) for n in codebooks
        )

        # The codec cannot decode the three special codes, and only the first codebook's end code means anything.
        bans = torch.zeros(len(codebooks), table_size, dtype=weights.placement.dtype, device="cpu")
        bans[:, family.pad_code :] = -torch.inf
        bans[0, family.end_code] = 0
        self.register_buffer("bans", bans.to(weights.placement.device))
        self.text_pad = family.text_pad
        self.end_code = family.end_code

    def idle_extras(self, batch: int) -> dict[str, Tensor]:
        return {
            "text_id": self.embedding.step_ids.new_zeros(batch),
            "text_vector": self.embedding.step_vectors.new_zeros(batch, self.embedding.text.width),
        }

    def step_extras(self, job: Job, first_step: int, count: int) -> dict[str, Tensor]:
        """The text goes on one id a step, and is padded once it has run out."""
        ids = list(job.later_text[first_step : first_step + count])
        ids += [self.text_pad] * (count - len(ids))
        return {"text_id": torch.tensor(ids, device=self.bans.device), "text_vector": self.embedding.of_text(ids)}

    def next_token(self, state: DecodeState) -> Token:
        depth = DepthPass(self.depth, state, PENALTY_WINDOW)
        vector = state.hidden
        for codebook, head in enumerate(self.heads):
            code = depth.draw_code(head(depth.feed(vector)) + self.bans[codebook])
            if codebook < len(self.depth_tables):
                vector = self.depth_tables[codebook].index_select(0, code)
        codes = depth.codes()
        return Token(state.extras["text_id"], state.extras["text_vector"], codes, ends=codes[:, 0] == self.end_code)


def with_defaults(config: Config, defaults: dict[str, Any]) -> Config:
    missing = {key: value for key, value in defaults.items() if key not in config}
    return replace(config, values=config.values | missing)


def open_engine(setup: Setup) -> MossEngine:
    return MossEngine(setup, Realtime(setup.info, setup.folder))
