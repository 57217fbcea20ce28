"""What a render gives back, and the figures behind its report."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from ..core.cues import Cue, to_srt
from ..core.types import WAITING_STAGES, Audio, OnProgress, Progress
from ..engine.base import Engine


@dataclass(frozen=True)
class Rendering:
    audio: Audio  # empty where `write` took it
    cues: tuple[Cue, ...]
    summary: str
    warnings: tuple[str, ...]
    tracks: dict[str, Audio] = field(default_factory=dict)  # of a script, by character

    def with_warnings(self, more: Iterable[str]) -> "Rendering":
        return replace(self, warnings=(*self.warnings, *more))

    @property
    def subtitles(self) -> str:
        return to_srt(self.cues)

    @property
    def report(self) -> str:
        return "\n".join([self.summary, *(f"Warning: {warning}" for warning in self.warnings)])


class Stopwatch:
    """Passes progress on, and counts the seconds that lead up to each stage's reports."""

    def __init__(self, on_progress: OnProgress) -> None:
        self.seconds: dict[str, float] = {}
        self._on_progress = on_progress
        self._last = time.perf_counter()

    def __call__(self, progress: Progress) -> None:
        now = time.perf_counter()
        self.seconds[progress.stage] = self.seconds.get(progress.stage, 0.0) + now - self._last
        self._last = now
        self._on_progress(progress)


class RenderStats:
    def __init__(self, on_progress: OnProgress) -> None:
        self.stopwatch = Stopwatch(on_progress)
        self.settings = ""
        self.segments = self.resumed = self.retries = self.steps = 0
        self.made_seconds = 0.0
        self.notes: list[str] = []  # further lines of the summary
        self._warnings: dict[str, None] = {}

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(self._warnings)

    def warn(self, *warnings: str) -> None:
        self._warnings.update(dict.fromkeys(warnings))

    def announce_warnings(self, on_progress: OnProgress) -> None:
        """Reports the warnings so far, so that the user can cancel before any download or work."""
        if self.warnings:
            on_progress(Progress("checking", 0, 1, warnings=self.warnings))

    def summary(self, engine: Engine, mode: str, seed: int, seconds: float, rate: int) -> str:
        times = self.stopwatch.seconds
        waiting = sum(times.get(stage, 0.0) for stage in WAITING_STAGES)
        working = max(sum(times.values()) - waiting, 1e-6)
        lines = [
            f"Model: {engine.description}",
            f"Settings: {mode}, seed {seed}, {self.settings}",
            f"Length: {seconds:.2f} s at {rate} Hz",
            f"Speed: {self.steps / max(times.get('generating', 0.0), 1e-6):.1f} steps a second, "
            f"{self.made_seconds / working:.2f}x real time ({working:.1f} s, and {waiting:.1f} s to load)",
            f"Takes: {self.segments}, with {self.retries} retries; {self.resumed} from an earlier run",
        ]
        return "\n".join(line for line in lines + self.notes if self.steps or not line.startswith("Speed"))
