"""Runs a transformer on our CPU kernels, which do all of a block's work without PyTorch's operators."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from ..kernels.cpu.linear import CpuLinear
from ..kernels.cpu.matrix import padded_vector
from ..kernels.cpu.transformer import (
    ACTIVATION_KINDS,
    BlockWeights,
    NormWeights,
    Pass,
    Stack,
    has_lone_queries,
    takes_heads,
    takes_int8_cache,
)
from .attention import SpanView, StepView, View, WindowView
from .norm import LayerNorm, RMSNorm
from .rotary import Rotary

if TYPE_CHECKING:
    from .transformer import Block, Transformer

OnLayer = Callable[[], None]


class CpuPasses:
    """A transformer's three kinds of pass. They take and give [batch, positions, width]."""

    def __init__(self, stack: Stack, rotary: Rotary | None) -> None:
        self._stack = stack
        self._rotary = rotary
        # By the size of the batch. A step takes its pass out, so that two threads never share one.
        self._steps: dict[int, Pass] = {}

    @classmethod
    def of(cls, model: Transformer) -> CpuPasses | None:
        """None for a model that must run layer by layer."""
        spec = model.spec
        if model.flash or spec.activation not in ACTIVATION_KINDS:
            return None
        if not takes_heads(spec.heads, spec.kv_heads, spec.head_size):
            return None
        converted = [_block_weights(block) for block in model.blocks]
        blocks = [block for block in converted if block is not None]
        if not blocks or len(blocks) < spec.layers:
            return None
        cache = model.cache_shape
        stack = Stack(
            blocks=blocks,
            final_norm=None if model.norm is None else _norm_weights(model.norm),
            width=spec.width,
            heads=spec.heads,
            kv_heads=spec.kv_heads,
            head_size=spec.head_size,
            eps=spec.eps,
            pairs_neighbours=spec.style.pairing == "neighbours",
            activation=ACTIVATION_KINDS[spec.activation],
            gated=model.blocks[0].mlp.gated,
            cache_dtype=cache.dtype,
            int8_cache=cache.int8 and not spec.keeps_rounding and takes_int8_cache(spec.head_size, cache.dtype),
            lone_queries=not spec.keeps_rounding and has_lone_queries(spec.heads, spec.kv_heads, spec.head_size),
        )
        return cls(stack, model.rotary)

    def takes(self, view: View) -> bool:
        if isinstance(view, SpanView | StepView):
            return view.cache.shape.int8 == self._stack.int8_cache
        return isinstance(view, WindowView)

    def run(self, x: Tensor, view: View, on_layer: OnLayer) -> Tensor:
        if isinstance(view, WindowView):
            return self._window(x, view, on_layer)
        if isinstance(view, SpanView):
            return self._span(x, view, on_layer)
        assert isinstance(view, StepView)
        return self.step(x, view.cache.layers, view.positions[:, 0].tolist(), self.angles(view.positions))

    def angles(self, positions: Tensor) -> Tensor | None:
        """[batch or 1, positions] to what `Pass.begin` takes."""
        if self._rotary is None:
            return None
        rotation = self._rotary(positions, torch.float32)
        return torch.cat([rotation.cos, rotation.signed_sin], 2)

    def step(self, x: Tensor, layers: Sequence[Sequence[Tensor]], starts: list[int], angles: Tensor | None) -> Tensor:
        """One position for each row, in one native call. `layers` are as in `KVCache`."""
        self._require_layers(layers)
        batch = len(starts)
        run = self._steps.pop(batch, None) or Pass(self._stack, batch, 1)
        run.begin(x, starts, angles)
        run.run_all(layers)
        result = run.result()
        self._steps[batch] = run
        return result

    def _span(self, x: Tensor, view: SpanView, on_layer: OnLayer) -> Tensor:
        """A chunk of a prompt. It runs in short calls, so that the pass can be cancelled."""
        self._require_layers(view.cache.layers)
        batch, length, _ = x.shape
        run = Pass(self._stack, batch, length)
        run.begin(x, [view.start] * batch, self.angles(view.positions))
        for layer, stores in enumerate(view.cache.layers):
            run.run_block(layer, [store[view.rows] for store in stores], on_layer)
        return run.result()

    def _window(self, x: Tensor, view: WindowView, on_layer: OnLayer) -> Tensor:
        """The next chunk of a stream, likewise in short calls."""
        stack = self._stack
        batch, length, _ = x.shape
        run = Pass(stack, batch, length, view.cache.window)
        run.begin(x, [view.kept] * batch, self.angles(view.positions))
        room = x.new_empty(batch, stack.kv_heads, length, stack.head_size)
        for layer in range(len(stack.blocks)):
            run.run_block(layer, view.cache.extend(layer, room, room), on_layer)
            view.cache.trim(layer)
        return run.result()

    def _require_layers(self, layers: Sequence[Sequence[Tensor]]) -> None:
        if len(layers) != len(self._stack.blocks):
            raise ValueError(f"A cache of {len(layers)} layers was given to {len(self._stack.blocks)} blocks.")


def _block_weights(block: Block) -> BlockWeights | None:
    layers = (block.attention.qkv, block.attention.out, block.mlp.up, block.mlp.down)
    matrices = [layer.matrix for layer in layers if isinstance(layer, CpuLinear)]
    if len(matrices) < len(layers):
        return None
    qkv, out, up, down = matrices
    qk_gain = block.attention.qk_gain
    width = block.attention.spec.width
    return BlockWeights(
        attention_norm=_norm_weights(block.attention_norm),
        qkv=qkv,
        qk_gain=None if qk_gain is None else qk_gain.float(),
        out=out,
        attention_scale=padded_vector(block.attention_scale, width, default=1),
        mlp_norm=_norm_weights(block.mlp_norm),
        up=up,
        down=down,
        mlp_scale=padded_vector(block.mlp_scale, width, default=1),
    )


def _norm_weights(norm: RMSNorm | LayerNorm) -> NormWeights:
    return NormWeights.of(norm.weight, norm.bias if isinstance(norm, LayerNorm) else None)
