"""What a render gives back, and the figures behind its report."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from ..core.cues import Cue, delayed, to_srt
from ..core.types import WAITING_STAGES, Audio, OnProgress, Progress, Stage
from ..engine.base import Engine
from . import preview
from .take_list import ListedTake, takes_json
from .timeline import Timeline

MIN_MEASURED_SECONDS = 1e-6  # a rate is never divided by zero


@dataclass(frozen=True)
class Rendering:
    """The result of a render."""

    audio: Audio  # empty if the `write` option received it
    cues: tuple[Cue, ...]
    summary: str  # a fact on each line, the speed last
    warnings: tuple[str, ...]  # doubtful takes first. One that names an input is a `Message`
    tracks: dict[str, Audio] = field(default_factory=dict)  # of a script, by character
    segments: tuple[ListedTake, ...] = ()
    is_plan: bool = False  # from `plan_only`: there is no audio, and the segments' times are estimates
    left_out: tuple[str, ...] = ()  # of a plan: what would not be spoken, each as "kind: text"
    video: object = None  # of a dub: the dubbed video, in the form of the front end that made it

    def with_left_out(self, more: Iterable[str]) -> "Rendering":
        """Adds what a reader dropped before the text was planned. Only a plan lists that."""
        return replace(self, left_out=(*more, *self.left_out)) if self.is_plan else self

    def delayed(self, seconds: float) -> "Rendering":
        """With the times of a file in which the speech starts that much later."""
        segments = tuple(
            replace(each, start=max(each.start + seconds, 0), end=max(each.end + seconds, 0)) for each in self.segments
        )
        return replace(self, cues=tuple(delayed(self.cues, seconds)), segments=segments)

    def with_warnings(self, more: Iterable[str]) -> "Rendering":
        return replace(self, warnings=(*self.warnings, *more))

    @property
    def subtitles(self) -> str:
        """The cues as SRT."""
        return to_srt(self.cues)

    @property
    def takes(self) -> str:
        """The segments as JSON."""
        return takes_json(self.segments)

    @property
    def plan(self) -> str:
        """A line for each segment of a plan, and for each thing that is left out. A real render has none."""
        if not self.is_plan:
            return ""
        return "\n".join([*preview.segment_lines(self.segments), *preview.left_out_lines(self.left_out)])

    @property
    def report(self) -> str:
        """The warnings, then the summary, and then the lines of a plan."""
        warning_lines = [f"Warning: {warning}" for warning in self.warnings]
        return "\n".join(filter(None, [*warning_lines, self.summary, self.plan]))


class Stopwatch:
    """Passes progress on, and counts the time before each report towards that report's stage."""

    def __init__(self, on_progress: OnProgress) -> None:
        self.seconds: dict[str, float] = defaultdict(float)  # by stage
        self._on_progress = on_progress
        self._last_lap = time.perf_counter()

    def __call__(self, progress: Progress) -> None:
        self.lap(progress.stage)
        self._on_progress(progress)

    def lap(self, stage: Stage) -> None:
        """Counts the time since the last lap towards `stage`."""
        now = time.perf_counter()
        self.seconds[stage] += now - self._last_lap
        self._last_lap = now

    def skip(self) -> None:
        """Counts the time since the last lap towards nothing."""
        self._last_lap = time.perf_counter()


class RenderStats:
    """Collects everything that goes into a render's report. Each warning is kept once, however often it is given."""

    def __init__(self, on_progress: OnProgress) -> None:
        self.stopwatch = Stopwatch(on_progress)
        self.settings = ""
        self.takes = 0  # that were kept, resumed ones included
        self.resumed_takes = 0
        self.retries = 0
        self.steps = 0  # that the model made in this run
        self.prompt_tokens = 0  # that it read; only a stream counts them
        self.generated_seconds = 0.0  # of the audio that was made in this run
        self.speakers_line: str | None = None  # the tracks of a script, or the speakers of a dub
        self.notes: list[str] = []  # further lines of the summary
        self.segments: list[ListedTake] = []  # those that no result has listed yet
        self._doubts: list[str] = []
        self._warnings: list[str] = []

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self._doubts + self._warnings))

    def warn(self, *warnings: str) -> None:
        self._warnings += [warning for warning in warnings if not self._is_known(warning)]

    def doubt(self, warning: str) -> None:
        """Warns of a take that may be bad. Doubts come before all other warnings."""
        self._doubts.append(warning)

    def rescale_segments(self, count: int, factor: float) -> None:
        """Notes that the last `count` segments were together made `factor` times as long."""
        origin = self.segments[-count].start
        self.segments[-count:] = [
            replace(each, start=origin + (each.start - origin) * factor, end=origin + (each.end - origin) * factor)
            for each in self.segments[-count:]
        ]

    def announce_warnings(self, on_progress: OnProgress) -> None:
        """Reports the warnings so far, so that the user can cancel before any download or work."""
        if self.warnings:
            on_progress(Progress("checking", 0, 1, warnings=self.warnings))

    def rendering(self, engine: Engine, mode: str, seed: int, timeline: Timeline) -> Rendering:
        """The result of a render whose audio and cues are on `timeline`."""
        # An engine that opened its model during the render may have more to say than it had before.
        self.warn(*engine.warnings)
        lines = [
            self.speakers_line,
            f"Takes: {self.takes}, with {self.retries} retries; {self.resumed_takes} from an earlier run",
            *self.notes,
            f"Model: {engine.description}",
            f"Settings: {mode}, seed {seed}, {self.settings}",
            f"Length: {timeline.seconds:.2f} s at {timeline.rate} Hz",
            self._speed_line(),
        ]
        summary = "\n".join(filter(None, lines))
        segments = tuple(self.segments)
        self.segments.clear()
        return Rendering(timeline.audio(), tuple(timeline.cues), summary, self.warnings, segments=segments)

    def plan(
        self, engine: Engine, segments: Sequence[ListedTake], seconds: float, left_out: Iterable[str] = ()
    ) -> Rendering:
        """The result of `plan_only`, for a render that should last `seconds`."""
        lines = [preview.summary_line(segments, seconds), self.speakers_line, f"Model: {engine.description}"]
        summary = "\n".join(filter(None, lines))
        no_audio = Timeline(engine.sample_rate, engine.channels).audio()
        return Rendering(
            no_audio, (), summary, self.warnings, segments=tuple(segments), is_plan=True, left_out=tuple(left_out)
        )

    def real_time(self, audio_seconds: float) -> str:
        """How fast that much audio was made, in words."""
        seconds = self.stopwatch.seconds
        waiting = sum(seconds[stage] for stage in WAITING_STAGES)
        working = max(sum(seconds.values()) - waiting, MIN_MEASURED_SECONDS)
        return f"{audio_seconds / working:.2f}x real time ({working:.1f} s, and {waiting:.1f} s to load)"

    def _is_known(self, warning: str) -> bool:
        """Takes stored by version 0.1.0 repeat the request's warnings, without the advice that now ends them."""
        return any(known.startswith(warning) for known in self._warnings)

    def _speed_line(self) -> str | None:
        if not self.steps:
            return None
        generating = max(self.stopwatch.seconds["generating"], MIN_MEASURED_SECONDS)
        return f"Speed: {self.steps / generating:.1f} steps a second, {self.real_time(self.generated_seconds)}"
