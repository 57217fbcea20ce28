"""A depth model's part of a step: it picks a token's codes one after another."""

import torch
from torch import Tensor

from ..layers.attention import DepthView, FusedStepView
from ..layers.transformer import Transformer, TransformerSpec
from ..layers.weights import Weights
from .state import WHOLE_HISTORY, DecodeState


class DepthModel(Transformer):
    """A small transformer over the channels of one token. It starts empty in every step."""

    positions: Tensor

    def __init__(self, weights: Weights, spec: TransformerSpec, max_positions: int) -> None:
        super().__init__(weights, spec)
        self.register_buffer("positions", weights.constant(range(max_positions)))


class DepthPass:
    """One step's run of a depth model. It always makes the same calls, so a CUDA graph can hold all of it."""

    def __init__(self, model: DepthModel, state: DecodeState, penalty_window: int = WHOLE_HISTORY) -> None:
        self._model = model
        self._state = state
        self._repeated = state.repeated(penalty_window)
        self._position = 0
        self._codes: list[Tensor] = []
        if model.cpu_passes is not None:
            self._angles = model.cpu_passes.angles(model.positions[None])
        if model.fused or model.cpu_passes is not None:
            spec = model.spec
            shape = (len(state.hidden), spec.kv_heads, len(model.positions), spec.head_size)
            self._layers = [[state.hidden.new_empty(shape), state.hidden.new_empty(shape)] for _ in model.blocks]
        else:
            self._view = DepthView()
            self._rotation = model.rotation(model.positions[None], state.hidden.dtype)

    def feed(self, vector: Tensor) -> Tensor:
        """The model's next position: [batch, width] to [batch, 1, width]."""
        model = self._model
        index = self._position
        self._position += 1
        if model.cpu_passes is not None:
            angles = None if self._angles is None else self._angles[:, index : index + 1]
            return model.cpu_passes.step(vector[:, None], self._layers, [index] * vector.shape[0], angles)
        if model.fused:
            position = model.positions[index].expand(len(vector))
            return model.run_blocks(
                vector[:, None], FusedStepView(self._layers, position, model.frequencies, None), None
            )
        rotation = None if self._rotation is None else self._rotation.at(index)
        return model.run_blocks(vector[:, None], self._view, rotation)

    def draw_text(self, logits: Tensor) -> Tensor:
        """[batch, 1, choices] to [batch]."""
        return self._state.text_sampler.draw(logits, self._state.uniforms[:, :1])[:, 0]

    def draw_code(self, logits: Tensor) -> Tensor:
        """[batch, 1, codes] to [batch], for the next codebook."""
        codebook = len(self._codes)
        repeated = self._repeated[:, codebook : codebook + 1, : logits.shape[-1]]
        uniforms = self._state.uniforms[:, codebook + 1 : codebook + 2]
        code = self._state.audio_sampler.draw(logits, uniforms, repeated)
        self._codes.append(code)
        return code[:, 0]

    def codes(self) -> Tensor:
        """[batch, codebooks]."""
        return torch.cat(self._codes, 1)
