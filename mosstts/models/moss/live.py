"""Takes whose frames are decoded while the scheduler is still making the next ones."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from ...core.types import Audio, OnProgress, Request, Take
from ...decode.job import Generated, Job
from ...engine.live import LiveBatch, LiveTake
from ...runtime.computing import computing
from ...runtime.plan import CachePlan
from .take_decoder import TakeDecoder, as_take

if TYPE_CHECKING:
    from .engine import MossEngine


class LiveFrames(LiveBatch):
    takes_ahead = 1  # it hides the next prompt's wait. More would slow the take that is being heard

    def __init__(self, engine: MossEngine) -> None:
        self.engine = engine
        self._jobs: set[Job] = set()  # that wait or run
        self._finished: dict[Job, Generated] = {}
        self._budget: CachePlan | None = None

    @property
    def has_room(self) -> bool:
        """Half of the rows stay free for new streams."""
        return len(self._jobs) < self.engine.batch_size // 2

    def add(self, request: Request, on_progress: OnProgress) -> LiveTake:
        engine = self.engine
        with computing():
            request, warnings = engine.prepare(request)
            job = engine.live_job(request, on_progress)
            self._budget = engine.plan_live_cache([*self._jobs, job])
            if engine.scheduler.kept_bytes > self._budget.room:
                engine.scheduler.release()
            engine.scheduler.add(job)
        self._jobs.add(job)
        return FrameTake(self, job, tuple(warnings), on_progress)

    def step(self, on_progress: OnProgress) -> None:
        if not self._jobs or self._budget is None:
            return
        queue = self.engine.queue
        with computing():
            with self.engine.stepping(self._budget, on_progress) as network:
                queue.step(network, on_progress)
            for job, generated in queue.collect(self._jobs):
                self._jobs.remove(job)
                self._finished[job] = generated

    def finished(self, job: Job) -> Generated | None:
        return self._finished.get(job)

    def leave(self, job: Job) -> None:
        self._finished.pop(job, None)
        if job in self._jobs:
            self._jobs.remove(job)
            self.engine.queue.abandon([job])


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
