"""What the language models of Chatterbox Turbo and Multilingual share. Their makers call them T3."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...core.errors import CheckpointError
from ...decode.network import Token
from ...decode.state import DecodeState
from ...kernels.wide_sampling import Rules
from ...layers.embedding import TokenEmbedding
from ...layers.weights import TensorSource, Weights
from ..s3.language_model import SPEECH, SpeechNetwork

START = 6561  # the tokens below it are sound
STOP = 6562
CHOICES = STOP + 1  # Multilingual's tables have more rows, which mean nothing
HEAD_SIZE = 64
MIN_HEADS = 2
EPS = 1e-5


def count_heads(query_width: int) -> int:
    return max(MIN_HEADS, query_width // HEAD_SIZE)


def matrix_shape(tensors: TensorSource | Weights, name: str) -> tuple[int, int]:
    """There is no config, so every size is read from a matrix."""
    shape = tensors.shape(name)
    if len(shape) != 2 or 0 in shape:
        raise CheckpointError(f"The tensor {name} has the shape {list(shape)}. Use an unconverted copy of the model.")
    return shape[0], shape[1]


class Projection(nn.Module):
    """A small linear layer that only prompts pass through. It is never quantised."""

    weight: Tensor
    bias: Tensor

    def __init__(self, weights: Weights, outputs: int, inputs: int) -> None:
        super().__init__()
        self.register_buffer("weight", weights.tensor("weight", outputs, inputs))
        self.register_buffer("bias", weights.tensor("bias", outputs))

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, self.weight, self.bias)


class T3Network(SpeechNetwork):
    """A subclass adds the backbone and its learned positions."""

    rules: Rules
    start_ban: Tensor  # [CHOICES]: added to the logits

    def __init__(self, weights: Weights, width: int) -> None:
        super().__init__()
        text = weights.table("text_emb.weight", matrix_shape(weights, "text_emb.weight")[0], width)
        self.embedding = TokenEmbedding(weights, text, [], [_choices_of(weights, "speech_emb.weight", width)])
        bias = weights.tensor("speech_head.bias", CHOICES) if "speech_head.bias" in weights else None
        self.head = weights.head(_choices_of(weights, "speech_head.weight", width), bias)
        speaker_size = matrix_shape(weights, "cond_enc.spkr_enc.weight")[1]
        self.speaker = Projection(weights / "cond_enc.spkr_enc", width, speaker_size)
        start_ban = torch.zeros(CHOICES, dtype=torch.float32, device="cpu")
        start_ban[START] = -torch.inf
        self.register_buffer("start_ban", start_ban.to(weights.placement.device))

    def speaker_vector(self, speaker_embedding: Tensor) -> Tensor:
        """[1, width]: the first position of every prompt."""
        weight = self.speaker.weight
        if len(speaker_embedding) != weight.shape[1]:
            raise CheckpointError(
                f"The voice's embedding has {len(speaker_embedding)} values, and the language model takes "
                f"{weight.shape[1]}. Use the files of one model together."
            )
        return self.speaker(speaker_embedding[None].to(weight.device, weight.dtype))

    def draw(self, logits: Tensor, state: DecodeState) -> Tensor:
        uniforms = state.uniforms[:, SPEECH]
        return state.audio_sampler.draw_by(self.rules, logits.add_(self.start_ban), uniforms, state.repeated()[:, 0])

    def positioned(self, speech_token: Tensor, table: Tensor, position: Tensor) -> Token:
        """A row that runs on after its take has ended may pass the end of the `table` of positions."""
        vector = table.index_select(0, position.clamp(max=len(table) - 1))
        return self.token(speech_token, speech_token == STOP, vector)


def _choices_of(weights: Weights, name: str, width: int) -> Tensor:
    return weights.rows(name, max(matrix_shape(weights, name)[0], CHOICES), width, range(CHOICES))
