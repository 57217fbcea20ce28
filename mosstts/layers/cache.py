"""Keys and values of earlier positions."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class CacheShape:
    layers: int
    heads: int
    head_size: int
    dtype: torch.dtype

    @property
    def bytes_per_position(self) -> int:
        return 2 * self.layers * self.heads * self.head_size * self.dtype.itemsize


class KVCache:
    """A [batch, heads, capacity, head_size] tensor for each layer's keys, and one for its values.

    A step attends over the first `span` positions. Only the host changes it, between steps.
    """

    def __init__(self, shape: CacheShape, batch: int, capacity: int, device: torch.device) -> None:
        size = (batch, shape.heads, capacity, shape.head_size)
        # Zeros, because a masked NaN still poisons attention.
        self.keys = [torch.zeros(size, device=device, dtype=shape.dtype) for _ in range(shape.layers)]
        self.values = [torch.zeros(size, device=device, dtype=shape.dtype) for _ in range(shape.layers)]
        self.dtype = shape.dtype
        self.span = capacity

    @property
    def capacity(self) -> int:
        return self.keys[0].shape[2]

    def grow(self, capacity: int) -> None:
        """Layer by layer, so that the old cache and the new one never exist together."""
        extra = capacity - self.capacity
        for tensors in (self.keys, self.values):
            for layer in range(len(tensors)):
                tensors[layer] = torch.nn.functional.pad(tensors[layer], (0, 0, 0, extra))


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
