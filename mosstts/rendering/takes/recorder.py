"""Gets a good take of every segment: holds the voices, retries bad takes, and stores what is finished."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from ...core.errors import GenerationError
from ...core.messages import Message
from ...core.types import Audio, Heard, Request, Take, Voice
from ...engine.base import Engine
from ...text.guessing import TextLanguage
from ...text.languages import NAMES
from ..options import Options
from ..report import RenderStats
from .archive import Archive, Wanted
from .auditions import Auditions
from .casting import Casting
from .faults import Fault, find_fault
from .identity import Identity, identify
from .progress import RenderProgress
from .resume import ResumeStore, read_capacity_bytes
from .retakes import FIRST_TAKE, gone_warning, read_retakes
from .segment_audio import SegmentAudio
from .segments import Segment, Speaker
from .slot import Slot

MAX_ATTEMPTS = 3
# The engine gets this many batches of requests in one call, so that a waiting request can take a finished row's place.
# More would idle less at the end of a call, but hold more finished takes in memory behind one that needs a retry.
BATCHES_PER_CALL = 4
FIRST_SEGMENTS = 32  # those that are looked up to tell whether version 0.1.0 began a render
MIN_SECONDS_TO_TELL_LANGUAGE = 3.0  # in a take of a few words, Whisper often hears another language
AUDITION = Identity(id="", occurrence=0, released_occurrence=0)


class KeptTake(NamedTuple):
    """The take of a segment that goes into the result."""

    result: SegmentAudio
    id: str  # the segment's
    number: int
    asked_frames: int | None  # the duration that the model was asked for
    stored: Mapping[int, str]  # the keys of all the segment's stored takes, by number


class TakeRecorder:
    def __init__(
        self, engine: Engine, base: Request, voices: Mapping[Speaker, Voice], options: Options, language: TextLanguage
    ) -> None:
        """`base` is the admitted request, whose settings all segments share."""
        sampling = base.sampling or engine.info.sampling
        self._engine = engine
        self._options = options
        self._language = language
        self._max_new_tokens = base.max_new_tokens
        self._is_greedy = sampling.temperature == 0
        # Greedy decoding would only repeat a bad take.
        self._max_attempts = 1 if self._is_greedy else MAX_ATTEMPTS
        self._casting = Casting(engine, replace(base, sampling=sampling), voices, language.named is not None)
        self._progress = RenderProgress(options.on_progress)
        self._retakes = read_retakes(options.retakes)
        self._store: ResumeStore | None = None
        self._archive: Archive | None = None
        self._reuses_takes = True
        self.stats = RenderStats(self._progress)
        # The segments of each chapter that was not chosen. They are looked at only to find a retake's id.
        self.unread_chapters: Iterable[Sequence[Segment]] = ()
        if options.listener is not None:
            self.stats.notes.append("The listener checked the words of every take.")

    def review(self, segments: Sequence[Segment]) -> list[Wanted]:
        """The take that is wanted of each segment. What is wrong with the choice or the voices is reported."""
        self._casting.require_voices(segments)
        wanted = [
            Wanted(segment, identity, segment is segments[0], self._retakes.get(identity.id, FIRST_TAKE))
            for segment, identity in identify(segments).items()
        ]
        gone = self._gone_ids(wanted)
        if gone:
            self.stats.warn(gone_warning(gone))
        if self._is_greedy and any(each.number != FIRST_TAKE for each in wanted):
            self.stats.warn(Message("{retakes} changes nothing while {temperature} is 0: every take is the same."))
        self.stats.warn(*self._casting.warnings(segments))
        return wanted

    def was_begun_by_first_release(self, segments: Sequence[Segment]) -> bool:
        """Whether version 0.1.0 stored the takes that it made first of these segments. This opens the model."""
        archive = self._open_archive()
        if archive is None:
            return False
        auditions = self._casting.released_auditions(segments)
        if auditions:
            first = [Wanted(tried[0], AUDITION, is_first=False, number=FIRST_TAKE) for tried in auditions.values()]
        else:
            identities = identify(segments[:FIRST_SEGMENTS]).items()
            first = [Wanted(each, identity, each is segments[0], FIRST_TAKE) for each, identity in identities]
        return any(map(archive.is_from_first_release, first))

    def record(self, segments: Sequence[Segment], opening: Sequence[Segment] = ()) -> Generator[KeptTake, None, None]:
        """Yields the chosen take of each segment, in order, as soon as it and those before it are done.

        A made-up voice is taken from the `opening` of the work, even if that is not among the segments.
        This is the first use of the model, so the request must have passed every check by now.
        """
        wanted = self.review(segments)
        self.stats.announce_warnings(self._options.on_progress)
        self._progress.expect(segments)
        self._casting.opening = opening
        self._casting.follows_first_release = self.was_begun_by_first_release(segments)
        # A lone segment has nothing to resume. Its take is stored only to be heard and chosen later.
        self._reuses_takes = len(segments) > 1 or bool(opening) or bool(self._retakes)
        auditioned = Auditions(segments, self._casting, self._progress).run(self._record_auditions)

        upcoming = self._slots(wanted, auditioned)
        queue: deque[Slot] = deque()  # the slots that were started and not yet yielded, in the text's order
        full_call = BATCHES_PER_CALL * self._engine.batch_size
        call_size = 1 if self._options.first_alone else full_call
        while self._top_up(queue, upcoming, call_size):
            call_size = full_call
            yield from self._pop_finished(queue)
            with closing(self._attempt(queue)) as attempts:
                for _ in attempts:
                    yield from self._pop_finished(queue)

    def _gone_ids(self, wanted: Sequence[Wanted]) -> list[str]:
        """The chosen ids that no segment of the whole work has."""
        gone = self._retakes.keys() - {each.identity.id for each in wanted}
        unread = iter(self.unread_chapters)
        while gone and (segments := next(unread, None)) is not None:
            gone -= {identity.id for identity in identify(segments).values()}
        return [segment_id for segment_id in self._retakes if segment_id in gone]

    def _open_archive(self) -> Archive | None:
        self._store = self._store or self._open_store()
        if self._store is not None:
            self._archive = Archive(self._store, self._casting)
        return self._archive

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
            # Whoever chooses takes wants all the others to stay as they were heard.
            reuses_doubts=self._engine.repeats_its_takes or bool(self._retakes),
        )

    def _record_auditions(self, segments: list[Segment]) -> list[Slot]:
        slots = [self._audition_slot(segment) for segment in segments]
        while _unfilled(slots):
            list(self._attempt(slots))
        return slots

    def _audition_slot(self, segment: Segment) -> Slot:
        return self._new_slot(Wanted(segment, AUDITION, is_first=False, number=FIRST_TAKE))

    def _slots(self, wanted_takes: Sequence[Wanted], auditioned: Mapping[Segment, Slot]) -> Iterator[Slot]:
        """A slot for each segment. They are made on demand, so that memory does not grow with the text."""
        for wanted in wanted_takes:
            audition = auditioned.get(wanted.segment)
            if audition is None:
                yield self._new_slot(wanted)
            elif wanted.number == FIRST_TAKE:
                yield replace(audition, wanted=wanted)
            else:
                # The first take stays the voice of all the others, and the retake is made in that voice too.
                self._progress.expect([wanted.segment])
                yield replace(self._new_slot(wanted), audition=audition.request)

    def _new_slot(self, wanted: Wanted) -> Slot:
        """The segment's slot, already filled if an earlier run stored its take."""
        found = self._archive.find(wanted) if self._archive and self._reuses_takes else None
        if found is None:
            request = self._casting.request(wanted.segment, wanted.identity.occurrence, wanted.is_first, wanted.number)
            return Slot(wanted, request, self._max_attempts)
        request, result = found
        self._count(wanted.segment, result, was_resumed=True)
        return Slot(wanted, request, self._max_attempts, result=result)

    def _top_up(self, queue: deque[Slot], upcoming: Iterator[Slot], call_size: int) -> bool:
        """Adds slots behind those that wait for a retry, enough for one call. Returns whether any work is left."""
        room = call_size - len(_unfilled(queue))
        queue.extend(islice(upcoming, max(room, 0)))
        return bool(queue)

    def _pop_finished(self, queue: deque[Slot]) -> Iterator[KeptTake]:
        while queue and queue[0].result is not None:
            result = queue[0].result
            slot = queue.popleft()
            wanted = slot.wanted
            yield KeptTake(result, wanted.identity.id, wanted.number, slot.request.frames, self._stored_keys(slot))
            # What the caller did with the take is no part of the model's speed.
            self.stats.stopwatch.lap("speaking")

    def _stored_keys(self, slot: Slot) -> dict[int, str]:
        if self._store is None or self._archive is None:
            return {}
        keys = self._archive.keys(slot.wanted, slot.request)
        audition_key = self._store.stored_key(slot.audition) if slot.audition else None
        if audition_key is not None:
            keys[FIRST_TAKE] = audition_key
        return keys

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

        code = self._language.named
        if take.audio.seconds < MIN_SECONDS_TO_TELL_LANGUAGE:
            code = self._language.of(slot.segment.text)

        def hear(audio: Audio) -> Heard:
            return listener.hear(audio, NAMES.get(code or ""), self.stats.stopwatch)

        return find_fault(take, self._max_new_tokens, slot.segment, hear)

    def _save(self, request: Request, result: SegmentAudio) -> None:
        if self._store is None:
            return
        self._store.put(request, result)
        if self._store.failure is not None:
            self.stats.warn(self._store.failure)

    def _count(self, segment: Segment, result: SegmentAudio, was_resumed: bool) -> None:
        """Adds a finished segment to the report and to the progress bar."""
        self.stats.takes += not segment.is_only_anchor
        self.stats.settings = result.settings
        self.stats.warn(*result.warnings)
        if was_resumed:
            self.stats.resumed_takes += not segment.is_only_anchor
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
