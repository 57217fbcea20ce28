"""Joins a PDF's lines into paragraphs, by their gaps, indents and lengths."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..text import wrapping
from ..text.hyphens import Vocabulary
from ..text.split import ends_sentence
from .pdf_file import Line, is_initial
from .pdf_margins import LARGE_SIZE, Body

PARAGRAPH_GAP = 1.2  # times the leading
SIZE_CHANGE = 1.12
MIN_INDENT = 0.7  # times the type's size
MIN_FULL_COLUMNS = 24  # shorter lines are a list or a table, however even they are
MIN_FULL_SHARE = 0.4  # of a column's lines, for its edge to be a margin and not merely the longest verse
MAX_INITIALS_A_PAGE = 20
ONE_LETTER_WORDS = "AIOÀЯВС"
LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl"})
BREAKING_OFF = re.compile('(?::|—[”’"»]?)$')
NO_SPACE_AFTER = re.compile(r"(?<=\S[–—/])\n")  # a line may break after these with no space
BULLET = re.compile("^[●○■□] ?")


class SetLine(NamedTuple):
    """A line, and how it stands in its column."""

    line: Line
    page: int
    opens_column: bool
    indent: float
    room: float  # that is left at its end. It is infinite where the column has no margin


class Paragraph(NamedTuple):
    text: str  # unwrapped
    page: int  # on which it starts
    size: float


def paragraphs(pages: list[list[Line]], body: Body) -> Iterator[Paragraph]:
    vocabulary = Vocabulary("\n".join(line.text.translate(LIGATURES) for page in pages for line in page))
    pages = [_with_initials(page, body, vocabulary) for page in pages]
    lines = [line for number, page in enumerate(pages) for line in _set_lines(page, number)]
    run: list[SetLine] = []
    for line in lines:
        if run and _opens_paragraph(run, line, body):
            yield _joined(run, vocabulary, body)
            run = []
        run.append(line)
    if run:
        yield _joined(run, vocabulary, body)


def _with_initials(page: list[Line], body: Body, vocabulary: Vocabulary) -> list[Line]:
    """Puts each large first letter before the highest line beside it. A file may draw it at any time."""
    lines = list(page)
    initials = [index for index, line in enumerate(page) if is_initial(line, body.size)]
    for index in initials[:MAX_INITIALS_A_PAGE]:
        initial = page[index]
        beside = [place for place, line in enumerate(lines) if _is_beside(initial, line)]
        if beside:
            first = min(beside, key=lambda place: lines[place].depth)
            for place in beside:
                lines[place] = lines[place]._replace(start=initial.start)  # they are not indented
            text = lines[first].text
            letter = initial.text.replace(" ", "")
            is_word = letter[-1] in ONE_LETTER_WORDS and not vocabulary.has_first_word(letter + text)
            lines[first] = lines[first]._replace(text=letter + " " * is_word + text)
            lines[index] = initial._replace(text="")
    return lines


def _is_beside(initial: Line, line: Line) -> bool:
    is_level = -line.size < initial.depth - line.depth < initial.size
    is_near = initial.start < line.start < initial.end + initial.size
    return is_level and is_near and bool(line.text) and line.size < initial.size


def _set_lines(page: list[Line], number: int) -> Iterator[SetLine]:
    for column in _columns(line for line in page if line.text):
        starts = sorted(line.start for line in column)
        ends = sorted(line.end for line in column)
        # A few lines, such as addresses that cannot be broken, stick out of the margins.
        start, end = starts[len(column) // 10], ends[-1 - len(column) // 10]
        full = [line for line in column if line.end - start > wrapping.FULL_SHARE * (end - start)]
        has_margin = len(full) >= max(2, MIN_FULL_SHARE * len(column))
        for line in column:
            room = end - line.end if has_margin else float("inf")
            text = BULLET.sub("• ", line.text.translate(LIGATURES))
            yield SetLine(line._replace(text=text), number, line is column[0], line.start - start, room)


def _columns(lines: Iterable[Line]) -> list[list[Line]]:
    """A new column starts wherever the text goes up the page."""
    columns: list[list[Line]] = []
    for line in lines:
        if not columns or line.depth < columns[-1][-1].depth - line.size or line.angle != columns[-1][-1].angle:
            columns.append([])
        columns[-1].append(line)
    return columns


def _is_full(above: SetLine, below: SetLine) -> bool:
    """Whether the first word below had no room above."""
    columns = wrapping.columns(above.line.text)
    word = wrapping.FIRST_WORD.match(below.line.text)
    word_columns = 2 + wrapping.columns(word[0] if word else "")
    return columns >= MIN_FULL_COLUMNS and above.room < word_columns * (above.line.end - above.line.start) / columns


def _opens_paragraph(run: list[SetLine], below: SetLine, body: Body) -> bool:
    """Whether the line opens a new paragraph, or goes on with that run of lines."""
    above = run[-1]
    is_finished = ends_sentence(above.line.text)
    goes_on = not is_finished and below.line.text[0].islower()
    small, large = sorted((above.line.size, below.line.size))
    if large > SIZE_CHANGE * small and (large > LARGE_SIZE * body.size or not goes_on):
        return True
    if below.opens_column:
        is_indented = below.indent > MIN_INDENT * large
        is_new = is_indented or wrapping.is_labelled(below.line.text)
        return not goes_on and (not _is_full(above, below) or (is_finished and is_new))
    leading = body.leading * max(1, large / body.size)
    if below.line.depth - above.line.depth > PARAGRAPH_GAP * leading:
        return not (goes_on and _is_full(above, below))
    if below.line.text[0].islower() or below.indent < max(MIN_INDENT * large, above.indent - MIN_INDENT * large):
        return False
    if not is_finished:  # speech that breaks off, unlike verse, ends in a mark
        return not _is_full(above, below) and bool(BREAKING_OFF.search(above.line.text))
    return below.indent - above.indent > MIN_INDENT * large or len(run) == 1 or not _is_full(above, below)


def _joined(lines: list[SetLine], vocabulary: Vocabulary, body: Body) -> Paragraph:
    """A full line was wrapped. For any other, the words decide, as they do in a plain text."""
    first = lines[0]
    text = "\n".join(line.line.text for line in lines)
    if first.line.size > LARGE_SIZE * body.size:
        return Paragraph(wrapping.unwrap(text, vocabulary), first.page, first.line.size)
    runs: list[list[str]] = []
    index = 0
    for piece in wrapping.paragraphs(text):
        if not runs or not _is_full(lines[index - 1], lines[index]) or wrapping.stands_apart(runs[-1][-1], piece):
            runs.append([])
        runs[-1].append(piece)
        index += piece.count("\n")
    return Paragraph("\n".join(_unwrapped(run, vocabulary) for run in runs), first.page, first.line.size)


def _unwrapped(pieces: list[str], vocabulary: Vocabulary) -> str:
    return wrapping.unwrap(NO_SPACE_AFTER.sub("", "".join(pieces)), vocabulary)
