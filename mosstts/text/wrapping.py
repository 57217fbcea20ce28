"""Tells the line ends that a writer meant from those that only wrapped the text, by looking at the whole paragraph.

A line that ends a sentence always ends a piece. A pause belongs there anyway, and stored takes were cut there.
"""

import re
from collections.abc import Iterator
from itertools import groupby

from .headings import Rank, is_title_case, read_heading
from .hyphens import NO_VOCABULARY, Vocabulary, join_hyphenated
from .split import CJK, CLAUSE_END, HYPHENS, SOFT_HYPHENS, SOUTHEAST_ASIAN, ends_sentence

MIN_NARROW_COLUMNS = 16  # lines that are shorter are a list
MIN_WIDE_COLUMNS = 40  # a line this long is taken to be wrapped, unless something speaks against it
MAX_WRAPPED_COLUMNS = 200
FULL_SHARE = 0.85  # of the paragraph's width that a full line reaches with the next word. Letters differ in width
HEADING_SHARE = 0.6  # of the next line's width, below which an opening line stands alone
MAX_HEADING_LINES = 3
MAX_LINES_WITH_CAPITALS = 6  # prose is unlikely to start more lines than this with a capital letter each
MIN_UNCAPITALISED_SHARE = 0.25  # of the lines of prose
OPENING_MARKS = "\"'“‘„«»(—–-_ "

WIDE_INDENT = "\u3000"  # opens a Chinese or Japanese paragraph
WIDE_CHARACTER = re.compile(f"[{CJK}\uac00-\ud7a3]")
HANGUL = re.compile("[\uac00-\ud7a3]")
FIRST_WORD = re.compile(rf"[{CJK}]|[^\s{CJK}]+")
BULLET = re.compile(r"[-*+•◦▪‣·–]\s")
ITEM_NUMBER = re.compile(r"\(?(?:\d{1,3}|[a-z]|[IVX]{1,6}|[ivx]{1,6})[.)]\s|\d{1,3}、")
MARKDOWN_HEADING = re.compile(r"#{1,6}\s")
RULE = re.compile(r"(?:[-=*_~#] ?){3,}")
PAGE_REFERENCE = re.compile(r"(?:\s\s\s|\t|\.\s?\.\s?\.\s?)(?:\d{1,4}|[ivxl]{1,6})$")  # ends a line of the contents
OPEN_ENDING = re.compile(r"(?:^|[\s(])(?:[A-HJ-Z]|e\.g|i\.e|cf|pp?)\.$")  # an initial, or such an abbreviation
# No heading, item or verse is likely to end in one of these.
LEADING_WORDS = re.compile(
    r"\s(?:a|an|the|of|to|and|or|but|with|from|at|by|into|my|his|their|our|your|der|die|das|dem|den|und|von"
    r"|le|la|les|de|du|et|el|los|y|il|di|het|een|van)$"
)
# These have a capital letter only where a sentence or a verse starts.
OPENING_WORDS = re.compile(
    r"(?:The|An?|And|But|Or|It|We|He|She|They|You|There|This|That|When|In|On|Of|To|With|As|My)\s"
)
WIDE_LINE_END = re.compile(rf"(?<=[{CJK}])\n(?=[{CJK}])")


def paragraphs(text: str) -> list[str]:
    """Cut at each line end that is meant. Empty lines stay with the piece before, so the pieces add up to the text."""
    pieces: list[str] = []
    for is_empty, group in groupby(text.splitlines(keepends=True), key=str.isspace):
        lines = list(group)
        if not is_empty:
            pieces += map("".join, _Paragraph(lines).runs())
        elif pieces:
            pieces[-1] += "".join(lines)
        else:
            pieces.append("".join(lines))
    return pieces


def unwrap(piece: str, vocabulary: Vocabulary = NO_VOCABULARY) -> str:
    """The lines of one of those pieces as one line."""
    text = "\n".join(line.strip() for line in piece.strip().splitlines())
    text = join_hyphenated(text, vocabulary)
    text = re.sub(f"[{SOFT_HYPHENS}]", "", text)
    return WIDE_LINE_END.sub("", text).replace("\n", " ")


def is_list_item(line: str) -> bool:
    return bool(BULLET.match(line) or ITEM_NUMBER.match(line))


def stands_apart(line: str, following: str) -> bool:
    """Whether the line is one of a table of contents, or the next is a list's item after a whole sentence."""
    line = line.rstrip()
    return bool(PAGE_REFERENCE.search(line) or BULLET.match(following)) or (
        ends_sentence(line) and is_list_item(following)
    )


def columns(text: str) -> int:
    """The text's width on a terminal, where a CJK character takes two columns."""
    return len(text) + len(WIDE_CHARACTER.findall(text))


class _Paragraph:
    """The lines between two empty ones."""

    def __init__(self, typed_lines: list[str]) -> None:
        self._typed_lines = typed_lines
        self._lines = [line.strip() for line in typed_lines]
        self._width = max(map(columns, self._lines))
        self._is_list = self._has_items()
        self._is_column = self._is_column_of_prose()

    def runs(self) -> Iterator[list[str]]:
        """The typed lines, in runs that were one line before they were wrapped."""
        start = 0
        for index in range(1, len(self._lines)):
            if not self._is_wrapped(index - 1, opens_run=start == index - 1):
                yield self._typed_lines[start:index]
                start = index
        yield self._typed_lines[start:]

    def _has_items(self) -> bool:
        """One dash or number may open a line of prose by chance, unless a colon announces it."""
        items = [index for index, line in enumerate(self._lines) if is_list_item(line)]
        if len(items) == 1:
            return items[0] > 0 and self._lines[items[0] - 1].endswith((":", "："))
        return len(items) > 1 and (items[0] == 0 or not self._is_full(items[0] - 1) or self._are_close(items))

    def _are_close(self, items: list[int]) -> bool:
        return self._lines[items[0] - 1].endswith((":", "：")) or items[1] - items[0] == 1

    def _is_full(self, index: int) -> bool:
        """Whether the next line's first word had no room on this line."""
        next_word = FIRST_WORD.match(self._lines[index + 1])
        needed = columns(self._lines[index]) + 1 + (columns(next_word[0]) if next_word else 0)
        return needed > FULL_SHARE * self._width

    def _is_column_of_prose(self) -> bool:
        """Whether whole sentences were poured into one width, so that nearly every line inside a sentence is full."""
        if not MIN_NARROW_COLUMNS <= self._width <= MAX_WRAPPED_COLUMNS or not ends_sentence(self._lines[-1]):
            return False
        if not self._shows_prose():
            return False
        inside = [index for index, line in enumerate(self._lines[:-1]) if not ends_sentence(line)]
        full = [index for index in inside if self._is_full(index) and not OPENING_WORDS.match(self._lines[index + 1])]
        return len(full) >= max(2, 0.75 * len(inside))

    def _shows_prose(self) -> bool:
        """Verses are even too, but each starts with a capital letter and ends in a word that carries weight."""
        uncapitalised = sum(not line.lstrip(OPENING_MARKS)[:1].isupper() for line in self._lines[1:])
        is_short = len(self._lines) <= MAX_LINES_WITH_CAPITALS
        if is_short and any(map(LEADING_WORDS.search, self._lines)):
            return True
        return uncapitalised >= MIN_UNCAPITALISED_SHARE * len(self._lines)

    def _is_wrapped(self, index: int, opens_run: bool) -> bool:
        line, following = self._lines[index : index + 2]
        if self._stands_apart(line, following) or self._typed_lines[index + 1].startswith(WIDE_INDENT):
            return False
        if line[-1] in HYPHENS and line[-2:-1].isalnum() and following[0].isalnum():
            return True
        width = columns(line) - len(HANGUL.findall(line))  # as stored takes were cut
        if width > MAX_WRAPPED_COLUMNS or re.match(f"[{SOUTHEAST_ASIAN}]", line[-1]):
            return False  # Thai has no full stop, so the line end may be all that ends the sentence
        if ends_sentence(line):
            return self._is_column and self._is_full(index) and _goes_on_after_stop(line, following)
        if following[0].islower() or LEADING_WORDS.search(line):
            return True
        if (opens_run and self._is_heading(index)) or self._is_chapter_line(index + 1):
            return False
        if width >= MIN_WIDE_COLUMNS or CLAUSE_END.match(f"{line[-1]} x"):
            return True
        return self._is_column and self._is_full(index) and not OPENING_WORDS.match(following)

    def _stands_apart(self, line: str, following: str) -> bool:
        """Whether marks show that the two lines are not one."""
        if self._is_list and is_list_item(following):
            return True
        is_marked = any(MARKDOWN_HEADING.match(either) or RULE.fullmatch(either) for either in (line, following))
        return is_marked or bool(PAGE_REFERENCE.search(line))

    def _is_heading(self, index: int) -> bool:
        """Whether a line without a stop is a heading, given that the next does not start in lower case."""
        line, following = self._lines[index : index + 2]
        if CLAUSE_END.match(f"{line[-1]} x"):
            return False
        if is_labelled(line):
            is_all_heading = len(self._lines) <= MAX_HEADING_LINES and not ends_sentence(self._lines[-1])
            return is_labelled(following) or not is_all_heading or columns(line) < MIN_WIDE_COLUMNS
        if index == 0 and is_title_case(line) and not is_title_case(following):
            return line.isupper() or not self._is_column or bool(OPENING_WORDS.match(following))
        is_short = columns(line) < HEADING_SHARE * columns(following)
        return is_short and bool(OPENING_WORDS.match(following))

    def _is_chapter_line(self, index: int) -> bool:
        """Whether the line is a heading such as "Chapter 2", and not the end of a sentence that names one."""
        line = self._lines[index]
        goes_on = index + 1 < len(self._lines) and self._lines[index + 1][0].islower()
        return not goes_on and not ends_sentence(line) and is_labelled(line)


def is_labelled(line: str) -> bool:
    """Whether a word marks the line as a heading, as in "Chapter 2" or "Prologue"."""
    heading = read_heading(line)
    return heading is not None and heading.rank is not Rank.NUMBERED


def _goes_on_after_stop(line: str, following: str) -> bool:
    """As after an initial, or in: "Stop!" she said."""
    return bool(OPEN_ENDING.search(line)) or (following[0].islower() and not line.endswith("."))
