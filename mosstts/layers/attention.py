"""Views, which say what the positions of one pass through a transformer may attend to.

Queries, keys and values arrive as [batch, positions, heads, head_size].
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

from ..kernels.cuda.operators import Splits
from .cache import KVCache, WindowCache


class Attending(Protocol):
    def attend(self, layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """Store the keys and values, and return [batch, positions, heads * head_size]."""


class View(Attending, Protocol):
    positions: Tensor  # [batch or 1, positions]


class SpanView:
    """Positions `start` to `end` of some rows of the batch, such as a chunk of a prompt."""

    def __init__(self, cache: KVCache, start: int, end: int, rows: slice = slice(None), flash: bool = False) -> None:
        self.cache = cache
        self.start = start
        self.rows = rows
        self._end = end
        self._new = (rows, slice(None), slice(start, end))
        self._visible = (rows, slice(None), slice(0, end))
        self._flash = flash
        self.positions = torch.arange(start, end, device=cache.device)[None]

    @cached_property
    def _mask(self) -> Tensor | None:
        if self._end - self.start == 1:
            return None
        key_positions = torch.arange(self._end, device=self.cache.device)
        return _additive_mask(key_positions <= self.positions.T, self.cache.shape.dtype)

    def attend(self, layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        self.cache.write(layer, self._new, keys.transpose(1, 2), values.transpose(1, 2))
        all_keys, all_values = self.cache.read(layer, self._visible)
        if self._flash:
            return flash_attention(queries, all_keys, all_values)
        return attention(queries, all_keys, all_values, self._mask)


class StepView:
    """One new position for each row, each at its own offset below `span`.

    The offsets stay on the device, so a CUDA graph can replay the pass while they advance.
    """

    def __init__(self, cache: KVCache, position: Tensor, span: int, flash: bool = False) -> None:
        self.cache = cache
        self.positions = position[:, None]
        self._span = span
        self._new = (torch.arange(len(position), device=position.device), slice(None), position)
        self._visible = (slice(None), slice(None), slice(0, span))
        self._lengths = (position + 1).int() if flash else None

    @cached_property
    def _mask(self) -> Tensor:
        is_visible = torch.arange(self._span, device=self.positions.device) <= self.positions
        return _additive_mask(is_visible[:, None, None], self.cache.shape.dtype)

    def attend(self, layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        self.cache.write(layer, self._new, keys[:, 0], values[:, 0])
        all_keys, all_values = self.cache.read(layer, self._visible)
        if self._lengths is not None:
            return flash_attention(queries, all_keys, all_values, self._lengths)
        return attention(queries, all_keys, all_values, self._mask)


@dataclass(frozen=True)
class FusedStepView:
    """What `StepView` is to PyTorch, for our CUDA kernel, which also does the QK-norm and the rotation."""

    layers: list[list[Tensor]]  # as in `KVCache`
    position: Tensor  # [batch]
    frequencies: Tensor | None
    splits: Splits | None


class DepthView:
    """A depth model's few positions, one at a time. The host knows their number, so the keys are simply joined."""

    def __init__(self) -> None:
        self._layers: dict[int, tuple[Tensor, Tensor]] = {}

    def attend(self, layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        keys = keys.transpose(1, 2)
        values = values.transpose(1, 2)
        if layer in self._layers:
            earlier_keys, earlier_values = self._layers[layer]
            keys = torch.cat([earlier_keys, keys], 2)
            values = torch.cat([earlier_values, values], 2)
        self._layers[layer] = (keys, values)
        return attention(queries, keys, values, None)


class WindowView:
    """The next chunk `x` of a stream, in which a position sees itself and the `window - 1` before it."""

    def __init__(self, cache: WindowCache, x: Tensor) -> None:
        self.cache = cache
        start = cache.position
        cache.position += x.shape[1]
        self.positions = torch.arange(start, cache.position, device=x.device)[None]
        self.kept = min(start, cache.window - 1)  # the earlier positions that the cache holds
        self._keys = (start - self.kept, cache.position)
        self._dtype = x.dtype

    @cached_property
    def _mask(self) -> Tensor:
        distance = self.positions.T - torch.arange(*self._keys, device=self.positions.device)
        return _additive_mask((distance >= 0) & (distance < self.cache.window), self._dtype)

    def attend(self, layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        all_keys, all_values = self.cache.extend(layer, keys.transpose(1, 2), values.transpose(1, 2))
        self.cache.trim(layer)
        return attention(queries, all_keys, all_values, self._mask)


def attention(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None) -> Tensor:
    """Grouped-query attention. Keys and values are [batch, KV heads, positions, head_size] here.

    Query heads that share a KV head are folded into the query axis, which is faster than repeating the cache.
    """
    batch, length, heads, head_size = queries.shape
    kv_heads = keys.shape[1]
    group = heads // kv_heads
    folded = queries.transpose(1, 2).reshape(batch, kv_heads, group * length, head_size)
    if folded.device.type == "mps":
        folded = folded.contiguous()  # torch 2.8's MPS kernel ignores the queries' strides (pytorch issue 163597)
    if mask is not None and length > 1 and group > 1:
        mask = mask.repeat(group, 1)
    mixed = F.scaled_dot_product_attention(folded, keys, values, mask)
    return mixed.reshape(batch, heads, length, head_size).transpose(1, 2).flatten(2)


def flash_attention(queries: Tensor, keys: Tensor, values: Tensor, lengths: Tensor | None = None) -> Tensor:
    """Causal attention through flash-attn, with the shapes of `attention`."""
    from flash_attn import flash_attn_with_kvcache

    keys = keys.transpose(1, 2)
    values = values.transpose(1, 2)
    return flash_attn_with_kvcache(queries, keys, values, cache_seqlens=lengths, causal=True).flatten(2)


def _additive_mask(is_visible: Tensor, dtype: torch.dtype) -> Tensor:
    """0 where visible and -inf elsewhere. PyTorch would convert a boolean mask again in every layer."""
    return torch.zeros_like(is_visible, dtype=dtype).masked_fill_(~is_visible, -torch.inf)
