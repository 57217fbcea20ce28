"""Merges LoRA adapters into a checkpoint's tensors as they are read, so before they are quantised."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..core.types import OnProgress
from .adapter import Adapter, LowRank, refusal
from .tensors import Tensors


@dataclass(frozen=True)
class Change:
    """What one adapter does to one tensor."""

    adapter: Adapter
    part: LowRank | str  # a name stands for a tensor that was trained whole
    rows_are_inputs: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        tensors = self.adapter.tensors
        if isinstance(self.part, str):
            return tensors.shape(self.part)
        shape = tensors.shape(self.part.up)[0], tensors.shape(self.part.down)[1]
        return shape[::-1] if self.rows_are_inputs else shape

    def add_to(self, merged: Tensor, original: Tensor, rows: Sequence[int] | None) -> None:
        """`merged` is in float32. Both hold only `rows` of the tensor."""
        strength = self.adapter.strength
        if isinstance(self.part, str):
            merged.add_(self._read(self.part, rows) - original, alpha=strength)
            return
        if self.rows_are_inputs:
            left = self._read(self.part.down).T
            left = left if rows is None else left[list(rows)]
            right = self._read(self.part.up).T
        else:
            left = self._read(self.part.up, rows)
            right = self._read(self.part.down)
        merged.add_((left @ right).mul_(strength * self.part.scale))

    def _read(self, name: str, rows: Sequence[int] | None = None) -> Tensor:
        tensors = self.adapter.tensors
        values = tensors.read(name) if rows is None else tensors.read_rows(name, rows)
        values = values.float()
        if not values.isfinite().all():
            reason = f"has values in {name} that are not numbers, so its training failed. Use an earlier checkpoint."
            raise refusal(self.adapter.folder, reason)
        return values


class MergedTensors(Tensors):
    """Each sum is made in float32 and rounded to the type that the checkpoint stores, as PEFT's own merge does."""

    def __init__(self, base: Tensors, changes: Sequence[tuple[str, Change]]) -> None:
        super().__init__(base.path, base._stored, ())
        self._base = base
        self._adapters = list(dict.fromkeys(change.adapter for _, change in changes))
        self._changes: dict[str, list[Change]] = defaultdict(list)
        for name, change in changes:
            self._changes[name].append(change)

    def digest(self, on_progress: OnProgress) -> str:
        adapters = [adapter.fingerprint(on_progress) for adapter in self._adapters]
        return " ".join([self._base.digest(on_progress), *adapters])

    def read(self, name: str) -> Tensor:
        return self._merged(name, super().read(name), None)

    def read_rows(self, name: str, rows: Sequence[int]) -> Tensor:
        return self._merged(name, super().read_rows(name, rows), rows)

    def _merged(self, name: str, original: Tensor, rows: Sequence[int] | None) -> Tensor:
        if name not in self._changes:
            return original
        merged = original.to(torch.float32, copy=True)
        for change in self._changes[name]:
            change.add_to(merged, original, rows)
        return merged.to(original.dtype)
