"""Tells the dialogue of an ASS file from its signs and songs.

The format has no field for that, so this goes by what typesetters do: they name their styles, time a song's syllables,
and put a sign at a place in the picture.
"""

import re
from collections import Counter
from collections.abc import Sequence

from .subtitle_formats import Event

SIGN = "sign"
SONG = "song"
LABEL_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_A-Za-z]+")  # OPRomaji2 is OP and Romaji
SIGN_WORD = re.compile(
    r"(?i:signs?|typeset(?:ting)?|titles?|eptitle|credits?|staff|notes?|onscreen|logo|carteles|cartel|panneaux?)|TS"
    r"|.*(?:屏幕|注释|注釋|标题|標題|看板)\w*|[Нн]адпис[иь]"
)
# OP and ED are the opening and the ending song. In small letters, Ed is someone's name.
SONG_WORD = re.compile(
    r"(?i:songs?|lyrics?|kara(?:oke)?|kfx|romaji|kanji|opening|ending)|(?:OP|ED)(?:TL|ENG?|JP|CN|[EKR])?"
    r"|.*(?:歌词|歌詞|片头|片尾|插曲)\w*"
)
KARAOKE_EFFECT = re.compile(r"(?:fx|karaoke|template|code)\b", re.IGNORECASE)
KARAOKE_TAG = re.compile(r"\\(?:k[fo]?|K)\d")
POSITION_TAG = re.compile(r"\\(?:pos|move)\(")
MAX_PLACED_SHARE = 0.5  # of the dialogue's lines; above it, a position says nothing about a line


def unspoken_kinds(events: Sequence[Event]) -> list[str | None]:
    """For each event SIGN, SONG, or None if it is dialogue."""
    kinds = [_kind_by_name(event) for event in events]
    for mark in (_mark_karaoke, _mark_placed_styles):
        marked = mark(events, kinds)
        if None in marked:  # captions that light up word by word are all karaoke, and are the dialogue
            kinds = marked
    return kinds


def _kind_by_name(event: Event) -> str | None:
    if event.style is None:
        return None
    words = LABEL_WORD.findall(event.style)
    if any(map(SONG_WORD.fullmatch, words)):
        return SONG
    if any(map(SIGN_WORD.fullmatch, words)) or event.speaker.lower() in ("sign", "signs"):
        return SIGN
    return None


def _mark_karaoke(events: Sequence[Event], kinds: list[str | None]) -> list[str | None]:
    return [kind or (SONG if _is_karaoke(event) else None) for event, kind in zip(events, kinds, strict=True)]


def _is_karaoke(event: Event) -> bool:
    return event.style is not None and bool(KARAOKE_EFFECT.match(event.effect) or KARAOKE_TAG.search(event.text))


def _mark_placed_styles(events: Sequence[Event], kinds: list[str | None]) -> list[str | None]:
    """A style whose every line has a position and no speaker holds signs, if dialogue mostly has no position."""
    open_events = [event for event, kind in zip(events, kinds, strict=True) if kind is None]
    totals = Counter(event.style for event in open_events)
    placed = Counter(event.style for event in open_events if POSITION_TAG.search(event.text) and not event.speaker)
    if placed.total() > MAX_PLACED_SHARE * totals.total():
        return kinds
    sign_styles = {style for style, count in placed.items() if count == totals[style] and style != "Default"}
    return [kind or (SIGN if event.style in sign_styles else None) for event, kind in zip(events, kinds, strict=True)]
