"""Chatterbox Multilingual's language model: Llama, guided away from a second row that has no text."""

from dataclasses import replace

import torch
from torch import Tensor

from ...core.errors import CheckpointError
from ...core.types import Sampling
from ...decode.job import Job
from ...decode.network import Network, Token
from ...decode.state import DecodeState
from ...kernels.wide_sampling import Rules
from ...layers.rotary import llama3_scaling
from ...layers.transformer import Transformer, TransformerSpec
from ...layers.weights import TensorSource, Weights, count_layers
from .. import qwen
from ..s3.language_model import (
    LanguageModel,
    blank_positions,
    plain_job,
    require_speech_tokens,
    require_text_room,
    speech_positions,
    text_positions,
)
from .perceiver import QUERIES, Perceiver
from .t3 import EPS, START, T3Network, count_heads, matrix_shape

STYLE = replace(qwen.STYLE, qk_norms=None)
ROTARY_BASE = 500_000.0
RULES = Rules(min_p=0.05)
MAX_STEPS = 1000
VOICE_POSITIONS = 1 + QUERIES + 1  # the speaker, the perceiver's vectors and the exaggeration
STARTS = (START, START)  # the official code feeds it twice


class MultilingualT3(LanguageModel):
    def __init__(self, tensors: TensorSource) -> None:
        query_width, width = matrix_shape(tensors, "tfmr.layers.0.self_attn.q_proj.weight")
        heads = count_heads(query_width)
        self.backbone = TransformerSpec(
            style=STYLE,
            layers=count_layers(tensors, "tfmr.layers.{}.input_layernorm.weight"),
            width=width,
            mlp_width=matrix_shape(tensors, "tfmr.layers.0.mlp.up_proj.weight")[0],
            heads=heads,
            kv_heads=heads,
            head_size=query_width // heads,
            eps=EPS,
            rotary_base=ROTARY_BASE,
            rotary_scaling=llama3_scaling,
            keeps_rounding=False,
        )
        # The rows of the two tables of learned positions.
        self.text_rows = matrix_shape(tensors, "text_pos_emb.emb.weight")[0]
        self.speech_rows = matrix_shape(tensors, "speech_pos_emb.emb.weight")[0]
        self.max_steps = max(1, min(MAX_STEPS, self.speech_rows - 1))
        self.context = VOICE_POSITIONS + self.text_rows + len(STARTS) + self.max_steps

    def network(self, weights: Weights) -> Network:
        return MultilingualNetwork(weights, self)

    def job(
        self,
        text_ids: list[int],
        speaker_embedding: Tensor,
        speaker_tokens: Tensor,
        sampling: Sampling,
        seed: int,
        max_steps: int,
        expected_steps: int,
        exaggeration: float,
        guidance: float,
    ) -> Job:
        """`text_ids` have their start and end. A `guidance` of 0 means none."""
        require_text_room(len(text_ids), self.text_rows)
        require_speech_tokens(speaker_tokens, START)
        if len(speaker_tokens) > self.speech_rows:
            raise CheckpointError(
                f"The voice has {len(speaker_tokens)} speech tokens, and the language model takes "
                f"{self.speech_rows}. Use the files of one model together."
            )
        prompt = torch.cat([blank_positions(VOICE_POSITIONS), text_positions(text_ids), speech_positions(STARTS)])
        conditioning = {
            "speaker": speaker_embedding.float().flatten(),
            "speaker_tokens": speaker_tokens.long(),
            "exaggeration": torch.tensor([exaggeration], dtype=torch.float32, device="cpu"),
        }
        job = plain_job(prompt, sampling, seed, min(max_steps, self.max_steps), expected_steps)
        return replace(job, reusable_tokens=VOICE_POSITIONS, conditioning=conditioning, guidance=guidance)


class MultilingualNetwork(T3Network):
    rules = RULES
    speech_positions: Tensor  # [rows, width]
    exaggeration: Tensor  # [width, 1]

    def __init__(self, weights: Weights, model: MultilingualT3) -> None:
        width = model.backbone.width
        super().__init__(weights, width)
        self.text_positions = weights.table("text_pos_emb.emb.weight", model.text_rows, width)
        self.register_buffer("speech_positions", weights.tensor("speech_pos_emb.emb.weight", model.speech_rows, width))
        self.register_buffer("exaggeration", weights.tensor("cond_enc.emotion_adv_fc.weight", width, 1))
        self.perceiver = Perceiver(weights / "cond_enc.perceiver", width)
        self.backbone = Transformer(weights / "tfmr", model.backbone)

    def prompt_vectors(self, job: Job, part: slice, unguided: bool) -> Tensor:
        """The unguided row has no text, but keeps the text's positions."""
        vectors = super().prompt_vectors(job, slice(None), unguided)
        if part.start < VOICE_POSITIONS:
            vectors[:VOICE_POSITIONS] = self._voice_vectors(job)
        text = vectors[VOICE_POSITIONS : -len(STARTS)]
        text += self.text_positions.rows(range(len(text)), text.device, text.dtype)
        vectors[-len(STARTS) :] += self.speech_positions[0]
        return vectors[part]

    def idle_extras(self, batch: int) -> dict[str, Tensor]:
        return {"guidance": self.start_ban.new_zeros(batch, 1)}

    def starting_extras(self, job: Job) -> dict[str, float]:
        return {"guidance": job.guidance}

    def next_token(self, state: DecodeState) -> Token:
        logits = guided(self.logits(state), state.guided_row, state.unguided_row, state.extras["guidance"])
        speech_token = self.draw(logits, state).index_select(0, state.guided_row)
        return self.positioned(speech_token, self.speech_positions, state.steps + 1)

    def _voice_vectors(self, job: Job) -> Tensor:
        table = self.speech_positions
        tokens = job.conditioning["speaker_tokens"].to(table.device)
        summary = self.perceiver(self.embedding.of_code(0, tokens) + table[: len(tokens)])
        exaggeration = self.exaggeration.T * job.conditioning["exaggeration"].item()
        return torch.cat([self.speaker_vector(job.conditioning["speaker"]), summary, exaggeration])


def guided(logits: Tensor, guided_row: Tensor, unguided_row: Tensor, guidance: Tensor) -> Tensor:
    """Both rows of a job get the same logits."""
    own = logits.index_select(0, guided_row)
    return torch.addcmul(own, guidance, own - logits.index_select(0, unguided_row))
