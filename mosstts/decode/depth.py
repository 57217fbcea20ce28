"""One frame of a depth model, which picks a row's codes one after another."""

import torch
from torch import Tensor

from ..layers.attention import FrameView
from ..layers.transformer import Transformer
from .state import WHOLE_HISTORY, DecodeState


class DepthPass:
    """It starts empty in every frame and always makes the same calls, so a graph can hold all of it."""

    def __init__(
        self, model: Transformer, state: DecodeState, length: int, penalty_window: int = WHOLE_HISTORY
    ) -> None:
        self._model = model
        self._state = state
        self._view = FrameView()
        positions = torch.arange(length, device=state.hidden.device)[None]
        self._rotations = iter(() if model.rotary is None else model.rotary(positions, state.hidden.dtype).each())
        self._uniforms = state.uniforms[state.slot()].split(1, 1)
        self._repeated = state.repeated(penalty_window).split(1, 1)
        self._codes: list[Tensor] = []

    def feed(self, vector: Tensor) -> Tensor:
        """[batch, width] to [batch, 1, width]."""
        return self._model.turned(vector[:, None], self._view, next(self._rotations, None))

    def draw_text(self, logits: Tensor) -> Tensor:
        """[batch, 1, choices] to [batch]."""
        return self._state.text_sampler.draw(logits, self._uniforms[0])[:, 0]

    def draw_code(self, logits: Tensor) -> Tensor:
        """[batch, 1, codes] to [batch], for the next codebook."""
        codebook = len(self._codes)
        repeated = self._repeated[codebook][..., : logits.shape[-1]]
        self._codes.append(self._state.audio_sampler.draw(logits, self._uniforms[1 + codebook], repeated))
        return self._codes[-1][:, 0]

    def codes(self) -> Tensor:
        return torch.cat(self._codes, 1)
