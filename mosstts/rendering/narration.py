"""Speaks a plan from start to end. Plain text, dialogue, scripts and books all come through here."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from ..audio.loudness import loudness
from ..audio.signal import conform
from ..core.errors import InputError
from ..core.types import FRAMES_PER_SECOND, LOUDNESS_RANGE, Audio, Request, Voice
from ..engine.base import Engine
from ..engine.validation import TEXT_INPUTS
from ..text.spoken import Pronunciations
from .cues import sentence_cues
from .options import Options
from .preparing import prepare, speaks_by_turns
from .report import Rendering
from .takes.casting import Role
from .takes.recorder import TakeRecorder
from .takes.segments import Plan, Segment, share_duration
from .timeline import Timeline, polished, report_doubt, require_memory, require_sound

CLOSING_PAUSE = 0.1
USUAL_PACES = (0.5, 1.5)  # the durations that the makers allow, as multiples of the text's own

# Told of each segment: its role, where it starts in seconds, and its audio.
OnSegment = Callable[[Role, float, Audio], None]


class Narration:
    def __init__(
        self, engine: Engine, request: Request, options: Options, voices: Mapping[Role, Voice] | None = None
    ) -> None:
        """Checks everything that can be checked without the model. `voices` adds to the request's own."""
        self.engine, self.pronunciations = engine, Pronunciations(options.pronunciations)
        self.request, warnings = prepare(request, engine.info, self.pronunciations)
        request, self.by_turns = self.request, speaks_by_turns(request, engine.info)
        own: dict[Role, Voice] = {
            n if request.task == "dialogue" else "": v for n, v in enumerate(request.voices, 1) if v
        }
        if options.loudness is None and request.prefix is not None:
            level = loudness(
                conform(request.prefix.audio, engine.sample_rate, engine.channels).samples, engine.sample_rate
            )
            options = replace(options, loudness=max(LOUDNESS_RANGE[0], min(level, LOUDNESS_RANGE[1])))
        self.options = options
        base = replace(request, task="speech") if self.by_turns else request
        self.recorder = TakeRecorder(engine, base, own | dict(voices or {}), options)
        self.stats = self.recorder.stats
        self.stats.warn(*engine.warnings, *warnings)

    def new_plan(self) -> Plan:
        return Plan(self.engine, self.request, self.pronunciations)

    def plan_text(self) -> Plan:
        plan, request = self.new_plan(), self.request
        if request.task == "dialogue":
            plan.add_dialogue(request.text, together=not self.by_turns)
        else:
            plan.add(request.text)
        if request.target_frames and plan.segments:
            pace = request.target_frames / (plan.seconds * FRAMES_PER_SECOND)
            if not USUAL_PACES[0] <= pace <= USUAL_PACES[1]:
                self.stats.warn(
                    f"The text should take about {plan.seconds:.0f} s, so a duration of "
                    f"{request.target_frames / FRAMES_PER_SECOND:.0f} s may garble it. "
                    "Stay within half to 1.5 times that."
                )
            plan.segments = share_duration(
                plan.segments, request.target_frames - plan.opening_pause * FRAMES_PER_SECOND
            )
        return plan

    def speak(self, plan: Plan, timeline: Timeline, on_segment: OnSegment | None = None, copies: int = 1) -> Rendering:
        if self.options.write is None:
            require_memory(plan.seconds, self.engine.sample_rate, self.engine.channels, copies)
        timeline.wait(self.options.head_handle)
        for _ in self.lay_out([plan], lambda _: timeline, on_segment):
            timeline.wait(self.options.tail_handle)
        return self.result(timeline)

    def lay_out(
        self, plans: Sequence[Plan], timeline_of: Callable[[int], Timeline], on_segment: OnSegment | None = None
    ) -> Iterator[int]:
        """Speaks the plans in the same voices, each onto its timeline, and yields its place when it is done."""
        if not plans or not all(plan.segments for plan in plans):
            raise InputError(f"{TEXT_INPUTS[self.request.task]} has no words. Type the words to speak.")
        takes = self.recorder.record([segment for plan in plans for segment in plan.segments])
        for place, plan in enumerate(plans):
            timeline = timeline_of(place)
            timeline.wait(plan.opening_pause)
            for _, (segment, finished) in zip(plan.segments, takes, strict=False):
                audio = polished(finished, self.options.loudness)
                report_doubt(self.stats, segment, finished, timeline.seconds)
                self._place(timeline, plan, segment, audio, on_segment)
                timeline.wait(CLOSING_PAUSE if segment is plan.segments[-1] and not segment.marked else segment.pause)
            require_sound(timeline.cues, self.request)
            yield place
        next(takes, None)  # lets the studio finish

    def result(self, timeline: Timeline) -> Rendering:
        summary = self.stats.summary(self.engine, "auto", self.request.seed, timeline.seconds, timeline.rate)
        return Rendering(timeline.audio(), tuple(timeline.cues), summary, self.stats.warnings)

    def _place(
        self, timeline: Timeline, plan: Plan, segment: Segment, audio: Audio, on_segment: OnSegment | None
    ) -> None:
        if not audio.seconds:
            return
        role, cues = segment.turns[0].role, sentence_cues(segment, audio, timeline.seconds, plan.expected_frames)
        if on_segment is not None:
            on_segment(role, timeline.seconds, audio)
        timeline.cues += [replace(cue, speaker=role) if isinstance(role, str) else cue for cue in cues]
        timeline.add(audio)
