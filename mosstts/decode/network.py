"""A model's weights as the decode loop uses them: reading a prompt, and making one step."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import NamedTuple

from torch import Tensor, nn

from ..layers.attention import SpanView
from ..layers.cache import KVCache
from ..layers.embedding import TokenEmbedding
from ..layers.transformer import Transformer
from .job import Job
from .state import DecodeState

PREFILL_CHUNK = 512  # tokens; it bounds the activations and the attention mask


class Token(NamedTuple):
    text_id: Tensor  # [batch]
    text_vector: Tensor  # [batch, width]
    codes: Tensor  # [batch, codebooks]
    ends: Tensor  # [batch]: this is the take's last token


class Network(nn.Module, ABC):
    backbone: Transformer
    embedding: TokenEmbedding

    @abstractmethod
    def next_token(self, state: DecodeState) -> Token:
        """Sample the next token from `state.hidden`.

        This runs inside a CUDA graph, so no value may reach the host, and state changes only in place. Keep to the
        operators that `runtime/tape.py` lists, or the step gets no graph under ComfyUI's allocator.
        """

    def idle_extras(self, batch: int) -> dict[str, Tensor]:
        """The family's own tensors in the state, as zeros."""
        return {}

    def starting_extras(self, job: Job) -> Mapping[str, float]:
        """The values of the family's own tensors when a job starts."""
        return {}

    def step_extras(self, job: Job, first_step: int, count: int) -> dict[str, Tensor]:
        """The family's own tensors that the host feeds in, as [count, ...] for the job's next steps."""
        return {}

    def prompt_vectors(self, job: Job, part: slice, unguided: bool) -> Tensor:
        """[tokens, width]: the backbone's input for a part of the prompt, in the job's own row or its unguided one."""
        return self.embedding.of_prompt(job.prompt[part])

    def chosen_token(self, text_choice: Tensor, codes: Tensor, ends: Tensor) -> Token:
        """`text_choice` is an index into the embedding's `step_ids`."""
        text_id = self.embedding.step_ids.index_select(0, text_choice)
        text_vector = self.embedding.step_vectors.index_select(0, text_choice)
        return Token(text_id, text_vector, codes, ends)

    def idle_state(self, batch: int, capacity: int, channels: int) -> DecodeState:
        _, table_size, width = self.embedding.audio.shape
        cache = KVCache(self.backbone.cache_shape, batch, capacity, self.embedding.audio.device)
        return DecodeState.idle(cache, width, channels, table_size, self.idle_extras(batch), self.embedding.fused)

    def prefill(
        self,
        state: DecodeState,
        row: int,
        job: Job,
        start: int = 0,
        on_layer: Callable[[int], None] = lambda _: None,
        unguided: bool = False,
    ) -> None:
        """Read the job's prompt into `row`, whose cache already holds the first `start` tokens.

        `on_layer` is called after each layer, with the number of tokens that have been read so far.
        """
        hidden = self.read(state.cache, row, job, range(start, len(job.prompt)), on_layer, unguided)
        state.start_row(row, job, hidden, self.starting_extras(job))

    def read(
        self, cache: KVCache, row: int, job: Job, part: range, on_layer: Callable[[int], None], unguided: bool = False
    ) -> Tensor:
        """Read a part of the job's prompt into a row of the cache, and return the last token's output."""
        for first in part[::PREFILL_CHUNK]:
            end = min(first + PREFILL_CHUNK, part.stop)
            vectors = self.prompt_vectors(job, slice(first, end), unguided)
            view = SpanView(cache, first, end, slice(row, row + 1), self.backbone.flash)
            output = self.backbone(vectors[None], view, lambda read=first: on_layer(read))
        return output[0, -1]

    def step(self, state: DecodeState, span: int) -> None:
        """Sample a token for each row, and feed it to the backbone. Every row's position is below `span`."""
        token = self.next_token(state)
        state.store_token(token.text_id, token.codes, token.ends)
        vector = self.embedding.of_tokens(token.text_vector, token.codes)
        output = self.backbone.step(vector[:, None], state.cache, state.position, span)
        state.hidden.copy_(output[:, 0])
        state.position.add_(1)
