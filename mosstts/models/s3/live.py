"""Streamed takes of a model whose flow needs all of a take's tokens, so that each take is one piece."""

import torch

from ...core.types import Audio, OnProgress, Request, Take
from ...decode.job import Generated, Job
from ...engine.live import LiveTake
from ...runtime.computing import computing
from ..live_jobs import LiveJobs
from ..scheduled_engine import as_take


class LiveSentences(LiveJobs):
    """Takes join the running batch at any step, where `WholeTakes` would make them wait for its end."""

    def add(self, request: Request, on_progress: OnProgress) -> LiveTake:
        with computing():
            request, warnings = self.engine.prepare(request)
            (job,) = self.engine.build_jobs([request], on_progress)
            self.start(job)
        return SentenceTake(self, request, job, tuple(warnings), on_progress)


class SentenceTake(LiveTake):
    def __init__(
        self, batch: LiveSentences, request: Request, job: Job, warnings: tuple[str, ...], on_progress: OnProgress
    ) -> None:
        self.prompt_tokens = len(job.prompt)
        self._batch = batch
        self._request = request
        self._job = job
        self._warnings = warnings
        self._on_progress = on_progress

    def read(self, frames: int) -> Audio | None:
        generated = self._batch.finished(self._job)
        if generated is None:
            return None
        engine = self._batch.engine
        warnings = (*self._warnings, *engine.scheduler.warnings)
        with computing():
            self.result = engine.take(self._request, self._job, generated, warnings, self._on_progress)
        self._batch.leave(self._job)
        return self.result.audio

    def stop(self) -> Take:
        self._batch.leave(self._job)
        if self.result is None:
            silence = Audio(torch.zeros(1, 0), self._batch.engine.sample_rate)
            self.result = as_take(silence, self._job, Generated(self._job.prompt[:0], ended=False), self._warnings)
        return self.result
