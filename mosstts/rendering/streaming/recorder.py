"""Gives each segment's sound as it is made. Its takes are those that `TakeRecorder` would try first."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from torch import Tensor

from ...audio.live.trimmer import Trimmer
from ...engine.live import LiveBatch, LiveTake
from ..takes.archive import Wanted
from ..takes.auditions import Auditions
from ..takes.faults import MAX_SILENCE_SECONDS, MISSING
from ..takes.recorder import KeptTake, TakeRecorder
from ..takes.retakes import FIRST_TAKE
from ..takes.slot import Slot
from .pieces import PieceReader, wait_for

HEAD_START_SECONDS = 2.0  # of audio that is out before later segments may slow the first one down


class Sound(NamedTuple):
    """The next piece of the current segment, without the silence at the take's ends."""

    samples: Tensor
    asked_frames: int | None


# None asks for a step of the batch, and a `KeptTake` ends the current segment.
Event = Sound | KeptTake | None


class LiveRecorder(TakeRecorder):
    """Sound that has left cannot be taken back, so only a take that gave none is made again."""

    _batch: LiveBatch
    _reader: PieceReader
    _started: dict[Slot, LiveTake]

    def record_live(self, wanted: Sequence[Wanted], batch: LiveBatch) -> Generator[Event, None, None]:
        self._batch = batch
        self._reader = PieceReader(self._engine.info.frame_rate)
        self._started = {}
        segments = [each.segment for each in wanted]
        self._progress.expect(segments)
        try:
            auditions = Auditions(segments, self._casting, self._progress)
            has_begun = yield from self._audition(auditions, wanted[0])
            upcoming = self._slots(wanted[1:] if has_begun else wanted, auditions.chosen)
            ahead: deque[Slot] = deque()
            while slot := (ahead.popleft() if ahead else next(upcoming, None)):
                for event in self._speak(slot):
                    if event is None:
                        self._start_ahead(ahead, upcoming)
                    yield event
                yield self._kept(slot, slot.wanted)
        finally:
            for take in self._started.values():
                take.stop()

    def _audition(self, auditions: Auditions, first: Wanted) -> Generator[Event, None, bool]:
        """Finds the missing voices. If the text's first segment is to give one, it is heard meanwhile: True."""
        has_begun = False
        while segments := auditions.next_round():
            slots = [self._audition_slot(segment) for segment in segments]
            for slot in slots:
                if slot.segment is first.segment and first.number == FIRST_TAKE:
                    yield from self._speak(slot)
                    has_begun = slot.was_heard
                    if has_begun:
                        yield self._kept(slot, first)
                else:
                    yield from self._record_unheard(slot)
            auditions.judge(slots)
        return has_begun

    def _record_unheard(self, slot: Slot) -> Iterator[None]:
        while slot.result is None:
            yield from wait_for(self._start(slot))
            self._end_attempt(slot, has_sound=True)

    def _speak(self, slot: Slot) -> Iterator[Sound | None]:
        trimmer = Trimmer(self._engine.sample_rate, self._engine.channels)
        asked_frames = slot.request.frames
        if slot.result is not None:  # it was an audition
            yield Sound(trimmer.feed(slot.result.audio.samples), asked_frames)
        while slot.result is None:
            for piece in self._reader.read(self._start(slot)):
                yield None if piece is None else Sound(trimmer.feed(piece.samples), asked_frames)
                if trimmer.silent_seconds > MAX_SILENCE_SECONDS:
                    break
            slot.was_heard = trimmer.has_sounded
            self._end_attempt(slot, trimmer.has_sounded)
        yield Sound(trimmer.finish(), asked_frames)

    def _start(self, slot: Slot) -> LiveTake:
        if slot not in self._started:
            request = self._casting.attempt(slot.request, slot.segment, slot.attempts)
            self._started[slot] = self._batch.add(request, self.stats.stopwatch)
        return self._started[slot]

    def _start_ahead(self, ahead: deque[Slot], upcoming: Iterator[Slot]) -> None:
        if self._reader.seconds < HEAD_START_SECONDS:
            return
        ahead.extend(islice(upcoming, self._batch.takes_ahead - len(ahead)))
        for slot in ahead:
            if slot.result is None and self._batch.has_room:
                self._start(slot)

    def _end_attempt(self, slot: Slot, has_sound: bool) -> None:
        live_take = self._started.pop(slot)
        take = live_take.stop()
        self.stats.prompt_tokens += live_take.prompt_tokens
        slot.add_attempt(take, self._find_fault(slot, take) if has_sound else MISSING)
        if slot.result is not None:
            self._count(slot.segment, slot.result, was_resumed=False)

    def _kept(self, slot: Slot, wanted: Wanted) -> KeptTake:
        assert slot.result is not None
        return KeptTake(slot.result, wanted.identity.id, wanted.number, slot.request.frames, {})
