"""Local-Transformer 1.0: for each frame, a small depth model picks the text id and then the codes in order."""

from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor, nn

from ...core.types import Request
from ...decode.depth import DepthPass
from ...decode.loop import Generated
from ...decode.network import Frame, Network
from ...decode.state import DecodeState, Job
from ...engine.catalog import ModelInfo
from ...layers.embedding import RowEmbedding
from ...layers.module_list import ModuleList
from ...layers.norm import RMSNorm
from ...layers.transformer import MLP, Transformer
from ...layers.weights import Weights
from ..local_engine import Setup
from .engine import MossEngine
from .family import Encode
from .prompt import Rows
from .v1_base import V1Base

HEAD_NORM_EPS = 1e-6


class Local(V1Base):
    def __init__(self, info: ModelInfo, folder: Path) -> None:
        super().__init__(info, folder)
        self.adapter_width = self.config.size("additional_mlp_ffn_hidden_size")
        self.depth = replace(
            self.backbone,
            layers=self.config.size("local_num_layers"),
            width=self.config.size("local_hidden_size"),
            mlp_width=self.config.size("local_ffn_hidden_size"),
            rotary_base=None,
        )

    def network(self, weights: Weights) -> Network:
        return LocalNetwork(weights, self)

    def lay_out(self, codes: Tensor) -> Tensor:
        return codes

    def open_answer(self, rows: Rows, prefix: Tensor | None) -> None:
        rows.ids(self.audio_start)
        if prefix is not None:
            rows.audio(self.gen_slot, prefix)

    def job(self, request: Request, encode: Encode) -> Job:
        job = super().job(request, encode)
        prompt, sampling = job.prompt[:, : 1 + (request.codebooks or self.codebooks)], job.audio_sampling
        if sampling.temperature == 0:
            sampling = replace(sampling, repetition_penalty=1.0)  # as the official code has it
        return replace(job, prompt=prompt, history=prompt[:, 1:], audio_sampling=sampling)

    def codes(self, job: Job, generated: Generated) -> tuple[Tensor, int]:
        # The closing `audio_end` row is a frame too.
        return torch.cat([job.prefix, generated.rows])[:, 1:], job.prefix_frames


class Head(nn.Module):
    def __init__(self, weights: Weights, family: Local, channel: int, rows: Tensor) -> None:
        super().__init__()
        width = family.backbone.width
        widths = (family.depth.width, family.adapter_width, width)
        self.adapter = MLP(weights / "local_to_speech_embedding_mlps" / channel, widths)
        self.norm = RMSNorm(weights / "layer_norm_before_lm_heads" / channel, width, HEAD_NORM_EPS)
        self.logits = weights.head(rows)

    def forward(self, x: Tensor) -> Tensor:
        return self.logits(self.norm(self.adapter(x)))


class LocalNetwork(Network):
    """The official text head may give any token; only `gen` and `audio_end` have a meaning, so ours has those two."""

    def __init__(self, weights: Weights, family: Local) -> None:
        super().__init__()
        width, vocabulary, codes = family.backbone.width, family.vocabulary_size, family.codebook_size
        channels, text_ids = range(1, 1 + family.codebooks), [family.gen_slot, family.audio_end]
        self.backbone = Transformer(weights / "model.language_model", family.backbone)
        weights = weights.at_least_int8()
        self.embedding = RowEmbedding(
            weights,
            weights.table("model.embedding_list.0.weight", vocabulary, width),
            text_ids,
            [weights.tensor(f"model.embedding_list.{n}.weight", codes + 1, width) for n in channels],
        )
        self.adapter = MLP(weights / "speech_embedding_to_local_mlp", (width, family.adapter_width, family.depth.width))
        self.depth = Transformer(weights / "local_transformer", family.depth)
        self.text_head = Head(weights, family, 0, weights.rows("lm_heads.0.weight", vocabulary, width, text_ids))
        self.audio_heads = ModuleList(
            Head(weights, family, n, weights.tensor(f"lm_heads.{n}.weight", codes + 1, width)[:codes]) for n in channels
        )

    def next_frame(self, state: DecodeState) -> Frame:
        depth = DepthPass(self.depth, state, 1 + state.codebooks)
        text_choice = depth.draw_text(self.text_head(depth.feed(self.adapter(state.hidden))))
        vector = self.embedding.step_vectors[text_choice]
        for codebook in range(state.codebooks):
            code = depth.draw_code(self.audio_heads[codebook](depth.feed(self.adapter(vector))))
            vector = self.embedding.audio[codebook][code]
        return self.frame(text_choice, depth.codes(), ends=text_choice == 1)


def open_engine(setup: Setup) -> MossEngine:
    return MossEngine(setup, Local(setup.info, setup.folder))
