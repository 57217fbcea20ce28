"""Draws a step's choices, with each row's own settings."""

from __future__ import annotations

from dataclasses import dataclass

from torch import Tensor

from ..core.types import Sampling
from ..kernels import sampling
from ..kernels.cuda import operators
from ..kernels.sampling import Settings


@dataclass(frozen=True)
class Sampler:
    settings: Settings
    fused: bool = False  # draw with our CUDA kernel

    def draw(self, logits: Tensor, uniforms: Tensor, repeated: Tensor | None = None) -> Tensor:
        """[batch, channels, choices] to [batch, channels]. The `repeated` choices are penalised."""
        if self.fused and logits.shape[-1] <= operators.MAX_CHOICES:
            return operators.sample(logits, uniforms, repeated, self.settings)
        return sampling.draw(logits, uniforms, repeated, self.settings)


def settings_of(given: Sampling) -> Settings:
    return Settings.of(given.temperature, given.top_p, given.top_k, given.repetition_penalty)
