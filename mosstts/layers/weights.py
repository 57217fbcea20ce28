"""Hands a module its weights while it is being built, one tensor at a time.

Constructing a module is loading it. On the `meta` device the same constructor reads nothing, which checks a
checkpoint's names and shapes and gives the module's size before any memory is spent.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import torch
from torch import Tensor

from .linear import Linear
from .placement import Placement

Shape = tuple[int, ...]


class TensorSource(Protocol):
    def __contains__(self, name: str) -> bool: ...
    def require(self, name: str, shape: Shape) -> None: ...
    def read(self, name: str) -> Tensor: ...
    def read_rows(self, name: str, rows: Sequence[int]) -> Tensor: ...


@dataclass(frozen=True)
class StoredTable:
    """A table that stays on disk, because only a few of its rows are ever needed."""

    source: TensorSource
    name: str
    width: int

    def rows(self, ids: Sequence[int], device: torch.device, dtype: torch.dtype) -> Tensor:
        if device.type == "meta":
            return torch.empty(len(ids), self.width, device=device, dtype=dtype)
        return self.source.read_rows(self.name, ids).to(device, dtype)


@dataclass(frozen=True)
class Weights:
    source: TensorSource
    placement: Placement
    on_tensor: Callable[[], None] = lambda: None
    prefix: str = ""
    claimed: set[str] = field(default_factory=set)

    def __truediv__(self, name: str | int) -> Weights:
        return replace(self, prefix=f"{self.prefix}{name}.")

    def __contains__(self, name: str) -> bool:
        return self.prefix + name in self.source

    def in_float32(self) -> Weights:
        return replace(self, placement=self.placement.in_float32())

    def tensor(self, name: str, *shape: int, dtype: torch.dtype | None = None) -> Tensor:
        full_name = self._claim(name, shape)
        device, dtype = self.placement.device, dtype or self.placement.dtype
        if device.type == "meta":
            return torch.empty(shape, device=device, dtype=dtype)
        return self.source.read(full_name).to(device, dtype)

    def table(self, name: str, rows: int, width: int) -> StoredTable:
        return StoredTable(self.source, self._claim(name, (rows, width)), width)

    def rows(self, name: str, rows: int, width: int, ids: Sequence[int]) -> Tensor:
        return self.table(name, rows, width).rows(ids, self.placement.device, self.placement.dtype)

    def linear(self, outputs: Mapping[str, int], inputs: int, bias: bool = False) -> Linear:
        """One layer that computes the named projections side by side."""
        storage = self.placement.storage
        weight = _join([self.tensor(f"{name}.weight", size, inputs, dtype=storage) for name, size in outputs.items()])
        biases = _join([self.tensor(f"{name}.bias", size) for name, size in outputs.items()]) if bias else None
        return Linear(weight, biases)

    def constant(self, values: Sequence[int]) -> Tensor:
        return torch.tensor(values, device=self.placement.device)

    def _claim(self, name: str, shape: Shape) -> str:
        full_name = self.prefix + name
        self.source.require(full_name, shape)
        self.claimed.add(full_name)
        self.on_tensor()
        return full_name


def _join(tensors: list[Tensor]) -> Tensor:
    return tensors[0] if len(tensors) == 1 else torch.cat(tensors)
