"""The conventions of Project Gutenberg's plain texts: the licence around the book, and the marks inside it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ..text.headings import Rank, read_heading
from ..text.marks import DOUBLE_HYPHENS
from ..text.rules import apply_rules
from .blocks import Block, Kind

# The first mark may be wrapped. The second is that of texts from before 2003.
START = re.compile(
    r"^\*{3} ?START OF (?:THE|THIS) PROJECT GUTENBERG[^\n*]*(?:\n[^\n*]+\*{3}|.*)|^\*END\*? ?THE SMALL PRINT.*",
    re.IGNORECASE | re.MULTILINE,
)
END = re.compile(r"^(?:\*{3} ?)?END OF (?:THE |THIS )?PROJECT GUTENBERG", re.IGNORECASE | re.MULTILINE)
TITLE = re.compile(r"^Title:(.*)", re.MULTILINE)
AUTHOR = re.compile(r"^Author:(.*)", re.MULTILINE)
CREDITS = re.compile(
    r"\s*(?:Produced|Transcribed|Scanned|(?:This )?e-?(?:text|book)(?: was)? (?:prepared|produced)) (?:by|from)\b"
    r".*(?:\n.*\S.*)*",
    re.IGNORECASE,
)

# What the transcribers put in brackets, by its first word. A bracket may hold one more pair, as in "[Footnote 1: [x]]".
INSERTION = re.compile(
    r"\[(?:(?P<word>Illustration|Footnote|Sidenote|Transcriber|Pg)\b(?:[^\[\]]|\[[^\[\]]*\])*|\d{1,3}|[A-Z*])\]"
)
INSERTION_START = re.compile(r"\[(?P<word>Illustration|Footnote|Sidenote|Transcriber)\b")
INSERTION_KINDS = {
    "Illustration": Kind.PICTURE,
    "Footnote": Kind.NOTE,
    "Sidenote": Kind.NOTE,
    "Transcriber": Kind.COMMENT,
    "Pg": Kind.PAGE_NUMBER,
    None: Kind.NOTE_MARK,
}
MAX_INSERTION_PARAGRAPHS = 12
NOTE_TEXT = re.compile(r"\[(?:\d{1,3}|[A-Z*])\] ")
TRANSCRIBERS_NOTE = re.compile(r"(?:Original )?Transcriber['’]?s?['’]? Notes?\b", re.IGNORECASE)
MAX_CLOSING_NOTES_SHARE = 0.05  # of the book's characters
ITALICS_AND_BOLD = (("_", ""), (r"(?<![\w=])=([^=\s](?:[^=]{0,200}[^=\s])?)=(?![\w=])", r"\1"))


class Book(NamedTuple):
    text: str  # between the two marks
    licence: list[Block]  # empty if the text is not Project Gutenberg's
    title: str
    author: str


def take_apart(text: str) -> Book:
    """Parts the book from the header and the licence. Any other text comes back whole."""
    start_mark = START.search(text)
    start = start_mark.end() if start_mark else 0
    if start_mark and (credits := CREDITS.match(text, start)):
        start = credits.end()
    end_mark = END.search(text, start)
    end = end_mark.start() if end_mark else len(text)
    header = text[:start]
    licence = [Block(Kind.LICENCE, part.strip()) for part in (header, text[end:]) if part]
    return Book(text[start:end], licence, _field(TITLE, header), _field(AUTHOR, header))


def book_span(paragraphs: Sequence[str]) -> tuple[int, int]:
    """The indices between which the book lies, in a document that is cut into paragraphs already."""
    start = next((index + 1 for index, text in enumerate(paragraphs) if START.search(text)), 0)
    ends = (index for index in range(start, len(paragraphs)) if END.search(paragraphs[index]))
    return start, next(ends, len(paragraphs))


def without_marks(blocks: list[Block]) -> list[Block]:
    """The blocks without the marks for italics and dashes, and with the transcribers' insertions as blocks apart."""
    result: list[Block] = []
    end = _start_of_closing_notes(blocks)
    for block in _with_whole_insertions(blocks[:end]):
        if NOTE_TEXT.match(block.text):
            result.append(Block(Kind.NOTE, block.text))
        elif TRANSCRIBERS_NOTE.match(block.text):
            result.append(Block(Kind.COMMENT, block.text))
        else:
            text = apply_rules((*ITALICS_AND_BOLD, *DOUBLE_HYPHENS), INSERTION.sub("", block.text))
            result.append(block._replace(text=text.strip()))
            result += (Block(INSERTION_KINDS[found["word"]], found[0]) for found in INSERTION.finditer(block.text))
    return result + [Block(Kind.COMMENT, block.text) for block in blocks[end:]]


def _start_of_closing_notes(blocks: list[Block]) -> int:
    """The index of a "Transcriber's Note" that only a list of corrections follows, or else the number of blocks."""
    room = MAX_CLOSING_NOTES_SHARE * sum(len(block.text) for block in blocks)
    for index in reversed(range(len(blocks))):
        text = blocks[index].text
        if TRANSCRIBERS_NOTE.fullmatch(text.strip("_*=:. ")):
            return index
        room -= len(text)
        heading = read_heading(text)
        if room < 0 or (heading and heading.rank is not Rank.NUMBERED):
            break
    return len(blocks)


def _with_whole_insertions(blocks: list[Block]) -> Iterator[Block]:
    """Joins the paragraphs of an insertion that has several. One that is never closed stays as it is."""
    index = 0
    while index < len(blocks):
        count = 1
        if INSERTION_START.match(blocks[index].text):
            count = _paragraphs_until_closed(blocks[index : index + MAX_INSERTION_PARAGRAPHS])
        yield blocks[index]._replace(text="\n".join(block.text for block in blocks[index : index + count]))
        index += count


def _paragraphs_until_closed(blocks: Iterable[Block]) -> int:
    depth = 0
    for count, block in enumerate(blocks, 1):
        depth += block.text.count("[") - block.text.count("]")
        if depth <= 0:
            return count
    return 1


def _field(pattern: re.Pattern[str], header: str) -> str:
    found = pattern.search(header)
    return found[1].strip() if found else ""
