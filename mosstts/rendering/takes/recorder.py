"""Gets a good take of every segment: holds the voices, retries bad takes, and stores what is finished."""

from collections import Counter, deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice

from ...core.errors import GenerationError
from ...core.types import Audio, Heard, Request, Take, Voice
from ...engine.base import Engine
from ..options import Options
from ..report import RenderStats
from .auditions import Auditions
from .casting import Casting
from .faults import Fault, find_fault
from .progress import RenderProgress
from .resume import ResumeStore, read_capacity_bytes
from .segment_audio import SegmentAudio
from .segments import Segment, Speaker
from .slot import Slot

MAX_ATTEMPTS = 3
# The engine gets this many batches of requests in one call, so that a waiting request can take a finished row's place.
# More would idle less at the end of a call, but hold more finished takes in memory behind one that needs a retry.
BATCHES_PER_CALL = 4


class TakeRecorder:
    def __init__(self, engine: Engine, base: Request, voices: Mapping[Speaker, Voice], options: Options) -> None:
        """`base` is the admitted request, whose settings all segments share."""
        sampling = base.sampling or engine.info.sampling
        self._engine = engine
        self._options = options
        self._max_new_tokens = base.max_new_tokens
        # Greedy decoding would only repeat a bad take.
        self._max_attempts = 1 if sampling.temperature == 0 else MAX_ATTEMPTS
        self._casting = Casting(engine, replace(base, sampling=sampling), voices)
        self._progress = RenderProgress(options.on_progress)
        self._store: ResumeStore | None = None
        self.stats = RenderStats(self._progress)
        if options.listener is not None:
            self.stats.notes.append("The listener checked the words of every take.")

    def record(self, segments: Sequence[Segment]) -> Generator[SegmentAudio, None, None]:
        """Yields the best take of each segment, in order, as soon as it and those before it are done.

        This is the first use of the model, so the request must have passed every check by now.
        """
        self.stats.warn(*self._casting.warnings(segments))
        self.stats.announce_warnings(self._options.on_progress)
        self._progress.expect(segments)
        if len(segments) > 1:
            self._store = self._open_store()
        auditioned = Auditions(segments, self._casting, self._progress).run(self._record_auditions)

        upcoming = self._slots(segments, auditioned)
        queue: deque[Slot] = deque()  # the slots that were started and not yet yielded, in the text's order
        while self._top_up(queue, upcoming):
            yield from self._pop_finished(queue)
            with closing(self._attempt(queue)) as attempts:
                for _ in attempts:
                    yield from self._pop_finished(queue)

    def _open_store(self) -> ResumeStore | None:
        if self._options.resume is None:
            return None
        # The capacity is read first, so that a bad setting is refused before the model is downloaded.
        capacity_bytes = read_capacity_bytes()
        exact, released = self._engine.fingerprints(self.stats.stopwatch)
        listener = self._options.listener
        listener_fingerprint = listener.fingerprint if listener else ""
        return ResumeStore(
            self._options.resume,
            f"{exact} {listener_fingerprint}",
            capacity_bytes,
            released_fingerprint=f"{released} {listener_fingerprint}" if released else None,
            reuses_doubts=self._engine.repeats_its_takes,
        )

    def _record_auditions(self, segments: list[Segment]) -> list[Slot]:
        slots = [self._new_slot(segment, occurrence=0, is_first=False) for segment in segments]
        while _unfilled(slots):
            list(self._attempt(slots))
        return slots

    def _slots(self, segments: Sequence[Segment], auditioned: Mapping[Segment, Slot]) -> Iterator[Slot]:
        """A slot for each segment. They are made on demand, so that memory does not grow with the text."""
        occurrences: Counter[str] = Counter()
        for index, segment in enumerate(segments):
            if segment in auditioned:
                yield auditioned[segment]
            else:
                yield self._new_slot(segment, occurrences[segment.words], is_first=index == 0)
            occurrences[segment.words] += 1

    def _new_slot(self, segment: Segment, occurrence: int, is_first: bool) -> Slot:
        """The segment's slot, already filled if an earlier run stored its take."""
        slot = Slot(segment, self._casting.request(segment, occurrence, is_first), self._max_attempts)
        if self._store is not None:
            slot.result = self._store.get(slot.request)
        if slot.result is not None:
            self._count(segment, slot.result, was_resumed=True)
        return slot

    def _top_up(self, queue: deque[Slot], upcoming: Iterator[Slot]) -> bool:
        """Adds slots behind those that wait for a retry, enough for one call. Returns whether any work is left."""
        room = BATCHES_PER_CALL * self._engine.batch_size - len(_unfilled(queue))
        queue.extend(islice(upcoming, max(room, 0)))
        return bool(queue)

    def _pop_finished(self, queue: deque[Slot]) -> Iterator[SegmentAudio]:
        while queue and queue[0].result is not None:
            result = queue[0].result
            queue.popleft()
            yield result
            # What the caller did with the take is no part of the model's speed.
            self.stats.stopwatch.lap("speaking")

    def _attempt(self, slots: Sequence[Slot]) -> Generator[None, None, None]:
        """Makes one attempt at each unfilled slot, in one call of the engine. Yields after each take that arrives."""
        running = dict(enumerate(_unfilled(slots)))
        if not running:
            return
        requests = [self._casting.attempt(slot.request, slot.segment, slot.attempts) for slot in running.values()]
        self._progress.start_call([slot.segment for slot in running.values()])
        with closing(_as_generator(self._engine.takes(requests, self.stats.stopwatch))) as takes:
            for index, take in takes:
                slot = running.pop(index)
                slot.add_attempt(take, self._find_fault(slot, take))
                if slot.result is not None:
                    self._save(slot.request, slot.result)
                    self._count(slot.segment, slot.result, was_resumed=False)
                yield
        if running:
            raise GenerationError(f"The engine left {len(running)} of {len(requests)} requests without a take.")

    def _find_fault(self, slot: Slot, take: Take) -> Fault | None:
        listener = self._options.listener
        if listener is None:
            return find_fault(take, self._max_new_tokens, slot.segment)

        def hear(audio: Audio) -> Heard:
            return listener.hear(audio, slot.request.language, self.stats.stopwatch)

        return find_fault(take, self._max_new_tokens, slot.segment, hear)

    def _save(self, request: Request, result: SegmentAudio) -> None:
        if self._store is None:
            return
        self._store.put(request, result)
        if self._store.failure is not None:
            self.stats.warn(self._store.failure)

    def _count(self, segment: Segment, result: SegmentAudio, was_resumed: bool) -> None:
        """Adds a finished segment to the report and to the progress bar."""
        self.stats.takes += 1
        self.stats.settings = result.settings
        self.stats.warn(*result.warnings)
        if was_resumed:
            self.stats.resumed_takes += 1
        else:
            self.stats.retries += result.attempts - 1
            self.stats.steps += result.steps
            self.stats.generated_seconds += result.seconds
        self._progress.finish(segment, was_resumed)


def _unfilled(slots: Sequence[Slot]) -> list[Slot]:
    return [slot for slot in slots if slot.result is None]


def _as_generator(takes: Iterator[tuple[int, Take]]) -> Generator[tuple[int, Take], None, None]:
    """Lets any iterator be closed. Closing reaches an engine's own generator, which then frees its batch."""
    yield from takes
