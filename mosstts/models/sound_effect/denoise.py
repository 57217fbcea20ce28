"""Walks from noise to latents, with classifier-free guidance."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from ...core.errors import GenerationError
from ...core.types import OnProgress, Progress
from .dit import DiT, TextCache


@dataclass(frozen=True)
class Schedule:
    shift: float
    training_steps: int

    def noise_levels(self, steps: int) -> Tensor:
        """From 1 down to 0, in `steps + 1` values."""
        even = torch.linspace(1, 0, steps + 1, dtype=torch.float32, device="cpu")
        return self.shift * even / (1 + (self.shift - 1) * even)


@dataclass(frozen=True, eq=False)
class DenoiseState:
    latents: Tensor  # [frames, width], updated in place
    step: Tensor  # [1], likewise
    times: Tensor
    strides: Tensor
    guidance: Tensor
    prompts: Sequence[list[TextCache]]  # the description, then the negative prompt unless guidance is 1

    @classmethod
    def start(
        cls, dit: DiT, noise: Tensor, contexts: Sequence[Tensor], schedule: Schedule, steps: int, guidance: float
    ) -> DenoiseState:
        device, levels = dit.placement.device, schedule.noise_levels(steps)
        return cls(
            latents=noise.to(device, copy=True),
            step=torch.zeros(1, dtype=torch.long, device=device),
            times=dit.embed_times(levels[:-1] * schedule.training_steps),
            strides=levels.diff().to(device),
            guidance=torch.tensor(guidance, dtype=torch.float32, device=device),
            prompts=[dit.cache_text(context) for context in contexts],
        )


def starting_noise(seed: int, frames: int, width: int) -> Tensor:
    """Drawn as the official code draws it, in which only the low 32 bits of a seed count."""
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(width, frames, generator=generator, dtype=torch.float32, device="cpu").T.contiguous()


def step(dit: DiT, state: DenoiseState, on_layer: Callable[[], None] = lambda: None) -> None:
    velocities = dit(state.latents, state.times[state.step], state.prompts, on_layer)
    wanted, unwanted = velocities[0], velocities[-1]
    state.latents.addcmul_(state.strides[state.step], unwanted + state.guidance * (wanted - unwanted))
    state.step.add_(1)


def run(dit: DiT, state: DenoiseState, on_progress: OnProgress) -> Tensor:
    """Every step, without a CUDA graph: a step is bound by its large products, not by their launches."""
    steps = len(state.strides)
    for done in range(steps):
        # A step can take a minute on a CPU, so it reports after every layer.
        step(dit, state, partial(on_progress, Progress("generating", done, steps)))
        # This check also keeps the host from running so far ahead of a GPU that Cancel would come late.
        if not state.latents.isfinite().all():
            raise GenerationError.not_finite("The model computed values")
        on_progress(Progress("generating", done + 1, steps))
    return state.latents.cpu()
