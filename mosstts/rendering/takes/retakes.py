"""Reads the user's choice of takes, which is a line of `ID = N` for each segment."""

import re
import unicodedata
from collections.abc import Mapping

from ...core.errors import InputError
from ...core.messages import Message

FIRST_TAKE = 1
MAX_TAKE = 99
MAX_QUOTED_CHARS = 60
MAX_NAMED_IDS = 5
COMMENT = "#"
CHOICE = re.compile(r"(?P<id>[^\s=]+)\s*=\s*(?P<take>[^\s=]+)")
TAKE_NUMBER = re.compile(r"[0-9]{1,9}")

# Lines of `ID = N`, or in Python also a mapping from an id to its take.
Retakes = str | Mapping[str, int]


def read_retakes(retakes: Retakes) -> dict[str, int]:
    """The take that is chosen for each id. Of two lines for one id, the later wins."""
    if not isinstance(retakes, str):
        retakes = "\n".join(f"{segment_id} = {take}" for segment_id, take in retakes.items())
    chosen = {}
    # NFKC reads the wide digits and signs of a Chinese or Japanese keyboard as plain ones.
    for line in unicodedata.normalize("NFKC", retakes).splitlines():
        choice = line.partition(COMMENT)[0].strip()
        if choice:
            segment_id, take = _read_choice(choice)
            chosen[segment_id] = take
    return chosen


def gone_warning(ids: list[str]) -> Message:
    """The warning for chosen ids that no segment has."""
    named = ", ".join(segment_id[:MAX_QUOTED_CHARS] for segment_id in ids[:MAX_NAMED_IDS])
    if len(ids) > MAX_NAMED_IDS:
        named += f" and {len(ids) - MAX_NAMED_IDS} more"
    template = (
        "{retakes}: no segment has the id {named}, so that choice was not used. An id is gone once its words or its "
        "speaker change, or its chapter is not read. {takes} lists the ids."
    )
    return Message(template, named=named)


def _read_choice(choice: str) -> tuple[str, int]:
    shown = choice[:MAX_QUOTED_CHARS]
    match = CHOICE.fullmatch(choice)
    if match is None:
        template = "{retakes}: {line!r} is not ID = N. Write a segment's id and a take, as in 3fa94c07d1 = 2."
        raise InputError(Message(template, line=shown))
    if not TAKE_NUMBER.fullmatch(match["take"]) or not FIRST_TAKE <= int(match["take"]) <= MAX_TAKE:
        template = "{retakes}: {line!r} names a take that does not exist. Takes are numbered from {first} to {last}."
        raise InputError(Message(template, line=shown, first=FIRST_TAKE, last=MAX_TAKE))
    return match["id"].lower(), int(match["take"])
