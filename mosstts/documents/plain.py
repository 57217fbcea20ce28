"""Reads a plain text: its paragraphs, unwrapped, and the headings that its layout shows."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from ..core.errors import InputError
from ..text import wrapping
from ..text.headings import Rank, is_title_case, names_contents, read_heading
from ..text.hyphens import Vocabulary
from ..text.split import ends_sentence
from ..text.spoken import has_words
from . import aozora, gutenberg
from .blocks import Block, Kind
from .document import Document, Section
from .plain_chapters import find_sections
from .plain_contents import mark_contents
from .plain_notes import mark_notes
from .plain_pages import take_off_edges

MAX_LINES = 1_000_000
MAX_TITLE_COLUMNS = 72
SET_OFF_LEVEL = 7  # of a heading that only empty lines show. Markdown's six levels come first
CAPITALS_LEVEL = 8  # of one that only its capital letters show
CUE_TIMING = re.compile(r"^[ \t]*\d[\d:.,]{4,14}[ \t]*-->|^\[Events\]", re.MULTILINE)
MARKDOWN_HEADING = re.compile(r"(?P<marks>#{1,6})\s+(?P<title>.*[^#\s])")
UNDERLINE = re.compile(r"={3,}|-{3,}")
# How a line of a script opens: "Ann:", "[S1]", "ANN." or a name in capitals above the words.
SPEAKER = re.compile(
    r"^[ \t]*(?:[-*_\[【\d. ]{0,6}[^\W\d][\w.'’-]{0,20}(?: [\w.'’()-]{1,20}){0,3}[*_]{0,2}[:：\]】]"
    r"|[A-Z][A-Z .'’()]{1,40}(?:\.[ \t]|\n[ \t]*\S))",
    re.MULTILINE,
)
MIN_SPEAKER_SHARE = 0.25  # of the paragraphs
LINES_PER_PARAGRAPH = 4  # where no empty lines part them
FILLED_LINE = re.compile(r"\S.*")


class Paragraph(NamedTuple):
    text: str  # as it is typed
    empty_lines_before: int


def read_plain(text: str, name: str) -> Document:
    """`name` is the title of a text that states none."""
    if text.count("\n") > MAX_LINES:
        raise InputError(f"{name} has more than {MAX_LINES:,} lines. Split it.")
    if CUE_TIMING.search(text):
        return Document.of([Section("", [Block(Kind.AS_TYPED, text.rstrip())])], name)
    if aozora.is_aozora(text):
        work = aozora.read(text)
        return Document.of(find_sections(work.blocks, trust_levels=True), work.title or name, work.author)
    book = gutenberg.take_apart(text)
    typed = list(_paragraphs(book.text))
    page_edges: list[Block] = []
    if _is_script(book.text, len(typed)):
        blocks = _as_typed(typed)
    else:
        text, page_edges = take_off_edges(book.text)
        blocks = _unwrapped(list(_paragraphs(text)), Vocabulary(text))
        if book.licence:
            blocks = gutenberg.without_marks(blocks)
        blocks = mark_contents(mark_notes(blocks))
    sections = [Section("", book.licence + page_edges), *find_sections(blocks, trust_levels=False)]
    return Document.of(sections, book.title or name, book.author)


def _paragraphs(text: str) -> Iterator[Paragraph]:
    empty_lines = 0
    for has_text, lines in groupby(text.split("\n"), key=lambda line: bool(line.strip())):
        if has_text:
            yield Paragraph("\n".join(lines).rstrip(), empty_lines)
        else:
            empty_lines = len(list(lines))


def _is_script(text: str, paragraph_count: int) -> bool:
    """Whether the lines may be those of a script. Prose that is taken for one is still unwrapped when it is spoken."""
    openings = (match[0].split("\n")[0].strip() for match in SPEAKER.finditer(text))
    speakers = [each for each in openings if not read_heading(each) and not gutenberg.INSERTION_START.match(each)]
    paragraph_count = max(paragraph_count, len(FILLED_LINE.findall(text)) // LINES_PER_PARAGRAPH)
    return len(speakers) >= max(2, MIN_SPEAKER_SHARE * paragraph_count)


def _as_typed(typed: list[Paragraph]) -> list[Block]:
    """Every line keeps its number, which messages about a script quote."""
    blocks = []
    for index, paragraph in enumerate(typed):
        empty_lines = paragraph.empty_lines_before - (index > 0)  # one is put between any two blocks
        blocks.append(Block(Kind.AS_TYPED, "\n" * empty_lines + paragraph.text))
    return blocks


def _unwrapped(typed: list[Paragraph], vocabulary: Vocabulary) -> list[Block]:
    gaps = Counter(paragraph.empty_lines_before for paragraph in typed[1:])
    usual_gap = max(gaps, key=lambda gap: (gaps[gap], -gap), default=1)
    blocks: list[Block] = []
    for paragraph in typed:
        lines = [wrapping.unwrap(piece, vocabulary) for piece in wrapping.paragraphs(paragraph.text)]
        extra_gap = paragraph.empty_lines_before - usual_gap
        blocks += _blocks_of([line for line in lines if line], extra_gap)
    return blocks


def _blocks_of(lines: list[str], extra_gap: int) -> Iterator[Block]:
    if len(lines) == 2 and UNDERLINE.fullmatch(lines[1]) and _fits_title(lines[0]):
        yield Block(Kind.HEADING, lines[0], level=1 if lines[1][0] == "=" else 2)
    elif len(lines) == 1 and not _stands_alone(lines[0]):
        yield _judged_by_layout(lines[0], extra_gap)
    else:
        yield from split_at_lone_lines(lines)


def split_at_lone_lines(lines: list[str]) -> Iterator[Block]:
    """An unwrapped paragraph's blocks. A heading or a scene break is one of its own, though no gap sets it off."""
    for stands_alone, group in groupby(lines, key=_stands_alone):
        if stands_alone:
            yield from map(_lone_block, group)
        else:
            run = list(group)
            is_list = len(run) > 1 and all(map(wrapping.is_list_item, run))
            yield Block(Kind.LIST_ITEM if is_list else Kind.PARAGRAPH, "\n".join(run))


def _stands_alone(line: str) -> bool:
    if wrapping.RULE.fullmatch(line) or MARKDOWN_HEADING.match(line) or names_contents(line):
        return True
    heading = read_heading(line)
    if heading is None or heading.rank is Rank.NUMBERED:
        return heading is not None and bool(heading.label) and line.isupper()
    return True


def _lone_block(line: str) -> Block:
    if not has_words(line):
        return Block(Kind.SCENE_BREAK)
    if marked := MARKDOWN_HEADING.match(line):
        return Block(Kind.HEADING, marked["title"], level=len(marked["marks"]))
    return Block(Kind.PARAGRAPH, line)


def _judged_by_layout(line: str, extra_gap: int) -> Block:
    """A paragraph of one line, as a heading if it looks like one."""
    if not has_words(line):
        return Block(Kind.SCENE_BREAK)
    if _fits_title(line):
        if extra_gap > 0 and (line.isupper() or not ends_sentence(line)):
            return Block(Kind.HEADING, line, SET_OFF_LEVEL)
        if is_title_case(line) and not ends_sentence(line):
            return Block(Kind.HEADING, line, CAPITALS_LEVEL)
    return Block(Kind.PARAGRAPH, line)


def _fits_title(line: str) -> bool:
    is_whole = line[0].isalnum() and not line[0].islower() and line[-1] not in ",;:，：-—"
    return is_whole and wrapping.columns(line) <= MAX_TITLE_COLUMNS
