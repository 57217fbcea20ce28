"""MOSS-TTS, TTSD, VoiceGenerator and SoundEffect: every head reads one state, and codebook i runs i rows late."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from ...decode.loop import Generated
from ...decode.network import Frame, Network
from ...decode.state import DecodeState, Job
from ...engine.catalog import ModelInfo
from ...layers.embedding import RowEmbedding
from ...layers.transformer import Transformer
from ...layers.weights import Weights
from ..local_engine import Setup
from .engine import MossEngine
from .prompt import Rows
from .v1_base import V1Base


class Delay(V1Base):
    def __init__(self, info: ModelInfo, folder: Path) -> None:
        super().__init__(info, folder)
        self.delay_slot = self.config.integer("audio_assistant_delay_slot_token_id")
        self.extra_steps = self.codebooks

    def network(self, weights: Weights) -> Network:
        return DelayNetwork(weights, self)

    def lay_out(self, codes: Tensor) -> Tensor:
        rows = torch.full((len(codes) + self.codebooks - 1, self.codebooks), self.codebook_size)
        for codebook, column in enumerate(codes.T):
            rows[codebook : codebook + len(codes), codebook] = column
        return rows

    def open_answer(self, rows: Rows, prefix: Tensor | None) -> None:
        if prefix is not None:
            rows.ids(self.audio_start).audio(self.gen_slot, self.lay_out(prefix)[: len(prefix)])

    def codes(self, job: Job, generated: Generated) -> tuple[Tensor, int]:
        prefix = job.prefix_frames
        rows = torch.cat([job.prefix, generated.rows]) if prefix else generated.rows[1:]
        frames = max(0, len(rows) - self.codebooks + 1)
        codes = torch.stack([rows[late : late + frames, 1 + late] for late in range(self.codebooks)], 1)
        # The official code cuts one frame more than the prefix has.
        return codes, prefix + 1 if prefix and not job.exact_join else prefix


class DelayNetwork(Network):
    """A take is `audio_start`, any number of `gen` rows and one `delay` row for each codebook.

    `opened` counts all of these rows and `closing` the `delay` ones. The text head only chooses between `gen` and
    `delay`, so two of its rows suffice.
    """

    def __init__(self, weights: Weights, family: Delay) -> None:
        super().__init__()
        width, vocabulary, codes = family.backbone.width, family.vocabulary_size, family.codebook_size
        codebooks = range(family.codebooks)
        self.backbone = Transformer(weights / "language_model", family.backbone)
        self.embedding = RowEmbedding(
            weights,
            weights.table("language_model.embed_tokens.weight", vocabulary, width),
            [family.audio_start, family.gen_slot, family.delay_slot],
            [weights.tensor(f"emb_ext.{n}.weight", codes + 1, width) for n in codebooks],
        )
        text_head = weights.rows("lm_heads.0.weight", vocabulary, width, [family.gen_slot, family.delay_slot])
        audio_heads = [weights.tensor(f"lm_heads.{n + 1}.weight", codes + 1, width)[:codes] for n in codebooks]
        self.heads = weights.head(torch.cat([text_head, *audio_heads]))
        self.pad_code = codes

    def start(self, jobs: Sequence[Job]) -> dict[str, Tensor]:
        opened = [job.prefix_frames + 1 if job.prefix_frames else 0 for job in jobs]
        counter = torch.tensor(opened, device=self.embedding.audio.device)
        return {"opened": counter, "closing": torch.zeros_like(counter)}

    def next_frame(self, state: DecodeState) -> Frame:
        opened, closing, numbers = state.own["opened"], state.own["closing"], self.embedding.codebook_numbers
        logits, uniforms = self.heads(state.hidden), state.uniforms[state.slot()]
        wants_to_close = state.text_sampler.draw(logits[:, None, :2], uniforms[:, :1])[:, 0] == 1
        closes = (closing > 0) | (wants_to_close & (state.steps > 0))
        audio_logits = logits[:, 2:].unflatten(1, (state.codebooks, self.pad_code))
        codes = state.audio_sampler.draw(audio_logits, uniforms[:, 1:], pooled(state.repeated())[..., :-1])
        codes = codes.masked_fill((numbers < closing[:, None]) | (numbers >= opened[:, None]), self.pad_code)
        text_choice = (opened > 0).long() + closes
        opened.add_(1)
        closing.add_(closes)
        return self.frame(text_choice, codes, ends=closing >= state.codebooks)


def pooled(repeated: Tensor) -> Tensor:
    """As in the official code, every codebook but the first shares one history."""
    first, rest = repeated[:, :1], repeated[:, 1:]
    return torch.cat([first, rest.any(1, keepdim=True).expand_as(rest)], 1)


def open_engine(setup: Setup) -> MossEngine:
    return MossEngine(setup, Delay(setup.info, setup.folder))
