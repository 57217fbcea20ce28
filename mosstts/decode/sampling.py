"""Draws a step's choices, with each row's own settings."""

from __future__ import annotations

from dataclasses import dataclass

from torch import Tensor

from ..core.types import Sampling
from ..kernels import sampling, wide_sampling
from ..kernels.cpu import probe as cpu_probe
from ..kernels.cpu import sampling as cpu_sampling
from ..kernels.cuda import operators
from ..kernels.sampling import Settings
from ..kernels.wide_sampling import Rules


@dataclass(frozen=True)
class Sampler:
    settings: Settings
    fused: bool = False  # draw with our CUDA kernel

    def draw(self, logits: Tensor, uniforms: Tensor, repeated: Tensor | None = None) -> Tensor:
        """[batch, channels, choices] to [batch, channels]. The `repeated` choices are penalised."""
        if self.fused and logits.shape[-1] <= operators.MAX_CHOICES:
            return operators.sample(logits, uniforms, repeated, self.settings)
        library = cpu_probe.library() if logits.is_cpu else None
        if library is not None and cpu_sampling.takes_choices(logits.shape[-1]):
            return cpu_sampling.draw(library, logits, uniforms, repeated, self.settings)
        return sampling.draw(logits, uniforms, repeated, self.settings)

    def draw_by(self, rules: Rules, logits: Tensor, uniforms: Tensor, repeated: Tensor) -> Tensor:
        """[batch, choices] to [batch], for a model with one large codebook and rules of its own."""
        if logits.shape[-1] <= wide_sampling.MAX_CHOICES:
            if self.fused:
                return operators.sample_wide(logits, uniforms, repeated, self.settings, rules)
            library = cpu_probe.library() if logits.is_cpu else None
            if library is not None:
                return cpu_sampling.draw_wide(library, logits, uniforms, repeated, self.settings, rules)
        return wide_sampling.draw(logits, uniforms, repeated, self.settings, rules)


def settings_of(given: Sampling) -> Settings:
    return Settings.of(given.temperature, given.top_p, given.top_k, given.repetition_penalty)
