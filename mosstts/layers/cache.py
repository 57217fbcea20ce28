"""Keys and values of earlier positions."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

SCALE_GROUP = 32  # neighbouring numbers of a head that share an int8 scale


@dataclass(frozen=True)
class CacheShape:
    layers: int
    heads: int
    head_size: int
    dtype: torch.dtype
    int8: bool = False

    @property
    def stores(self) -> list[tuple[int, torch.dtype]]:
        """The width and dtype of each tensor that a layer needs."""
        if not self.int8:
            return [(self.head_size, self.dtype)] * 2
        return [(self.head_size, torch.int8), (self.head_size // math.gcd(self.head_size, SCALE_GROUP), self.dtype)] * 2

    @property
    def bytes_per_position(self) -> int:
        return self.layers * self.heads * sum(width * dtype.itemsize for width, dtype in self.stores)


class KVCache:
    """Each layer's keys and values as [batch, heads, capacity, head_size], with their scales where they are int8.

    A step attends over the first `span` positions. Only the host changes it, between steps.
    """

    def __init__(self, shape: CacheShape, batch: int, capacity: int, device: torch.device) -> None:
        # Zeros, because a masked NaN still poisons attention.
        self.layers = [
            [
                torch.zeros(batch, shape.heads, capacity, width, device=device, dtype=dtype)
                for width, dtype in shape.stores
            ]
            for _ in range(shape.layers)
        ]
        self.dtype = shape.dtype
        self.device = device
        self.span = capacity
        self._shape = shape

    @property
    def capacity(self) -> int:
        return self.layers[0][0].shape[2]

    def write(self, layer: int, place: Any, keys: Tensor, values: Tensor) -> None:
        entries = (*self._narrowed(keys), *self._narrowed(values)) if self._shape.int8 else (keys, values)
        for store, entry in zip(self.layers[layer], entries, strict=True):
            store[place] = entry

    def read(self, layer: int, place: Any) -> tuple[Tensor, Tensor]:
        stores = [store[place] for store in self.layers[layer]]
        return (_widened(*stores[:2]), _widened(*stores[2:])) if self._shape.int8 else (stores[0], stores[1])

    def copy_row(self, source: int, target: int, positions: int) -> None:
        for stores in self.layers:
            for store in stores:
                store[target, :, :positions] = store[source, :, :positions]

    def grow(self, capacity: int) -> None:
        self._replace(lambda store: F.pad(store, (0, 0, 0, capacity - store.shape[2])))

    def keep(self, rows: Tensor) -> None:
        self._replace(lambda store: store[rows])

    def _replace(self, change: Callable[[Tensor], Tensor]) -> None:
        """Layer by layer, so that the old cache and the new one never exist together."""
        for stores in self.layers:
            stores[:] = map(change, stores)

    def _narrowed(self, entry: Tensor) -> tuple[Tensor, Tensor]:
        groups = entry.float().unflatten(-1, (self._shape.stores[1][0], -1))
        scales = (groups.abs().amax(-1) / 127).clamp(min=1e-20).to(entry.dtype)
        return (groups / scales[..., None]).round().clamp(-127, 127).to(torch.int8).flatten(-2), scales


def _widened(levels: Tensor, scales: Tensor) -> Tensor:
    return (levels.unflatten(-1, (scales.shape[-1], -1)) * scales[..., None]).flatten(-2)


class WindowCache:
    """The last `window - 1` keys and values of each layer: all that a later chunk may see."""

    def __init__(self, window: int) -> None:
        self.window = window
        self.position = 0
        self.layers: dict[int, tuple[Tensor, Tensor]] = {}

    def extend(self, layer: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """Return the kept entries followed by the new ones, all [batch, heads, positions, head_size]."""
        if layer in self.layers:
            kept_keys, kept_values = self.layers[layer]
            keys, values = torch.cat([kept_keys, keys], 2), torch.cat([kept_values, values], 2)
        first = max(0, keys.shape[2] - self.window + 1)
        self.layers[layer] = keys[:, :, first:].clone(), values[:, :, first:].clone()
        return keys, values
