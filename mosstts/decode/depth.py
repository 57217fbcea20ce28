"""One frame of a depth model, which picks a row's codes one after another."""

from dataclasses import replace

import torch
from torch import Tensor

from ..layers.attention import SpanView
from ..layers.cache import KVCache
from ..layers.transformer import Transformer
from .state import WHOLE_HISTORY, DecodeState


class DepthPass:
    """It starts empty in every frame and always makes the same calls, so a graph can hold all of it."""

    def __init__(
        self, model: Transformer, state: DecodeState, length: int, penalty_window: int = WHOLE_HISTORY
    ) -> None:
        self._model = model
        self._state = state
        self._cache = KVCache(replace(model.cache_shape, int8=False), len(state.hidden), length, state.hidden.device)
        self._uniforms = state.uniforms[state.slot()]
        self._repeated = state.repeated(penalty_window)
        self._position = 0
        self._codes: list[Tensor] = []

    def feed(self, vector: Tensor) -> Tensor:
        """[batch, width] to [batch, 1, width]."""
        self._position += 1
        return self._model(vector[:, None], SpanView(self._cache, self._position - 1, self._position))

    def draw_text(self, logits: Tensor) -> Tensor:
        """[batch, 1, choices] to [batch]."""
        return self._state.text_sampler.draw(logits, self._uniforms[:, :1])[:, 0]

    def draw_code(self, logits: Tensor) -> Tensor:
        """[batch, 1, codes] to [batch], for the next codebook."""
        codebook = len(self._codes)
        repeated = self._repeated[:, codebook, None, : logits.shape[-1]]
        self._codes.append(self._state.audio_sampler.draw(logits, self._uniforms[:, 1 + codebook, None], repeated))
        return self._codes[-1][:, 0]

    def codes(self) -> Tensor:
        return torch.cat(self._codes, 1)
