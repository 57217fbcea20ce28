"""Cuts a text where its delivery changes: at paragraphs, at marks such as [speed 0.9], and around quoted speech."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from ..core.errors import InputError
from ..core.types import SPEED_RANGE
from . import wrapping
from .quotes import speech_spans
from .spoken import PAUSE, has_words

SPEED = re.compile(
    r"[\[［【]\s*speed\s*(?:[:=]\s*)?(?P<factor>\d{1,9}(?:[.,]\d{1,9})?|\.\d{1,9})\s*(?:[x×]\s*)?[\]］】]",
    re.IGNORECASE,
)
# Only a mark with a digit is taken for a slip, because [speed up] may be a stage direction.
LIKE_SPEED = re.compile(r"\[\s*speed\b[^\]\n\d]{0,10}\d[^\]\n]{0,20}\]", re.IGNORECASE)
ENDS_LINE = re.compile(r"\n[ \t]*\Z")


class Run(NamedTuple):
    """A stretch of one paragraph that is spoken in one voice and at one speed. It may hold pause marks."""

    text: str
    speed: float
    is_quote: bool


class Paragraph(NamedTuple):
    text: str
    runs: list[Run]


def paragraphs(text: str, with_quotes: bool) -> Iterator[Paragraph]:
    """The text's paragraphs with their runs. Quoted speech gets runs of its own only `with_quotes`."""
    _refuse_unreadable_speed(text)
    opening_speed = 1.0
    for paragraph in _paragraph_texts(text):
        runs = _runs(paragraph, opening_speed, with_quotes)
        yield Paragraph(paragraph, runs)
        # A speed mark on a line of its own is meant for the paragraph below it.
        opening_speed = 1.0 if has_words(without_marks(paragraph)) else runs[-1].speed


def without_marks(text: str) -> str:
    """The text with a space in place of each pause mark and speed mark."""
    return SPEED.sub(" ", PAUSE.sub(" ", text))


def is_mark(text: str) -> bool:
    """Whether the text is one pause mark or speed mark, or a mistyped speed mark, which `paragraphs` refuses."""
    return bool(PAUSE.fullmatch(text) or SPEED.fullmatch(text) or LIKE_SPEED.fullmatch(text))


def _paragraph_texts(text: str) -> Iterator[str]:
    """The paragraphs, with their marks. A pause mark is no part of a line when wrapped lines are told from others."""
    pieces: list[str] = []
    start = 0
    for mark in (*PAUSE.finditer(text), None):
        lines = wrapping.paragraphs(text[start : mark.start() if mark else None])
        for index, piece in enumerate(lines, 1):
            pieces.append(piece)
            if index < len(lines) or ENDS_LINE.search(piece):
                yield "".join(pieces)
                pieces.clear()
        if mark:
            pieces.append(mark[0])
            start = mark.end()
    if pieces:
        yield "".join(pieces)


def _runs(paragraph: str, speed: float, with_quotes: bool) -> list[Run]:
    speed_marks = {mark.start(): mark for mark in SPEED.finditer(paragraph)}
    spans = speech_spans(_blank_marks(paragraph)) if with_quotes else []
    quote_edges = [edge for span in spans for edge in span]
    runs = []
    for start, end in pairwise(sorted({0, *speed_marks, *quote_edges, len(paragraph)})):
        is_quote = bisect_right(quote_edges, start) % 2 == 1
        mark = speed_marks.get(start)
        if mark:
            speed = _speed_of(mark)
        runs.append(Run(paragraph[mark.end() if mark else start : end], speed, is_quote))
    return runs


def _blank_marks(paragraph: str) -> str:
    """A copy of the same length with spaces in place of the marks, which therefore never hold an edge of a quote."""

    def blank(mark: re.Match[str]) -> str:
        return " " * len(mark[0])

    return SPEED.sub(blank, PAUSE.sub(blank, paragraph))


def _speed_of(mark: re.Match[str]) -> float:
    speed = float(mark["factor"].replace(",", "."))
    slowest, fastest = SPEED_RANGE
    if not slowest <= speed <= fastest:
        raise InputError(f"{mark[0]} is out of range. Write a speed from [speed {slowest:g}] to [speed {fastest:g}].")
    return speed


def _refuse_unreadable_speed(text: str) -> None:
    unreadable = LIKE_SPEED.search(SPEED.sub("", text))
    if unreadable:
        raise InputError(f"{unreadable[0]} is not a speed that can be read. Write it as [speed 0.9].")
