"""Gives each segment an id. It follows the segment's words, speaker and chapter, and never its position."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from ...text.headings import read_heading
from ...text.names import name_key
from .segments import Segment

ID_DIGITS = 10


class Identity(NamedTuple):
    """What tells a segment from the others. Saved workflows hold the ids, so the way they are made never changes."""

    id: str
    occurrence: int  # how often the speaker has said the same words since the last title. It goes into the seed
    released_occurrence: int  # as version 0.1.0 counted it: by anyone, in all that is rendered


def identify(segments: Iterable[Segment]) -> dict[Segment, Identity]:
    identities = {}
    in_chapter: Counter[str] = Counter()
    since_title: Counter[str] = Counter()
    in_render: Counter[str] = Counter()
    heading = ""
    for segment in segments:
        # A book that comes as one text has only its headings to show where its chapters start.
        if segment.is_title and segment.chapter is None:
            since_title.clear()
            if read_heading(segment.words) is not None:
                heading = segment.words
        # A chapter's title outlasts its number, which changes when a chapter is put before it.
        title = segment.chapter.title if segment.chapter else heading
        line = "\n".join([title, name_key(str(segment.speaker)), segment.words])
        segment_id = _digest(f"{line}\n{in_chapter[line]}")
        identities[segment] = Identity(segment_id, since_title[line], in_render[segment.words])
        in_chapter[line] += 1
        since_title[line] += 1
        in_render[segment.words] += 1
    return identities


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:ID_DIGITS]
