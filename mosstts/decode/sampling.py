"""Penalty, temperature, top-k, top-p and the draw, with every setting a tensor on the device."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..core.types import Sampling
from ..layers.fusing import fusible

COLDEST = 1e-5


@dataclass(frozen=True)
class Sampler:
    """Each field is [batch, 1, 1]. A Python number would be frozen into a captured graph."""

    temperature: Tensor
    top_p: Tensor
    last_place: Tensor  # top-k, less one
    penalty: Tensor

    @classmethod
    def of(cls, settings: Sequence[Sampling], device: torch.device) -> Sampler:
        def column(values: list[float] | list[int], dtype: torch.dtype = torch.float32) -> Tensor:
            return torch.tensor(values, dtype=dtype, device=device)[:, None, None]

        return cls(
            temperature=column([max(row.temperature, COLDEST) for row in settings]),
            # Above 1, so that rounding in the running sum cannot cut the tail when top-p is off.
            top_p=column([row.top_p if row.top_p < 1 else 2.0 for row in settings]),
            last_place=column([row.top_k - 1 for row in settings], torch.long),
            penalty=column([row.repetition_penalty or 1.0 for row in settings]),
        )

    def keep(self, rows: Tensor) -> Sampler:
        return Sampler(self.temperature[rows], self.top_p[rows], self.last_place[rows], self.penalty[rows])

    def penalised(self, logits: Tensor, repeated: Tensor) -> Tensor:
        return _penalised(logits, repeated, self.penalty)

    def rank(self, logits: Tensor, repeated: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """From [batch, channels, choices]: the unnormalised chances, best first, and the choice behind each."""
        logits = logits.float() if repeated is None else self.penalised(logits, repeated)
        ranked, choices = logits.sort(dim=-1, descending=True, stable=True)
        return _chances(ranked, self.temperature, self.last_place, self.top_p), choices

    def draw(self, logits: Tensor, uniforms: Tensor, repeated: Tensor | None = None) -> Tensor:
        """Pick [batch, channels] by cumulative chance. A uniform of 0 picks the best, which is how greedy works."""
        return _pick(*self.rank(logits, repeated), uniforms)


@fusible
def _penalised(logits: Tensor, repeated: Tensor, penalty: Tensor) -> Tensor:
    logits = logits.float()
    return torch.where(repeated, torch.where(logits > 0, logits / penalty, logits * penalty), logits)


@fusible
def _chances(ranked: Tensor, temperature: Tensor, last_place: Tensor, top_p: Tensor) -> Tensor:
    least = ranked.gather(-1, last_place.clamp(max=ranked.shape[-1] - 1).expand(-1, ranked.shape[1], 1))
    chances = (ranked / temperature).masked_fill_(ranked < least, -torch.inf).softmax(-1)
    return chances.masked_fill_(chances.cumsum(-1).sub_(chances) > top_p, 0)


@fusible
def _pick(chances: Tensor, choices: Tensor, uniforms: Tensor) -> Tensor:
    running = chances.cumsum(-1)
    total = running[..., -1:]
    place = (running <= uniforms[..., None] * total).logical_and_(running < total).sum(-1, keepdim=True)
    return choices.gather(-1, place)[..., 0]
