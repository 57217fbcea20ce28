"""One bar for a whole render, with the segment and the time left."""

import time

from ...core.types import WAITING_STAGES, OnProgress, Progress

BAR_STEPS = 10000


class RenderProgress:
    """Work is counted in expected frames. A render of one segment shows the engine's own stages instead."""

    def __init__(self, on_progress: OnProgress) -> None:
        self._on_progress = on_progress
        self._segments = self._finished = 0
        self._frames = self._done = self._resumed = self._running = self._shown = self._seconds = 0.0
        self._last = time.monotonic()

    def expect(self, segments: int, frames: float) -> None:
        self._segments += segments
        self._frames += frames

    def start(self, frames: float) -> None:
        """The engine is about to generate this much at once."""
        self._running = frames

    def finish(self, frames: float, resumed: bool) -> None:
        self._finished += 1
        self._done += frames
        self._resumed += frames * resumed
        self(Progress("speaking", 1, 1))

    def __call__(self, progress: Progress) -> None:
        now, is_waiting = time.monotonic(), progress.stage in WAITING_STAGES
        self._seconds, self._last = self._seconds + (0 if is_waiting else now - self._last), now
        if is_waiting or self._segments <= 1:
            self._on_progress(progress)
            return
        under_way = self._running * progress.done / max(progress.total, 1) if progress.stage == "generating" else 0
        self._shown = min(self._frames, max(self._shown, self._done + 0.8 * under_way))
        note = f"segment {min(self._finished + 1, self._segments)} of {self._segments}"
        if (made := self._shown - self._resumed) > 0 and self._seconds > 2:
            note += f", {_roughly(self._seconds * (self._frames - self._shown) / made)} left"
        self._on_progress(Progress("speaking", round(BAR_STEPS * self._shown / self._frames), BAR_STEPS, note=note))


def _roughly(seconds: float) -> str:
    minutes = round(seconds / 60)
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{minutes} min" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"
