"""Everything that a batch of generations knows, as tensors that a step updates in place."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..core.types import Sampling
from ..layers.cache import KVCache
from .sampling import Sampler

NEVER = -(2**30)
WHOLE_HISTORY = 2**29


@dataclass(frozen=True, eq=False)
class Job:
    """One generation as the loop sees it. A row is a text id and one code for each codebook in use."""

    prompt: Tensor  # [rows, channels]
    history: Tensor  # [rows, codebooks]: the codes that count as repeats from the start
    audio_sampling: Sampling
    text_sampling: Sampling
    seed: int
    max_steps: int
    expected_steps: int
    prefix_frames: int = 0  # of a recording that the prompt ends with
    exact_join: bool = False
    later_text: tuple[int, ...] = ()  # ids that are fed beside the frames instead of in the prompt

    @property
    def prefix(self) -> Tensor:
        return self.prompt[len(self.prompt) - self.prefix_frames :]


@dataclass(frozen=True, eq=False)
class DecodeState:
    """The batch is the first axis of every tensor."""

    cache: KVCache
    hidden: Tensor  # [batch, width]: the backbone's last output
    position: Tensor  # where the next row goes in the cache
    steps: Tensor  # rows generated so far
    max_steps: Tensor
    ended: Tensor  # the model chose to stop
    done: Tensor  # ended, or out of steps
    rows: Tensor  # [batch, steps, channels]
    uniforms: Tensor  # [batch, steps, channels]
    last_used: Tensor  # [batch, codebooks, codes with the pad code]: the step that last gave each code
    audio_sampler: Sampler
    text_sampler: Sampler
    own: dict[str, Tensor]  # whatever else the family keeps

    @classmethod
    def start(
        cls, jobs: Sequence[Job], cache: KVCache, hidden: Tensor, codes: int, own: dict[str, Tensor]
    ) -> DecodeState:
        device, channels = hidden.device, jobs[0].prompt.shape[1]
        # One spare row takes what a finished generation still writes.
        length = max(job.max_steps for job in jobs) + 1
        return cls(
            cache=cache,
            hidden=hidden,
            position=torch.tensor([len(job.prompt) for job in jobs], device=device),
            steps=torch.zeros(len(jobs), dtype=torch.long, device=device),
            max_steps=torch.tensor([job.max_steps for job in jobs], device=device),
            ended=torch.zeros(len(jobs), dtype=torch.bool, device=device),
            done=torch.zeros(len(jobs), dtype=torch.bool, device=device),
            rows=torch.zeros(len(jobs), length, channels, dtype=torch.long, device=device),
            uniforms=torch.stack([_uniforms(job, length, channels) for job in jobs]).to(device),
            last_used=torch.stack([_last_used(job.history, codes) for job in jobs]).to(device),
            audio_sampler=Sampler.of([job.audio_sampling for job in jobs], device),
            text_sampler=Sampler.of([job.text_sampling for job in jobs], device),
            own=own,
        )

    @property
    def codebooks(self) -> int:
        return self.rows.shape[2] - 1

    def keep(self, rows: Tensor) -> DecodeState:
        """Only these rows of the batch. This state cannot be used afterwards."""
        self.cache.keep(rows)
        tensors: dict[str, Any] = {name: t[rows] for name, t in vars(self).items() if isinstance(t, Tensor)}
        return replace(
            self,
            audio_sampler=self.audio_sampler.keep(rows),
            text_sampler=self.text_sampler.keep(rows),
            own={name: tensor[rows] for name, tensor in self.own.items()},
            **tensors,
        )

    def slot(self) -> tuple[Tensor, Tensor]:
        """The index of each row's current step in `rows` and `uniforms`."""
        return torch.arange(len(self.steps), device=self.steps.device), self.steps

    def repeated(self, window: int = WHOLE_HISTORY) -> Tensor:
        """[batch, codebooks, codes with the pad code]: which codes the last `window` steps gave."""
        return self.last_used >= (self.steps - window)[:, None, None]

    def record(self, row: Tensor, ends: Tensor) -> None:
        running = ~self.done
        self.rows[self.slot()] = row
        codes = row[:, 1:, None]
        self.last_used.scatter_(2, codes, self.steps[:, None, None].expand_as(codes))
        self.steps.add_(running)
        self.ended.logical_or_(ends & running)
        self.done.logical_or_(ends | (self.steps >= self.max_steps))


def _uniforms(job: Job, length: int, channels: int) -> Tensor:
    """Drawn beforehand, so that they ignore the device and batch mates. NumPy uses all 64 bits of a seed."""
    if job.audio_sampling.temperature == 0:
        return torch.zeros(length, channels, dtype=torch.float32)
    return torch.from_numpy(np.random.default_rng(job.seed).random((length, channels), dtype=np.float32))


def _last_used(history: Tensor, codes: int) -> Tensor:
    return torch.full((history.shape[1], codes), NEVER).scatter_(1, history.T, 0)
