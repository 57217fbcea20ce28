"""The keys and values of earlier positions."""

from __future__ import annotations

import copy
import math
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

INT8_GROUP = 32  # neighbouring numbers of a head that share a scale
MIN_SCALE = 1e-20


@dataclass(frozen=True)
class CacheShape:
    layers: int
    heads: int
    head_size: int
    dtype: torch.dtype
    int8: bool = False

    @property
    def scales_per_head(self) -> int:
        return self.head_size // math.gcd(self.head_size, INT8_GROUP)

    @property
    def stores(self) -> list[tuple[int, torch.dtype]]:
        """The width and dtype of a layer's tensors: keys and values, each followed by its scales where it is int8."""
        if self.int8:
            return [(self.head_size, torch.int8), (self.scales_per_head, self.dtype)] * 2
        return [(self.head_size, self.dtype)] * 2

    @property
    def bytes_per_position(self) -> int:
        return self.layers * self.heads * sum(width * dtype.itemsize for width, dtype in self.stores)


class KVCache:
    """Each layer's `CacheShape.stores`, as [batch, heads, capacity, width]."""

    def __init__(self, shape: CacheShape, batch: int, capacity: int, device: torch.device) -> None:
        self.shape = shape
        self.device = device
        self.layers = [self._new_layer(batch, capacity) for _ in range(shape.layers)]

    @property
    def batch(self) -> int:
        return len(self.layers[0][0])

    @property
    def capacity(self) -> int:
        return self.layers[0][0].shape[2]

    @property
    def nbytes(self) -> int:
        return self.batch * self.capacity * self.shape.bytes_per_position

    def first_rows(self, count: int) -> KVCache:
        """A view of the first `count` rows of the batch."""
        view = copy.copy(self)
        view.layers = [[store[:count] for store in stores] for stores in self.layers]
        return view

    def write(self, layer: int, index: Any, keys: Tensor, values: Tensor) -> None:
        entries: tuple[Tensor, ...] = (keys, values)
        if self.shape.int8:
            entries = (*self._quantize(keys), *self._quantize(values))
        for store, entry in zip(self.layers[layer], entries, strict=True):
            store[index] = entry

    def read(self, layer: int, index: Any) -> tuple[Tensor, Tensor]:
        stores = [store[index] for store in self.layers[layer]]
        if self.shape.int8:
            return _dequantize(*stores[:2]), _dequantize(*stores[2:])
        return stores[0], stores[1]

    def copy_row(self, source: int, target: int, positions: int) -> None:
        for stores in self.layers:
            for store in stores:
                store[target, :, :positions] = store[source, :, :positions]

    def resize(self, batch: int, capacity: int) -> None:
        """Grow or crop, layer by layer, so that the old cache and the new one never exist together."""
        padding = (0, 0, 0, capacity - self.capacity, 0, 0, 0, batch - self.batch)
        for stores in self.layers:
            stores[:] = [F.pad(store, padding).contiguous() for store in stores]

    def _new_layer(self, batch: int, capacity: int) -> list[Tensor]:
        # Zeros, because a masked NaN still poisons attention.
        size = (batch, self.shape.heads, capacity)
        return [torch.zeros(*size, width, device=self.device, dtype=dtype) for width, dtype in self.shape.stores]

    def _quantize(self, entry: Tensor) -> tuple[Tensor, Tensor]:
        groups = entry.float().unflatten(-1, (self.shape.scales_per_head, -1))
        scales = (groups.abs().amax(-1) / 127).clamp(min=MIN_SCALE).to(entry.dtype)
        levels = (groups / scales[..., None]).round().clamp(-127, 127)
        return levels.to(torch.int8).flatten(-2), scales


def _dequantize(levels: Tensor, scales: Tensor) -> Tensor:
    groups = levels.unflatten(-1, (scales.shape[-1], -1))
    return (groups * scales[..., None]).flatten(-2)


class WindowCache:
    """The last `window - 1` keys and values of each layer, which is all that a stream's next chunk may see."""

    def __init__(self, window: int) -> None:
        self.window = window
        self.position = 0
        self.layers: dict[int, tuple[Tensor, Tensor]] = {}

    def extend(self, layer: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """Append the new entries, and return all of them as [batch, heads, positions, head_size]. `trim` follows."""
        kept_keys, kept_values = self.layers.get(layer, (keys[:, :, :0], values[:, :, :0]))
        self.layers[layer] = (torch.cat([kept_keys, keys], 2), torch.cat([kept_values, values], 2))
        return self.layers[layer]

    def trim(self, layer: int) -> None:
        """Drop the entries that the next chunk cannot see."""
        keys, values = self.layers[layer]
        first = max(0, keys.shape[2] - self.window + 1)
        self.layers[layer] = (keys[:, :, first:].clone(), values[:, :, first:].clone())
