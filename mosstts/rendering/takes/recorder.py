"""Gets a good take of every segment: holds the voices, retries, and keeps what is finished."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ...audio import silence
from ...core.types import Request, Take, Voice
from ...engine.base import Engine
from ..options import Options
from ..report import RenderStats
from .casting import Casting, Role
from .faults import CUT_OFF, Fault, judge
from .progress import RenderProgress
from .resume import ResumeStore, SegmentAudio
from .segments import Segment

ATTEMPTS = 3


@dataclass(eq=False)
class Slot:
    segment: Segment
    request: Request
    best: tuple[Fault, Take] | None = None
    steps: int = 0
    finished: SegmentAudio | None = None


class TakeRecorder:
    def __init__(self, engine: Engine, base: Request, voices: Mapping[Role, Voice], options: Options) -> None:
        self._engine, self._listener = engine, options.listener
        self._base = base = replace(base, sampling=base.sampling or engine.info.sampling)
        self._casting = Casting(engine, base, voices)
        self._on_progress = options.on_progress
        self._overall = RenderProgress(options.on_progress)
        self._attempts = 1 if base.sampling and base.sampling.temperature == 0 else ATTEMPTS
        self._resume_folder = options.resume
        self._store: ResumeStore | None = None
        self.stats = RenderStats(self._overall)
        if self._listener is not None:
            self.stats.notes.append("The listener checked the words of every take.")

    def record(self, segments: Sequence[Segment]) -> Iterator[tuple[Segment, SegmentAudio]]:
        """In order, a few batches at a time, so that memory does not grow with the text."""
        self.stats.announce_warnings(self._on_progress)
        if self._resume_folder is not None and len(segments) > 1:
            maker = f"{self._engine.fingerprint} {self._listener.fingerprint if self._listener else ''}"
            self._store = ResumeStore(self._resume_folder, maker)
        self._overall.expect(len(segments), sum(segment.frames for segment in segments))
        auditioned, seen = self._hold_voices(segments), Counter[str]()
        window = 2 * self._engine.batch_size
        for start in range(0, len(segments), window):
            slots = []
            for number, segment in enumerate(segments[start : start + window], start):
                made = auditioned.get(id(segment))
                slots.append(made or self._slot(segment, seen[segment.words], is_first=not number))
                seen[segment.words] += 1
            self._fill([slot for slot in slots if slot.finished is None])
            yield from ((slot.segment, slot.finished) for slot in slots if slot.finished)
        if self._store is not None and self._store.failure:
            self.stats.warn(self._store.failure)

    def _hold_voices(self, segments: Sequence[Segment]) -> dict[int, Slot]:
        """Gives a voice to each role that needs one. Returns the takes that this made, by their segments' ids."""
        waiting, in_text = self._casting.auditions(segments), {id(segment) for segment in segments}
        if waiting and not self._casting.can_hold:
            self.stats.warn(f"{self._engine.info.label} cannot hold a voice, so it may change between segments.")
            return {}
        made, tried = {}, dict[Role, list[Slot]]()
        while waiting:
            # In a dialogue each speaker hears those before, and so gets another voice.
            roles = list(waiting)[: 1 if self._base.task == "dialogue" else None]
            slots = {role: self._slot(waiting[role].pop(0), 0, False) for role in roles}
            extra = [slot.segment for slot in slots.values() if id(slot.segment) not in in_text]
            self._overall.expect(len(extra), sum(segment.frames for segment in extra))
            self._fill(list(slots.values()))
            for role, slot in slots.items():
                tried.setdefault(role, []).append(slot)
                if slot.finished and slot.finished.fault and waiting[role]:
                    continue
                del waiting[role]
                if (chosen := _best_audition(tried[role])) and chosen.finished:
                    made[id(chosen.segment)] = chosen
                    words = "" if self._base.task == "dialogue" else chosen.request.text
                    self._casting.voices[role] = Voice(chosen.finished.audio, words, "The held voice")
                others = [
                    other.segment for other in tried[role] if other is not chosen and id(other.segment) in in_text
                ]
                self._overall.expect(len(others), sum(segment.frames for segment in others))
        return {key: slot for key, slot in made.items() if key in in_text}

    def _slot(self, segment: Segment, occurrence: int, is_first: bool) -> Slot:
        return Slot(segment, self._casting.seeded(self._casting.request(segment, is_first), segment, occurrence))

    def _fill(self, slots: list[Slot]) -> None:
        for slot in slots:
            if self._store is not None and (stored := self._store.get(self._store.key(slot.request))):
                self._finish(slot, stored, resumed=True)
        for attempt in range(self._attempts):
            if not (slots := [slot for slot in slots if slot.finished is None]):
                return
            self._overall.start(sum(slot.segment.frames for slot in slots[: self._engine.batch_size]))
            requests = [self._casting.attempt(slot.request, slot.segment, attempt) for slot in slots]
            for number, take in self._engine.takes(requests, self.stats.stopwatch):
                self._consider(slots[number], take, attempt)

    def _consider(self, slot: Slot, take: Take, attempt: int) -> None:
        fault = judge(take, slot.segment, slot.request.language, self._listener, self.stats.stopwatch)
        if fault.text == CUT_OFF and take.steps >= self._base.max_new_tokens:
            fault = fault._replace(text=f"{CUT_OFF} by max_new_tokens ({self._base.max_new_tokens})")
        slot.steps += take.steps
        if slot.best is None or fault.weight < slot.best[0].weight:
            slot.best = fault, take
        if fault.text and attempt + 1 < self._attempts:
            return
        (fault, take), slot.best = slot.best, None
        spans = silence.sounds(take.audio)
        # A little room stays on both sides, in case the take becomes a reference.
        audio = (
            silence.excerpt(take.audio, spans[0][0] - 0.1, spans[-1][1] + 0.3) if spans else silence.trimmed(take.audio)
        )
        facts = {"attempts": attempt + 1, "steps": slot.steps, "settings": take.settings, "warnings": take.warnings}
        finished = SegmentAudio.of(audio, fault=fault.text, **facts)
        if self._store is not None:
            self._store.put(self._store.key(slot.request), finished)
        self._finish(slot, finished, resumed=False)

    def _finish(self, slot: Slot, finished: SegmentAudio, resumed: bool) -> None:
        slot.finished, stats = finished, self.stats
        stats.settings = finished.settings
        stats.segments += 1
        stats.resumed += resumed
        stats.retries += 0 if resumed else finished.attempts - 1
        stats.steps += 0 if resumed else finished.steps
        stats.made_seconds += 0 if resumed else finished.levels.shape[1] / finished.rate
        stats.warn(*finished.warnings)
        self._overall.finish(slot.segment.frames, resumed)


def _best_audition(slots: list[Slot]) -> Slot | None:
    """A good take, or else the first that has any sound."""
    audible = [slot for slot in slots if slot.finished and slot.finished.audio.seconds > 0.2]
    return min(audible, key=lambda slot: bool(slot.finished and slot.finished.fault), default=None)
