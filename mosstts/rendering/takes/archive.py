"""Finds a segment's takes among those that earlier runs stored."""

from dataclasses import replace
from typing import NamedTuple

from ...core.types import Request
from .casting import Casting
from .identity import Identity
from .resume import ResumeStore
from .retakes import FIRST_TAKE, MAX_TAKE
from .segment_audio import SegmentAudio
from .segments import Segment


class Wanted(NamedTuple):
    """One take of one segment."""

    segment: Segment
    identity: Identity
    is_first: bool  # the render starts with this segment
    number: int


class Archive:
    def __init__(self, store: ResumeStore, casting: Casting) -> None:
        self._store = store
        self._casting = casting

    def find(self, wanted: Wanted) -> tuple[Request, SegmentAudio] | None:
        """The stored take, and the request that it was made from."""
        requests = self._requests(wanted)
        released = self._released_request(wanted)
        if released is not None and released != requests[0]:
            # A newer take under that key belongs to another segment with the same words.
            take = self._store.get(released, only_first_release=True)
            if take is not None:
                return released, take
        for request in requests:
            take = self._store.get(request)
            if take is not None:
                return request, take
        return None

    def is_from_first_release(self, wanted: Wanted) -> bool:
        """Whether version 0.1.0 stored the segment's first take."""
        released = self._released_request(wanted._replace(number=FIRST_TAKE))
        return released is not None and self._store.get(released, only_first_release=True) is not None

    def keys(self, wanted: Wanted, used: Request) -> dict[int, str]:
        """The keys of the segment's stored takes, by number. `used` is the request of the wanted take."""
        keys = {}
        for number in range(FIRST_TAKE, MAX_TAKE + 1):
            key = self._store.stored_key(used) if number == wanted.number else self._key(wanted._replace(number=number))
            if key is not None:
                keys[number] = key
            elif number > wanted.number:
                break
        return keys

    def _key(self, wanted: Wanted) -> str | None:
        if wanted.number == FIRST_TAKE:
            # Only the file tells whether it is this segment's, from the first release.
            found = self.find(wanted)
            return self._store.key(found[0]) if found else None
        return next(filter(None, map(self._store.stored_key, self._requests(wanted))), None)

    def _requests(self, wanted: Wanted) -> list[Request]:
        """The segment's own request, and then those whose takes serve as well."""
        segment = wanted.segment
        variants = [segment, *(replace(segment, target_frames=frames) for frames in segment.other_targets)]
        occurrence = wanted.identity.occurrence
        return [self._casting.request(each, occurrence, wanted.is_first, wanted.number) for each in variants]

    def _released_request(self, wanted: Wanted) -> Request | None:
        """The request that version 0.1.0 made. It had no retakes, spelled no numbers, and asked for exact durations."""
        if wanted.number != FIRST_TAKE:
            return None
        segment = wanted.segment
        passages = tuple(replace(each, text=each.unspelled_text or each.text) for each in segment.passages)
        segment = replace(segment, passages=passages, target_frames=segment.share_frames or segment.target_frames)
        return self._casting.request(segment, wanted.identity.released_occurrence, wanted.is_first)
