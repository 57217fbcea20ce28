"""Finds the quoted speech in a paragraph, so that it can be given another voice than the narration."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from .split import CJK, STOPS

LETTER = rf"[^\W_{CJK}]"  # Chinese and Japanese put no space before a quote
DASHES = "—―–"
PUNCTUATION = f"{STOPS},;:，、；：{DASHES}-"
# A single quote is an apostrophe before a letter, as in don't, and after a plural, as in the boys' room.
CLOSING_SINGLE = rf"(?<=[{PUNCTUATION}])['’](?!{LETTER})"
CLOSING_SINGLE_AFTER_WORD = rf"(?<=\S)['’](?!{LETTER})"
# The marks that close each opening one. Swedish opens with ” or », and German with „ or ».
CLOSING_MARKS = {
    "“": '[”"]',
    '"': '["”]',
    "”": "”",
    "„": '[“”"]',
    "«": "»",
    "»": "[«»]",
    "‹": "›",
    "「": "」",
    "『": "』",
}
SINGLE_QUOTES = "‘'"
OPENING = re.compile(
    r"[“„«‹「『]"
    rf"|(?<!{LETTER})[\"”»](?=\S)"  # after a digit, a double quote means inches
    rf"|(?<!{LETTER})(?<![{STOPS},])[‘'](?!\s|\d\ds\b|(?i:em|tis|twas|til|n|cause)\b)"
)
NEXT_SINGLE = re.compile(rf"{CLOSING_SINGLE}|\s[‘'](?=[A-Z])")
ENDS_IN_PUNCTUATION = re.compile(rf"[{PUNCTUATION}][\s*_'’\"”]*$")
JAPANESE_QUOTATIVE = ("と", "って")
NEARBY_CHARACTERS = 12
MAX_LOOK_AHEAD = 500  # characters, so that a paragraph of many apostrophes takes linear time
# French, Spanish and Russian open speech with a dash, and set the narrator's words between further dashes.
OPENING_DASH = re.compile(rf"\s*(?:[{DASHES}]|--)")
TURNING_DASH = re.compile(rf"(?<=[{STOPS},])\s+[{DASHES}]|\s[{DASHES}](?=\w)|(?<=\w)[{DASHES}](?=[{STOPS},;:]|\s)")
# What follows a quote and belongs to it: punctuation, emphasis marks and white space.
AFTER_QUOTE = re.compile(rf"[{STOPS},;:，、；：*_)]*\s*")


class Span(NamedTuple):
    start: int
    end: int


def speech_spans(paragraph: str) -> list[Span]:
    """The stretches that a character speaks, in order. A quote that is never closed runs to the paragraph's end."""
    spans = _dashed_spans(paragraph) if OPENING_DASH.match(paragraph) else _quoted_spans(paragraph)
    return list(spans)


def _quoted_spans(paragraph: str) -> Iterator[Span]:
    position = 0
    while opening := OPENING.search(paragraph, position):
        closing = _closing_mark(paragraph, opening)
        position = closing.end() if closing else len(paragraph)
        if _is_speech(paragraph, opening, closing):
            position = _past_punctuation(paragraph, position)
            yield Span(opening.start(), position)


def _closing_mark(paragraph: str, opening: re.Match[str]) -> re.Match[str] | None:
    if opening[0] not in SINGLE_QUOTES:
        return re.compile(CLOSING_MARKS[opening[0]]).search(paragraph, opening.end())
    after_word = re.compile(CLOSING_SINGLE_AFTER_WORD).search(paragraph, opening.end())
    if after_word is None or paragraph[after_word.start() - 1] not in "sn":
        return after_word
    # After an s or an n the mark may be an apostrophe. It is one if a surer closing mark comes before the next quote.
    following = NEXT_SINGLE.search(paragraph, after_word.end(), after_word.end() + MAX_LOOK_AHEAD)
    return following if following and not following[0][0].isspace() else after_word


def _is_speech(paragraph: str, opening: re.Match[str], closing: re.Match[str] | None) -> bool:
    """Tells speech from a title or a so-called "term", which stands inside the narrator's sentence."""
    before = paragraph[max(0, opening.start() - NEARBY_CHARACTERS) : opening.start()].rstrip()
    if not before[-1:].isalnum():
        return True
    end = closing.start() if closing else len(paragraph)
    quoted = paragraph[opening.end() : end].strip()
    if closing and paragraph.startswith(JAPANESE_QUOTATIVE, closing.end()):
        return True
    return not quoted[:1].islower() and bool(ENDS_IN_PUNCTUATION.search(quoted[-NEARBY_CHARACTERS:]))


def _dashed_spans(paragraph: str) -> Iterator[Span]:
    start: int | None = 0
    for dash in TURNING_DASH.finditer(paragraph):
        if start is not None:
            yield Span(start, dash.start())
            start = None
        elif dash[0][0].isspace():
            start = dash.start()
        else:
            start = _past_punctuation(paragraph, dash.end())
    if start is not None:
        yield Span(start, len(paragraph))


def _past_punctuation(paragraph: str, position: int) -> int:
    rest = AFTER_QUOTE.match(paragraph, position)
    assert rest is not None  # the pattern also matches the empty string
    return rest.end()
