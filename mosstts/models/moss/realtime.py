"""Realtime, for a single turn: the text streams in beside the frames, one token to each."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from ...checkpoints.config import Config
from ...checkpoints.tokenizer import BytePairTokenizer
from ...core.types import Request
from ...decode.depth import DepthPass
from ...decode.loop import Generated
from ...decode.network import Frame, Network
from ...decode.state import DecodeState, Job
from ...engine.catalog import ModelInfo
from ...layers.embedding import RowEmbedding
from ...layers.module_list import ModuleList
from ...layers.transformer import Transformer
from ...layers.weights import Weights
from ..local_engine import Setup
from ..qwen import qwen_spec
from .engine import MossEngine
from .family import Encode, Family
from .prompt import Rows
from .prompt_fields import Turn

# The model was trained on exactly these words.
SYSTEM_TURN = (
    "system\nYou are a highly expressive text-to-speech (TTS) engine developed by Mosi Intelligence. \nYou possess "
    "natural language understanding, emotional modeling, and multi-style speech generation capabilities, allowing you "
    "to generate the corresponding speech based on the text given in the assistant."
)
REFERENCE_TURN = "context\nThe assistant section should be synthesized using the following voice timbre:"
TOKENS_IN_PROMPT = 12
PENALTY_WINDOW = 50


class Realtime(Family):
    sample_rate = 24000  # its config names none
    keeps_partial_frame = True

    def __init__(self, info: ModelInfo, folder: Path) -> None:
        config = Config.read(folder / "config.json")
        language = config.section("language_config")
        self.info = info
        self.backbone = qwen_spec(language)
        self.depth = qwen_spec(config.section("local_config"))
        self.context = language.size("max_position_embeddings")
        self.vocabulary_size = language.size("vocab_size")
        self.codebooks = config.size("rvq")
        self.codebook_size = self.pad_code = config.size("audio_pad_token")
        self.begin_code, self.end_code = self.pad_code + 1, self.pad_code + 2
        config.expect("audio_vocab_size", self.end_code + 1)
        self.reference_slot = config.integer("reference_audio_pad")
        self.text_pad = config.integer("text_pad")
        self.tokenizer = tokenizer = BytePairTokenizer(folder / "tokenizer.json")
        self.im_start, self.im_end = tokenizer.control_id("<|im_start|>"), tokenizer.control_id("<|im_end|>")

    def network(self, weights: Weights) -> Network:
        return RealtimeNetwork(weights, self)

    def job(self, request: Request, encode: Encode) -> Job:
        turn = Turn.of(request, self.info)
        rows = Rows(self.tokenizer.encode, self.codebooks, self.pad_code)
        rows.ids(self.im_start).text(SYSTEM_TURN).ids(self.im_end).text("\n")
        for audio in filter(None, turn.references):
            rows.ids(self.im_start).text(REFERENCE_TURN).audio(self.reference_slot, encode(audio.samples))
            rows.ids(self.im_end).text("\n")
        text = self.tokenizer.encode(str(turn.text))
        prompt = rows.ids(self.im_start).text("assistant\n").ids(*text[:TOKENS_IN_PROMPT]).finish()
        prompt[-1, 1] = self.begin_code
        job = self.job_for(request, turn, prompt, 0)
        return replace(job, history=job.history[:0], later_text=tuple(text[TOKENS_IN_PROMPT:]))

    def codes(self, job: Job, generated: Generated) -> tuple[Tensor, int]:
        return generated.before_end[:, 1:], 0


class RealtimeNetwork(Network):
    depth_tables: Tensor
    bans: Tensor

    def __init__(self, weights: Weights, family: Realtime) -> None:
        super().__init__()
        width, codes, codebooks = family.backbone.width, family.end_code + 1, range(family.codebooks)
        self.backbone = Transformer(weights / "language_model", family.backbone)
        text = weights.table("embed_tokens.0.weight", family.vocabulary_size, width)
        tables = [weights.tensor(f"embed_tokens.{n + 1}.weight", codes, width) for n in codebooks]
        self.embedding = RowEmbedding(weights, text, [family.text_pad], tables)
        self.embedding.audio[:, family.pad_code] = 0  # as the official loader leaves it
        depth = weights.at_least_int8() / "local_transformer"
        self.depth = Transformer(depth / "model", family.depth)
        tables = [depth.tensor(f"model.embed_tokens.{n}.weight", codes, width) for n in codebooks[:-1]]
        self.register_buffer("depth_tables", torch.stack(tables))
        self.heads = ModuleList(depth.head(depth.tensor(f"local_lm_heads.{n}.weight", codes, width)) for n in codebooks)
        # The codec cannot decode the three special codes, and only the first codebook's end code means anything.
        bans = torch.zeros(len(codebooks), codes, dtype=torch.bool, device="cpu")
        bans[:, family.pad_code :] = True
        bans[0, family.end_code] = False
        self.register_buffer("bans", bans.to(weights.placement.device))
        self.text_pad = family.text_pad
        self.end_code = family.end_code

    def start(self, jobs: Sequence[Job]) -> dict[str, Tensor]:
        length = max(min(len(job.later_text), job.max_steps) for job in jobs) + 1
        queues = [[*job.later_text, *[self.text_pad] * length][:length] for job in jobs]
        return {
            "text_ids": torch.tensor(queues, device=self.bans.device),
            "text_vectors": torch.stack([self.embedding.of_text(queue) for queue in queues]),
        }

    def next_frame(self, state: DecodeState) -> Frame:
        depth, vector = DepthPass(self.depth, state, state.codebooks, PENALTY_WINDOW), state.hidden
        for codebook, head in enumerate(self.heads):
            code = depth.draw_code(head(depth.feed(vector)).masked_fill(self.bans[codebook], -torch.inf))
            if codebook < len(self.depth_tables):
                vector = self.depth_tables[codebook][code]
        codes, text_ids, (rows, steps) = depth.codes(), state.own["text_ids"], state.slot()
        unread = (rows, steps.clamp(max=text_ids.shape[1] - 1))
        return Frame(text_ids[unread], state.own["text_vectors"][unread], codes, ends=codes[:, 0] == self.end_code)


def open_engine(setup: Setup) -> MossEngine:
    return MossEngine(setup, Realtime(setup.info, setup.folder))
