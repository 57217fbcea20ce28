"""What the language models that write speech tokens share.

To the decode loop they have one codebook. A position of a prompt holds a text id, a speech token, or neither of them
where its vector is made from the job's `conditioning`.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor

from ...core.errors import CheckpointError, InputError
from ...core.messages import Message
from ...core.types import Sampling
from ...decode.job import Generated, Job
from ...decode.network import Network, Token
from ...decode.state import DecodeState
from ...kernels.linear import Linear
from ...layers.transformer import TransformerSpec
from ...layers.weights import Weights

TEXT = 0  # the channels of a token
SPEECH = 1
ABSENT = -1  # in a channel that a position of the prompt does not use


class LanguageModel(ABC):
    """A model's sizes and rules, without its weights. Each has a method `job`, which writes a prompt."""

    backbone: TransformerSpec
    context: int  # the most positions that prompt and take can fill

    @abstractmethod
    def network(self, weights: Weights) -> Network:
        """Load the weights."""

    def speech_tokens(self, generated: Generated) -> Tensor:
        """[tokens]: what the flow gets."""
        return generated.before_end[:, SPEECH]


class SpeechNetwork(Network):
    head: Linear

    def prompt_vectors(self, job: Job, part: slice, unguided: bool) -> Tensor:
        """The embeddings of the ids, and zeros where there is none."""
        text_ids, speech_tokens = job.prompt[part].unbind(1)
        table = self.embedding.audio[0]
        vectors = table.new_zeros(len(text_ids), table.shape[1])
        (rows,) = torch.where(speech_tokens != ABSENT)
        vectors.index_copy_(0, rows.to(table.device), table.index_select(0, speech_tokens[rows].to(table.device)))
        if not unguided:
            (rows,) = torch.where(text_ids != ABSENT)
            vectors.index_copy_(0, rows.to(table.device), self.embedding.of_text(text_ids[rows].tolist()))
        return vectors

    def logits(self, state: DecodeState) -> Tensor:
        """[batch, choices] in float32, which the caller may change."""
        logits = self.head(state.hidden)
        return torch.empty_like(logits, dtype=torch.float32).copy_(logits)

    def token(self, speech_token: Tensor, ends: Tensor, position_vector: Tensor) -> Token:
        """`position_vector` takes the place of a text id's embedding, so it is added to the speech token's."""
        return Token(torch.empty_like(speech_token).zero_(), position_vector, speech_token[:, None], ends)


def text_positions(ids: Sequence[int]) -> Tensor:
    """[ids, channels]: a part of a prompt."""
    positions = blank_positions(len(ids))
    positions[:, TEXT] = torch.tensor(ids, dtype=torch.long, device="cpu")
    return positions


def speech_positions(tokens: Tensor | Sequence[int]) -> Tensor:
    positions = blank_positions(len(tokens))
    positions[:, SPEECH] = torch.as_tensor(tokens, dtype=torch.long, device="cpu")
    return positions


def blank_positions(count: int) -> Tensor:
    return torch.full((count, 2), ABSENT, dtype=torch.long, device="cpu")


def plain_job(prompt: Tensor, sampling: Sampling, seed: int, max_steps: int, expected_steps: int) -> Job:
    """Only the take's own tokens count as repeats."""
    return Job(prompt, prompt[:0, SPEECH:], sampling, sampling, seed, max_steps, min(expected_steps, max_steps))


def require_text_room(count: int, room: int) -> None:
    if count > room:
        template = "{text} has {count:,} tokens, and the model has room for {room:,}. Read it in segments."
        raise InputError(Message(template, count=count, room=max(room, 0)))


def require_speech_tokens(tokens: Tensor, codes: int) -> None:
    """A card would not report a token beyond the embedding, but stop the whole process."""
    if len(tokens) and not 0 <= tokens.min() <= tokens.max() < codes:
        raise CheckpointError(
            f"The voice has speech tokens from {int(tokens.min())} to {int(tokens.max())}, and the language model "
            f"knows 0 to {codes - 1}. Use the files of one model together."
        )
