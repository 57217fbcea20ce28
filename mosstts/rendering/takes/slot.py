"""A segment's attempts, while the recorder looks for a good take of it."""

from dataclasses import dataclass

from ...core.types import Request, Take
from .archive import Wanted
from .faults import Fault
from .segment_audio import SegmentAudio
from .segments import Segment


@dataclass(eq=False)
class Slot:
    """The place for one segment's take. It is filled once a take is good, or the attempts have run out."""

    wanted: Wanted
    request: Request
    max_attempts: int
    attempts: int = 0
    result: SegmentAudio | None = None
    audition: Request | None = None  # of the segment's first take, if that set the voice and this is a retake
    was_heard: bool = False  # its latest take has been streamed, so it must stay
    _steps: int = 0
    _best_bad_take: tuple[Take, Fault] | None = None

    @property
    def segment(self) -> Segment:
        return self.wanted.segment

    def add_attempt(self, take: Take, fault: Fault | None) -> None:
        self.attempts += 1
        self._steps += take.steps
        if fault is None:
            self._fill(take, "")
            return
        if self._best_bad_take is None or fault.severity < self._best_bad_take[1].severity:
            self._best_bad_take = (take, fault)
        if self.attempts == self.max_attempts or self.was_heard:
            best_take, best_fault = self._best_bad_take
            self._fill(best_take, best_fault.description)

    def _fill(self, take: Take, fault: str) -> None:
        self.result = SegmentAudio.from_take(take, fault, self.attempts, self._steps)
        self._best_bad_take = None
