"""Views: what the positions of one pass through a transformer may attend to.

Queries, keys and values arrive as [batch, positions, heads, head_size].
"""

from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

from .cache import KVCache, WindowCache


class Attending(Protocol):
    def attend(self, layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """Store the keys and values, and return [batch, positions, heads * head_size]."""


class View(Attending, Protocol):
    positions: Tensor  # [batch or 1, positions]


class FrameView:
    """A depth model's few positions, one at a time. They are known to the host, so the keys are simply joined."""

    def __init__(self) -> None:
        self._seen: dict[int, tuple[Tensor, Tensor]] = {}

    def attend(self, layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        keys, values = keys.transpose(1, 2), values.transpose(1, 2)
        if layer in self._seen:
            earlier_keys, earlier_values = self._seen[layer]
            keys, values = torch.cat([earlier_keys, keys], 2), torch.cat([earlier_values, values], 2)
        self._seen[layer] = keys, values
        return attention(queries, keys, values, None)


class StepView:
    """One new position for each row, each at its own offset. Nothing here depends on the offsets' values."""

    def __init__(self, cache: KVCache, position: Tensor, flash: bool = False) -> None:
        self.cache = cache
        self.positions = position[:, None]
        self._slots = (torch.arange(len(position), device=position.device), slice(None), position)
        self._seen = (slice(None), slice(None), slice(0, cache.span))
        self._lengths = (position + 1).int() if flash else None
        visible = torch.arange(cache.span, device=position.device) <= self.positions
        self._bias = _bias(visible[:, None, None], cache.dtype)

    def attend(self, layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        self.cache.write(layer, self._slots, keys[:, 0], values[:, 0])
        all_keys, all_values = self.cache.read(layer, self._seen)
        if self._lengths is not None:
            return flash_attention(queries, all_keys, all_values, self._lengths)
        return attention(queries, all_keys, all_values, self._bias)


class SpanView:
    """Positions `start` to `end` of some rows, known to the host: a piece of a prompt."""

    def __init__(self, cache: KVCache, start: int, end: int, rows: slice = slice(None), flash: bool = False) -> None:
        self.cache = cache
        self._new = (rows, slice(None), slice(start, end))
        self._seen = (rows, slice(None), slice(0, end))
        self._flash = flash
        seen = torch.arange(end, device=cache.device)
        self.positions = seen[None, start:]
        self._bias = _bias(seen <= seen[start:, None], cache.dtype) if end - start > 1 else None

    def attend(self, layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        self.cache.write(layer, self._new, keys.transpose(1, 2), values.transpose(1, 2))
        if self._flash:
            return flash_attention(queries, *self.cache.read(layer, self._seen))
        return attention(queries, *self.cache.read(layer, self._seen), self._bias)


class WindowView:
    """The next chunk `x` of a stream, in which a position sees itself and the `window - 1` before it."""

    def __init__(self, cache: WindowCache, x: Tensor) -> None:
        self.cache = cache
        start, cache.position = cache.position, cache.position + x.shape[1]
        self.positions = torch.arange(start, cache.position, device=x.device)[None]
        age = self.positions.T - torch.arange(max(0, start - cache.window + 1), cache.position, device=x.device)
        self._bias = _bias((age >= 0) & (age < cache.window), x.dtype)

    def attend(self, layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        return attention(queries, *self.cache.extend(layer, keys.transpose(1, 2), values.transpose(1, 2)), self._bias)


def attention(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None) -> Tensor:
    """Keys and values are [batch, heads, positions, head_size] here."""
    batch, length, heads, head_size = queries.shape
    group = heads // keys.shape[1]
    # Query heads that share a KV head become more query positions, which beats repeating the cache.
    if length == 1:
        mixed = F.scaled_dot_product_attention(queries.reshape(batch, -1, group, head_size), keys, values, bias)
        return mixed.reshape(batch, 1, -1)
    folded = queries.transpose(1, 2).reshape(batch, heads // group, group * length, head_size)
    if bias is not None and group > 1:
        bias = bias.repeat(group, 1)
    mixed = F.scaled_dot_product_attention(folded, keys, values, bias)
    return mixed.reshape(batch, heads, length, head_size).transpose(1, 2).flatten(2)


def flash_attention(queries: Tensor, keys: Tensor, values: Tensor, lengths: Tensor | None = None) -> Tensor:
    from flash_attn import flash_attn_with_kvcache

    keys, values = keys.transpose(1, 2), values.transpose(1, 2)
    return flash_attn_with_kvcache(queries, keys, values, cache_seqlens=lengths, causal=True).flatten(2)


def _bias(visible: Tensor, dtype: torch.dtype) -> Tensor:
    """Made once for a pass; a boolean mask would be converted again in every layer."""
    return torch.zeros_like(visible, dtype=dtype).masked_fill_(~visible, -torch.inf)
