"""What the loop needs from a family's weights."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor, nn

from ..layers.embedding import RowEmbedding
from ..layers.transformer import Transformer
from .state import DecodeState, Job


class Frame(NamedTuple):
    text_id: Tensor  # [batch]
    text_vector: Tensor  # [batch, width]
    codes: Tensor  # [batch, codebooks]
    ends: Tensor  # [batch]: this is the last row


class Network(nn.Module, ABC):
    backbone: Transformer
    embedding: RowEmbedding

    def start(self, jobs: Sequence[Job]) -> dict[str, Tensor]:
        """The family's own part of the state."""
        return {}

    @abstractmethod
    def next_frame(self, state: DecodeState) -> Frame:
        """Choose the next row from `state.hidden`.

        This runs inside a captured graph: no value may reach the host, and state changes only in place.
        """

    def frame(self, text_choice: Tensor, codes: Tensor, ends: Tensor) -> Frame:
        """`text_choice` counts within the embedding's `step_ids`."""
        return Frame(self.embedding.step_ids[text_choice], self.embedding.step_vectors[text_choice], codes, ends)
