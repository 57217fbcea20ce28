"""The flow-matching sampler: Euler steps from noise to latents, with classifier-free guidance."""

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
    shift: float  # above 1, more of the steps are spent where the noise is high
    training_steps: int  # the DiT's time is the noise level multiplied by this

    def noise_levels(self, steps: int) -> Tensor:
        """The noise level (sigma) before each step and after the last: `steps + 1` values from 1 down to 0."""
        even = torch.linspace(1, 0, steps + 1, dtype=torch.float32, device="cpu")
        return self.shift * even / (1 + (self.shift - 1) * even)


@dataclass(frozen=True, eq=False)
class DenoiseState:
    """All that a step reads and writes. Its tensors are on the DiT's device."""

    latents: Tensor  # [frames, width], updated in place
    step: Tensor  # [1], the index of the next step, updated in place
    times: Tensor  # each step's time embedding
    step_sizes: Tensor  # each step's change of the noise level, which is negative
    guidance: Tensor
    prompts: Sequence[list[TextCache]]  # the caption, then the negative prompt unless guidance is 1

    @classmethod
    def start(
        cls, dit: DiT, noise: Tensor, contexts: Sequence[Tensor], schedule: Schedule, steps: int, guidance: float
    ) -> DenoiseState:
        """The state before the first step. `contexts` holds the text encoder's output for each prompt."""
        device = dit.placement.device
        levels = schedule.noise_levels(steps)
        return cls(
            latents=noise.to(device, copy=True),
            step=torch.zeros(1, dtype=torch.long, device=device),
            times=dit.embed_times(levels[:-1] * schedule.training_steps),
            step_sizes=levels.diff().to(device),
            guidance=torch.tensor(guidance, dtype=torch.float32, device=device),
            prompts=[dit.cache_text(context) for context in contexts],
        )


def starting_noise(seed: int, frames: int, width: int) -> Tensor:
    """Draw [frames, width] in the official code's order. torch's CPU generator uses only a seed's low 32 bits."""
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(width, frames, generator=generator, dtype=torch.float32, device="cpu").T.contiguous()


def step(dit: DiT, state: DenoiseState, on_layer: Callable[[], None] = lambda: None) -> None:
    """Take one Euler step, in place."""
    velocities = dit(state.latents, state.times[state.step], state.prompts, on_layer)
    positive = velocities[0]
    negative = velocities[-1]  # the same one if guidance is 1
    guided = negative + state.guidance * (positive - negative)
    state.latents.addcmul_(state.step_sizes[state.step], guided)
    state.step.add_(1)


def run(dit: DiT, state: DenoiseState, on_progress: OnProgress) -> Tensor:
    """Take all steps, and return the latents on the CPU.

    No CUDA graph is used, because a step's time goes into its large matrix products and not into launching them.
    """
    steps = len(state.step_sizes)
    for index in range(steps):
        # A step can take a minute on a CPU, so it reports, and can be cancelled, after every layer.
        on_layer = partial(on_progress, Progress("generating", index, steps))
        step(dit, state, on_layer)
        # This check forces a GPU sync, which also keeps the host from running so far ahead that Cancel comes late.
        if not state.latents.isfinite().all():
            raise GenerationError.not_finite("The model computed values")
        on_progress(Progress("generating", index + 1, steps))
    return state.latents.cpu()
