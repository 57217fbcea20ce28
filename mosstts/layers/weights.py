"""Hands a module its weights while it is being built, one tensor at a time.

Constructing a module is loading it. On the `meta` device the same constructor reads nothing, which checks a
checkpoint's names and shapes and gives the module's size before any memory is spent.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Protocol

import torch
from torch import Tensor

from ..kernels import selection
from ..kernels.cuda import probe as cuda_probe
from ..kernels.joining import concatenate
from ..kernels.linear import Linear
from ..kernels.placement import QUANTIZED, Placement
from ..kernels.quantized import GROUP, Form, Int4, Int8, Matrix, stacked

Shape = tuple[int, ...]


class TensorSource(Protocol):
    @property
    def dtype(self) -> torch.dtype: ...
    def __contains__(self, name: str) -> bool: ...
    def shape(self, name: str) -> Shape: ...
    def require(self, name: str, shape: Shape, packed: bool = False) -> None: ...
    def read(self, name: str) -> Tensor: ...
    def read_rows(self, name: str, rows: Sequence[int]) -> Tensor: ...


@dataclass(frozen=True)
class StoredTable:
    """A table that stays on disk, because only a few of its rows are ever needed."""

    source: TensorSource
    name: str
    width: int

    def rows(self, ids: Sequence[int], device: torch.device, dtype: torch.dtype) -> Tensor:
        if device.type == "meta" or not ids:
            return torch.empty(len(ids), self.width, device=device, dtype=dtype)
        return self.source.read_rows(self.name, ids).to(device, dtype)


@dataclass(frozen=True)
class Weights:
    """The tensors under `prefix`. `weights / "layers" / 0` goes down into a checkpoint's names."""

    source: TensorSource
    placement: Placement
    on_tensor: Callable[[], None] = lambda: None  # called before each read, for progress and Cancel
    prefix: str = ""
    claimed: set[str] = field(default_factory=set)  # the names that were asked for

    def __truediv__(self, name: str | int) -> Weights:
        return replace(self, prefix=f"{self.prefix}{name}.")

    def __contains__(self, name: str) -> bool:
        return self.prefix + name in self.source

    def shape(self, name: str) -> Shape:
        """A stored tensor's shape, for a model that has no config."""
        return self.source.shape(self.prefix + name)

    def count(self, pattern: str, first: int = 0) -> int:
        """How many layers a stack has. `pattern` names a tensor of each, with {} for the layer's number."""
        return count_layers(self, pattern, first)

    @property
    def uses_cuda_kernels(self) -> bool:
        return cuda_probe.serves(self.placement)

    def in_float32(self) -> Weights:
        return replace(self, placement=self.placement.in_float32())

    def at_least_int8(self) -> Weights:
        return replace(self, placement=self.placement.at_least_int8())

    def tensor(self, name: str, *shape: int, dtype: torch.dtype | None = None) -> Tensor:
        full_name = self._claim(name, shape, packed=dtype == torch.uint8)
        device = self.placement.device
        dtype = dtype or self.placement.dtype
        if device.type == "meta":
            return torch.empty(shape, device=device, dtype=dtype)
        return self.source.read(full_name).to(device, dtype)

    def table(self, name: str, rows: int, width: int) -> StoredTable:
        return StoredTable(self.source, self._claim(name, (rows, width)), width)

    def rows(self, name: str, rows: int, width: int, ids: Sequence[int]) -> Tensor:
        return self.table(name, rows, width).rows(ids, self.placement.device, self.placement.dtype)

    def linear(self, outputs: Mapping[str, int], inputs: int, bias: bool = False, transposed: bool = False) -> Linear:
        """One layer that computes the named projections side by side. A `transposed` one is [inputs, outputs]."""
        biases = None
        if bias:
            biases = concatenate([self.tensor(f"{name}.bias", size) for name, size in outputs.items()])
        parts = {f"{name}.weight": size for name, size in outputs.items()}
        if transposed:
            return self._transposed_linear(parts, inputs, biases)
        is_calibrated = any(f"{name}.pairs" in self for name in parts)
        if not is_calibrated:
            read = partial(self._stacked_rows, parts, inputs)
            layer = selection.packed_linear(
                self._form(inputs), (sum(parts.values()), inputs), read, biases, self.placement
            )
            if layer is not None:
                return layer
        matrix = _join([self._matrix(name, size, inputs) for name, size in parts.items()])
        return selection.linear(matrix, biases, self.placement)

    def head(self, rows: Tensor, bias: Tensor | None = None) -> Linear:
        """An output layer from rows that were read already. It is never quantised, because that ends takes early."""
        outputs, inputs = rows.shape
        dtype = self._dense_dtype
        layer = selection.packed_linear(
            dtype, (outputs, inputs), lambda start, stop: rows[start:stop], bias, self.placement
        )
        return selection.linear(rows.to(dtype), bias, self.placement) if layer is None else layer

    def constant(self, values: Sequence[int]) -> Tensor:
        return torch.tensor(values, device=self.placement.device)

    @property
    def _dense_dtype(self) -> torch.dtype:
        """The type in which a large matrix is read."""
        storage = self.placement.storage
        if storage == "float32" and self.placement.lossless_fp16:
            return self.source.dtype
        return torch.bfloat16 if storage in QUANTIZED else getattr(torch, storage)

    def _form(self, inputs: int) -> Form:
        """How a large matrix with so many inputs is held."""
        storage = self.placement.storage
        if storage not in QUANTIZED:
            return self._dense_dtype
        return Int4 if storage == "int4" and inputs % GROUP == 0 else Int8

    def _matrix(self, name: str, outputs: int, inputs: int) -> Matrix:
        if f"{name}.pairs" in self:
            return self._calibrated_matrix(name, outputs, inputs)
        weight = self.tensor(name, outputs, inputs, dtype=self._dense_dtype)
        form = self._form(inputs)
        return weight if isinstance(form, torch.dtype) else form.rounded(weight)

    def _transposed_linear(self, parts: Mapping[str, int], inputs: int, bias: Tensor | None) -> Linear:
        """Such a matrix is read whole, because each output's weights are spread over all of it."""
        weight = _join([self.tensor(name, inputs, size, dtype=self._dense_dtype).T for name, size in parts.items()])
        form = self._form(inputs)
        shape = (len(weight), inputs)
        layer = selection.packed_linear(form, shape, lambda start, stop: weight[start:stop], bias, self.placement)
        if layer is not None:
            return layer
        weight = weight.contiguous()
        return selection.linear(weight if isinstance(form, torch.dtype) else form.rounded(weight), bias, self.placement)

    def _stacked_rows(self, parts: Mapping[str, int], inputs: int, start: int, stop: int) -> Tensor:
        """Rows `start` to `stop` of the matrix that has those of each named part in turn."""
        pieces = []
        first = 0
        for name, size in parts.items():
            rows = range(max(start - first, 0), min(stop - first, size))
            first += size
            if not rows:
                continue
            if rows.start == 0:
                self._claim(name, (size, inputs))
            pieces.append(self.source.read_rows(self.prefix + name, rows))
        return _join(pieces)

    def _calibrated_matrix(self, name: str, outputs: int, inputs: int) -> Int4:
        """A matrix as `mosstts quantize` stores it."""
        return Int4(
            pairs=self.tensor(f"{name}.pairs", outputs, inputs // 2, dtype=torch.uint8),
            scales=self.tensor(f"{name}.scales", outputs, inputs // GROUP, dtype=torch.bfloat16),
            middles=self.tensor(f"{name}.middles", outputs, inputs // GROUP, dtype=torch.bfloat16),
        )

    def _claim(self, name: str, shape: Shape, packed: bool = False) -> str:
        full_name = self.prefix + name
        self.source.require(full_name, shape, packed)
        self.claimed.add(full_name)
        self.on_tensor()
        return full_name


def count_layers(tensors: TensorSource | Weights, pattern: str, first: int = 0) -> int:
    return next(n for n in itertools.count() if pattern.format(first + n) not in tensors)


def _join(pieces: list[Any]) -> Any:
    if len(pieces) == 1:
        return pieces[0]
    return concatenate(pieces) if isinstance(pieces[0], Tensor) else stacked(pieces)
