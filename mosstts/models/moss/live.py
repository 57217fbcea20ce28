"""Takes whose frames are decoded while the scheduler is still making the next ones."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from ...core.types import Audio, OnProgress, Request, Take
from ...decode.job import Generated, Job
from ...engine.live import LiveTake
from ...runtime.computing import computing
from ..live_jobs import LiveJobs
from ..scheduled_engine import as_take
from .take_decoder import TakeDecoder

if TYPE_CHECKING:
    from .engine import MossEngine


class LiveFrames(LiveJobs):
    engine: MossEngine

    def add(self, request: Request, on_progress: OnProgress) -> LiveTake:
        with computing():
            request, warnings = self.engine.prepare(request)
            job = self.engine.live_job(request, on_progress)
            self.start(job)
        return FrameTake(self, job, tuple(warnings), on_progress)


class FrameTake(LiveTake):
    def __init__(self, batch: LiveFrames, job: Job, warnings: tuple[str, ...], on_progress: OnProgress) -> None:
        self.prompt_tokens = len(job.prompt)
        self._batch = batch
        self._engine = batch.engine
        self._job = job
        self._warnings = warnings
        self._on_progress = on_progress
        self._decoder = TakeDecoder(batch.engine, job)
        self._heard_tokens = job.prompt[:0]  # those that the pieces so far were decoded from
        self._pieces: list[Tensor] = [torch.zeros(batch.engine.channels, 0)]

    def read(self, frames: int) -> Audio | None:
        steps = self._engine.extra_steps + self._decoder.frames + frames
        finished = self._batch.finished(self._job)
        with computing():
            generated = finished or self._engine.scheduler.so_far(self._job, steps)
            if generated is None:
                return None
            if not self._goes_on_from_heard(generated):
                self.stop()
                return Audio(self._pieces[0][:, :0], self._engine.sample_rate)
            samples = self._decoder.read(generated, self._on_progress, frames)
            self._heard_tokens = generated.tokens[:steps]
            self._pieces.append(samples)
            if finished and not self._decoder.frames_left(finished):
                self._finish(finished)
        return Audio(samples, self._engine.sample_rate)

    def stop(self) -> Take:
        return self.result or self._finish(Generated(self._heard_tokens, ended=False))

    def _goes_on_from_heard(self, generated: Generated) -> bool:
        """A job that made way for others starts again, and a GPU's rounding may then lead it to other words."""
        return torch.equal(generated.tokens[: len(self._heard_tokens)], self._heard_tokens)

    def _finish(self, generated: Generated) -> Take:
        self._batch.leave(self._job)
        self._decoder = TakeDecoder(self._engine, self._job)  # frees the stream's caches
        audio = Audio(torch.cat(self._pieces, 1), self._engine.sample_rate)
        self._pieces = [audio.samples]
        self.result = as_take(audio, self._job, generated, (*self._warnings, *self._engine.scheduler.warnings))
        return self.result
