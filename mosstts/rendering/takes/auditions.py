"""Gives a voice to each speaker who has none, by making one of that speaker's own takes the reference."""

from collections.abc import Callable, Sequence

from ...audio.signal import is_silent
from ...core.types import Voice
from .casting import Casting
from .progress import RenderProgress
from .segments import Segment, Speaker
from .slot import Slot

MIN_REFERENCE_SECONDS = 0.2
MIN_FAULTY_REFERENCE_SECONDS = 1.0  # a good take is as long as its text, but a faulty one may be a mere scrap

# Records the segments together, and gives their filled slots.
Record = Callable[[list[Segment]], list[Slot]]


class Auditions:
    """Tries each speaker's candidate segments, one a round, until one of them gives a good take."""

    def __init__(self, segments: Sequence[Segment], casting: Casting, progress: RenderProgress) -> None:
        self._casting = casting
        self._progress = progress
        self._in_text = set(segments)  # other candidates are one speaker's part of a dialogue segment
        self._waiting = casting.auditions(segments)
        self._tried: dict[Speaker, list[Slot]] = {}
        self.chosen: dict[Segment, Slot] = {}

    def run(self, record: Record) -> dict[Segment, Slot]:
        """Holds the voices. Returns the takes that became references, whose segments need no other take."""
        while segments := self.next_round():
            self.judge(record(segments))
        return self.chosen

    def next_round(self) -> list[Segment]:
        """The segments to try next, one for each speaker. There are none once every voice is held."""
        speakers = list(self._waiting)
        if self._casting.is_dialogue:
            # One speaker at a time: the model then hears the voices so far, and makes the next one different.
            speakers = speakers[:1]
        segments = [self._waiting[speaker].pop(0) for speaker in speakers]
        self._progress.expect([segment for segment in segments if segment not in self._in_text])
        return segments

    def judge(self, slots: Sequence[Slot]) -> None:
        """Takes a round's filled slots."""
        for slot in slots:
            speaker = slot.segment.speaker
            self._tried.setdefault(speaker, []).append(slot)
            if not _has_fault(slot) or not self._waiting[speaker]:
                self._choose_voice(speaker)

    def _choose_voice(self, speaker: Speaker) -> None:
        """Takes the good audition, or else the first that has any sound."""
        del self._waiting[speaker]
        tried = self._tried.pop(speaker)
        for slot in sorted(tried, key=_has_fault):
            voice = _as_voice(slot)
            if voice is not None:
                self._casting.hold_voice(speaker, voice)
                self.chosen[slot.segment] = slot
                tried.remove(slot)
                break
        # The segments that were passed over are made again, in the held voice.
        self._progress.expect([slot.segment for slot in tried if slot.segment in self._in_text])


def _has_fault(slot: Slot) -> bool:
    """A take that has been heard has set the voice, whatever else is wrong with it."""
    return slot.result is None or (bool(slot.result.fault) and not slot.was_heard)


def _as_voice(slot: Slot) -> Voice | None:
    """The slot's take as a reference, if it has enough sound to be one."""
    if slot.result is None or slot.result.seconds <= MIN_REFERENCE_SECONDS:
        return None
    if slot.result.fault and slot.result.seconds < MIN_FAULTY_REFERENCE_SECONDS:
        return None
    audio = slot.result.audio
    if is_silent(audio.samples):
        return None
    return Voice(audio, slot.request.text, "The held voice")
