"""A document's chapters, and choosing among them."""

import re
from dataclasses import dataclass, field

from ..core.errors import InputError
from ..core.messages import Message
from .blocks import Block

CHAPTER_RANGE = re.compile(r"(?P<first>\d{1,6})(?P<dash>-(?P<last>\d{1,6})?)?")
MAX_LISTED_CHAPTERS = 40


@dataclass(frozen=True)
class Chapter:
    number: int  # from 1
    title: str
    text: str  # with the title, where the document shows it
    blocks: tuple[Block, ...] = field(default=(), compare=False, repr=False)  # with those that are not spoken

    def __str__(self) -> str:
        return f"{self.number}. {self.title} ({len(self.text):,} characters)"


def choose(chapters: list[Chapter], wanted: str) -> list[Chapter]:
    """The wanted chapters, in the book's order. `wanted` is empty for all of them, or as in `1-3, 7, 10-`."""
    wanted = " ".join(wanted.split())
    if wanted.lower() in ("", "all"):
        return chapters
    if wanted.lower() == "none":  # what the canvas writes when no chapter is ticked
        raise InputError(Message("{chapters}: no chapter is chosen. Tick some, or write as in 1-3, 7."))
    wanted = re.sub(" ?[-–] ?", "-", wanted).strip(" ,")
    numbers: set[int] = set()
    for piece in re.split("[,;，、 ]+", wanted):
        numbers.update(_numbers_in(piece, chapters))
    return [chapter for chapter in chapters if chapter.number in numbers]


def _numbers_in(piece: str, chapters: list[Chapter]) -> range:
    match = CHAPTER_RANGE.fullmatch(piece)
    if match is None:
        raise _not_among(piece, chapters)
    first = int(match["first"])
    last = first
    if match["dash"]:
        last = int(match["last"] or len(chapters))
    if not 1 <= first <= last <= len(chapters):
        raise _not_among(piece, chapters)
    return range(first, last + 1)


def _not_among(piece: str, chapters: list[Chapter]) -> InputError:
    titles = [f"{chapter.number}. {chapter.title}" for chapter in chapters[:MAX_LISTED_CHAPTERS]]
    return InputError(
        Message(
            "{chapters}: {piece!r} is not among 1-{count}. Write as in 1-3, 7. They are: {titles}",
            piece=piece,
            count=len(chapters),
            titles="; ".join(titles),
        )
    )
