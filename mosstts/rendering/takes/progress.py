"""One progress bar for a whole render, with the segment and the time left."""

import time
from collections.abc import Sequence

from ...core.types import WAITING_STAGES, OnProgress, Progress
from .segments import Segment

BAR_STEPS = 10000
GENERATING_SHARE = 0.9  # of the work, which is not complete until its takes are decoded and accepted
MIN_SECONDS_FOR_ESTIMATE = 2


class RenderProgress:
    """Turns the engine's progress into the render's. Work is counted in expected seconds of audio.

    A render of one segment shows the engine's own stages instead.
    """

    def __init__(self, on_progress: OnProgress) -> None:
        self._on_progress = on_progress
        self._segment_count = 0
        self._finished_count = 0
        self._total_work = 0.0
        self._finished_work = 0.0
        self._resumed_work = 0.0
        self._work_before_call = 0.0
        self._call_work = 0.0
        self._shown_work = 0.0  # never goes back, not even for a retry
        self._elapsed_seconds = 0.0  # without downloading and loading
        self._last_report = time.monotonic()

    def expect(self, segments: Sequence[Segment]) -> None:
        """Adds segments to the work ahead."""
        self._segment_count += len(segments)
        self._total_work += sum(segment.seconds for segment in segments)

    def start_call(self, segments: Sequence[Segment]) -> None:
        """Notes the segments of the engine's next call. Its "generating" reports cover all of them together."""
        self._work_before_call = self._finished_work
        self._call_work = sum(segment.seconds for segment in segments)

    def finish(self, segment: Segment, was_resumed: bool) -> None:
        self._finished_count += 1
        self._finished_work += segment.seconds
        if was_resumed:
            self._resumed_work += segment.seconds
        self(Progress("speaking", 1, 1))

    def __call__(self, progress: Progress) -> None:
        self._count_time(progress)
        if progress.stage in WAITING_STAGES or self._segment_count <= 1:
            self._on_progress(progress)
            return
        work = self._finished_work
        if progress.stage == "generating":
            generated_share = progress.done / max(progress.total, 1)
            work = max(work, self._work_before_call + GENERATING_SHARE * generated_share * self._call_work)
        self._shown_work = min(self._total_work, max(self._shown_work, work))
        done = round(BAR_STEPS * self._shown_work / self._total_work)
        self._on_progress(Progress("speaking", done, BAR_STEPS, note=self._note()))

    def _count_time(self, progress: Progress) -> None:
        now = time.monotonic()
        if progress.stage not in WAITING_STAGES:
            self._elapsed_seconds += now - self._last_report
        self._last_report = now

    def _note(self) -> str:
        position = f"segment {min(self._finished_count + 1, self._segment_count)} of {self._segment_count}"
        generated_work = self._shown_work - self._resumed_work
        if generated_work <= 0 or self._elapsed_seconds <= MIN_SECONDS_FOR_ESTIMATE:
            return position
        seconds_left = self._elapsed_seconds * (self._total_work - self._shown_work) / generated_work
        return f"{position}, {_rough_duration(seconds_left)} left"


def _rough_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    if hours:
        return f"{hours} h {minutes} min"
    return f"{minutes} min"
