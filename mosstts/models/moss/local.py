"""Local-Transformer 1.0: in each step, a small depth model picks the text id and then the codes in order."""

from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor, nn

from ...core.types import Request
from ...decode.depth import DepthModel, DepthPass
from ...decode.job import Generated, Job
from ...decode.network import Network, Token
from ...decode.state import DecodeState
from ...engine.model_info import ModelInfo
from ...layers.embedding import TokenEmbedding
from ...layers.module_list import ModuleList
from ...layers.norm import RMSNorm
from ...layers.transformer import MLP, Transformer
from ...layers.weights import Weights
from ..local_engine import Setup
from .engine import MossEngine
from .family import Encode
from .prompt import PromptBuilder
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

    def arrange_codes(self, codes: Tensor) -> Tensor:
        return codes

    def open_answer(self, prompt: PromptBuilder, prefix: Tensor | None) -> None:
        prompt.add_ids(self.audio_start)
        if prefix is not None:
            prompt.add_audio(self.gen_slot, prefix)

    def job(self, request: Request, encode: Encode) -> Job:
        job = super().job(request, encode)
        codebooks = request.codebooks or self.codebooks
        prompt = job.prompt[:, : 1 + codebooks]
        sampling = job.audio_sampling
        if sampling.temperature == 0:
            sampling = replace(sampling, repetition_penalty=1.0)  # the official greedy decoding has no penalty
        return replace(job, prompt=prompt, history=prompt[:, 1:], audio_sampling=sampling)

    def codes(self, job: Job, generated: Generated) -> tuple[Tensor, int]:
        # The closing `audio_end` token holds a frame too.
        return torch.cat([job.prefix, generated.tokens])[:, 1:], job.prefix_frames


class Head(nn.Module):
    """Turns the depth model's output into one channel's logits."""

    def __init__(self, weights: Weights, family: Local, channel: int, matrix: Tensor) -> None:
        super().__init__()
        width = family.backbone.width
        widths = (family.depth.width, family.adapter_width, width)
        self.adapter = MLP(weights / "local_to_speech_embedding_mlps" / channel, widths)
        self.norm = RMSNorm(weights / "layer_norm_before_lm_heads" / channel, width, HEAD_NORM_EPS)
        self.logits = weights.head(matrix)

    def forward(self, x: Tensor) -> Tensor:
        return self.logits(self.norm(self.adapter(x)))


class LocalNetwork(Network):
    """The official text head may give any id. Only `gen` and `audio_end` have a meaning, so ours has those two."""

    def __init__(self, weights: Weights, family: Local) -> None:
        super().__init__()
        width = family.backbone.width
        vocabulary = family.vocabulary_size
        codebook_size = family.codebook_size
        audio_channels = range(1, 1 + family.codebooks)
        text_ids = [family.gen_slot, family.audio_end]
        self.backbone = Transformer(weights / "model.language_model", family.backbone)

        weights = weights.at_least_int8()
        self.embedding = TokenEmbedding(
            weights,
            weights.table("model.embedding_list.0.weight", vocabulary, width),
            text_ids,
            [weights.tensor(f"model.embedding_list.{n}.weight", codebook_size + 1, width) for n in audio_channels],
        )
        self.adapter = MLP(weights / "speech_embedding_to_local_mlp", (width, family.adapter_width, family.depth.width))
        self.depth = DepthModel(weights / "local_transformer", family.depth, 1 + family.codebooks)
        self.text_head = Head(weights, family, 0, weights.rows("lm_heads.0.weight", vocabulary, width, text_ids))
        self.audio_heads = ModuleList(
            Head(weights, family, n, weights.tensor(f"lm_heads.{n}.weight", codebook_size + 1, width)[:codebook_size])
            for n in audio_channels
        )

    def next_token(self, state: DecodeState) -> Token:
        depth = DepthPass(self.depth, state)
        output = depth.feed(self.adapter(state.hidden))
        text_choice = depth.draw_text(self.text_head(output))
        vector = self.embedding.step_vectors.index_select(0, text_choice)
        for codebook in range(state.codebooks):
            output = depth.feed(self.adapter(vector))
            code = depth.draw_code(self.audio_heads[codebook](output))
            vector = self.embedding.of_code(codebook, code)
        return self.chosen_token(text_choice, depth.codes(), ends=text_choice == 1)


def open_engine(setup: Setup) -> MossEngine:
    return MossEngine(setup, Local(setup.info, setup.folder))
