"""Chatterbox Turbo's language model: GPT-2, which reads the voice's speech tokens and then the text."""

from dataclasses import replace

import torch
from torch import Tensor

from ...core.types import Sampling
from ...decode.job import Generated, Job
from ...decode.network import Network, Token
from ...decode.state import DecodeState
from ...kernels.linear import gelu_tanh
from ...kernels.wide_sampling import Rules
from ...layers.transformer import Transformer, TransformerSpec
from ...layers.weights import TensorSource, Weights, count_layers
from .. import gpt2
from ..s3.language_model import (
    LanguageModel,
    blank_positions,
    plain_job,
    require_speech_tokens,
    require_text_room,
    speech_positions,
    text_positions,
)
from .t3 import EPS, START, T3Network, count_heads, matrix_shape

STYLE = replace(gpt2.STYLE, up=("mlp.c_fc",), down="mlp.c_proj", transposed=True)
RULES = Rules(penalty_last=True)
MAX_STEPS = 1001
CLOSING_SILENCE = (4299, 4299, 4299)


class TurboT3(LanguageModel):
    def __init__(self, tensors: TensorSource) -> None:
        self.context, width = matrix_shape(tensors, "tfmr.wpe.weight")
        heads = count_heads(width)
        self.backbone = TransformerSpec(
            style=STYLE,
            layers=count_layers(tensors, "tfmr.h.{}.ln_1.weight"),
            width=width,
            mlp_width=matrix_shape(tensors, "tfmr.h.0.mlp.c_fc.weight")[1],
            heads=heads,
            kv_heads=heads,
            head_size=width // heads,
            eps=EPS,
            rotary_base=None,
            activation=gelu_tanh,
            keeps_rounding=False,
        )

    def network(self, weights: Weights) -> Network:
        return TurboNetwork(weights, self)

    def job(
        self,
        text_ids: list[int],
        speaker_embedding: Tensor,
        speaker_tokens: Tensor,
        sampling: Sampling,
        seed: int,
        max_steps: int,
        expected_steps: int,
        exaggeration: float = 0.0,
        guidance: float = 0.0,
    ) -> Job:
        """This model has neither `exaggeration` nor `guidance`."""
        require_speech_tokens(speaker_tokens, START)
        voice = torch.cat([blank_positions(1), speech_positions(speaker_tokens)])
        require_text_room(len(text_ids), self.context - len(voice) - 2)  # beside the start and one step
        prompt = torch.cat([voice, text_positions(text_ids), speech_positions([START])])
        max_steps = min(max_steps, MAX_STEPS, self.context - len(prompt))
        job = plain_job(prompt, sampling, seed, max_steps, expected_steps)
        return replace(job, reusable_tokens=len(voice), conditioning={"speaker": speaker_embedding.float().flatten()})

    def speech_tokens(self, generated: Generated) -> Tensor:
        tokens = super().speech_tokens(generated)
        return torch.cat([tokens, tokens.new_tensor(CLOSING_SILENCE)]) if len(tokens) else tokens


class TurboNetwork(T3Network):
    rules = RULES
    positions: Tensor  # [context, width]

    def __init__(self, weights: Weights, model: TurboT3) -> None:
        width = model.backbone.width
        super().__init__(weights, width)
        self.register_buffer("positions", weights.tensor("tfmr.wpe.weight", model.context, width))
        self.backbone = Transformer(weights / "tfmr", model.backbone)

    def prompt_vectors(self, job: Job, part: slice, unguided: bool) -> Tensor:
        vectors = super().prompt_vectors(job, part, unguided)
        if part.start == 0:
            vectors[:1] = self.speaker_vector(job.conditioning["speaker"])
        return vectors + self.positions[part]

    def next_token(self, state: DecodeState) -> Token:
        return self.positioned(self.draw(self.logits(state), state), self.positions, state.position)
