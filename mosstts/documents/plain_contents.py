"""Finds a table of contents that is only typed, by the headings that its lines announce."""

import re
from collections.abc import Sequence

from ..text.headings import MAX_HEADING_CHARACTERS, Rank, is_title_case, names_contents, read_heading
from ..text.split import ends_sentence
from .blocks import Block, Kind, leave_out

MIN_ENTRY_SHARE = 0.7  # of a block's lines. The others are the ends of entries that were wrapped
MIN_PROVEN_SHARE = 0.5  # of the entries, which have a page number or come again as a heading
WORD = re.compile(r"[^\W\d_]{2}")
PAGE_NUMBER = re.compile(r"[\s.](?:\d{1,4}|[ivxl]{1,6})$")


def mark_contents(blocks: Sequence[Block]) -> list[Block]:
    """The blocks at their indices, with each table of contents gathered into one that is not spoken."""
    search = _Search(blocks)
    result: list[Block] = []
    start = 0
    while start < len(blocks):
        end, is_contents = search.list_at(start)
        if is_contents:
            if result and result[-1].is_spoken and names_contents(result[-1].text):
                result[-1] = Block(Kind.CONTENTS, result[-1].text)
            result.append(leave_out(blocks[start:end], Kind.CONTENTS))
            result += [Block(Kind.CONTENTS)] * (end - start - 1)
        else:
            result += blocks[start:end]
        start = end
    return result


class _Search:
    def __init__(self, blocks: Sequence[Block]) -> None:
        self._lines = [block.text.split("\n") if block.is_spoken and block.text else [] for block in blocks]
        self._searched_until = 0  # no block is searched twice, which would take quadratic time
        # Where each line that may be a heading stands first and last, by the keys that an entry may share with it.
        self._first: dict[str, int] = {}
        self._last: dict[str, int] = {}
        for index, lines in enumerate(self._lines):
            for key in _keys(lines[0]) if len(lines) == 1 else ():
                self._first.setdefault(key, index)
                self._last[key] = index

    def list_at(self, start: int) -> tuple[int, bool]:
        """Where the list that opens there ends, and whether it is a table of contents. Any block is a list of one."""
        lines = self._lines[start]
        is_named = bool(lines) and names_contents(lines[0])
        if not lines or not (is_named or _announces_chapter(lines[0])):
            return start + 1, False
        if start < self._searched_until and not is_named:
            return start + 1, False
        end = self._searched_until = self._end_of_entries(start, is_named)
        while end > start + 1 and not any(self._is_proven(line, start, end, is_named) for line in self._lines[end - 1]):
            end -= 1
        entries = [line for lines in self._lines[start:end] for line in lines][is_named:]
        proven = sum(self._is_proven(entry, start, end, is_named) for entry in entries)
        if proven < max(2, MIN_PROVEN_SHARE * len(entries)):
            return end, False
        return end, is_named or (_count_upwards(entries) and self._come_again_apart(entries, end))

    def _come_again_apart(self, entries: list[str], end: int) -> bool:
        """Headings have text between them, unlike the items of a list that is only repeated."""
        keys = [key for entry in entries for key in _keys(entry) if key in self._last]
        places = {self._last[key] if self._last[key] >= end else self._first[key] for key in keys}
        return max(places) - min(places) >= len(places)

    def _end_of_entries(self, start: int, is_named: bool) -> int:
        """The list ends where the book opens with one of its entries, or above the heading of some prose."""
        listed: set[str] = set()
        first_entry: set[str] = set()
        last_listed = start
        for index in range(start + is_named, len(self._lines)):
            lines = self._lines[index]
            if not lines:
                continue
            if _key(lines[0]) in listed or first_entry.intersection(_keys(lines[0])):
                return index
            if sum(_is_entry(line, is_named) for line in lines) < MIN_ENTRY_SHARE * len(lines):
                return max(start + 1, last_listed if self._heads_prose(last_listed, start) else index)
            listed.update(map(_key, lines))
            first_entry = first_entry or next((set(_keys(line)) for line in lines if read_heading(line)), set())
            last_listed = index
        return len(self._lines)

    def _heads_prose(self, index: int, start: int) -> bool:
        """Whether the last line of a list is not an entry, but the heading of what follows."""
        lines = self._lines[index]
        return len(lines) == 1 and not _has_page_number(lines[0]) and not self._comes_again(lines[0], start, index + 1)

    def _is_proven(self, line: str, start: int, end: int, is_named: bool) -> bool:
        return (is_named and _has_page_number(line)) or self._comes_again(line, start if is_named else 0, end)

    def _comes_again(self, line: str, start: int, end: int) -> bool:
        """Whether the line is also a heading before `start` or from `end` on."""
        return any(self._first.get(key, start) < start or self._last.get(key, 0) >= end for key in _keys(line))


def _is_entry(line: str, is_named: bool) -> bool:
    if len(line) > MAX_HEADING_CHARACTERS or not is_named:
        return _announces_chapter(line)
    return not ends_sentence(line) or is_title_case(line) or read_heading(line) is not None


def _announces_chapter(line: str) -> bool:
    """Unlike "Figure 3", a row of numbers or a numbered sentence."""
    heading = read_heading(line)
    if heading is None or heading.rank is not Rank.NUMBERED:
        return heading is not None
    is_sentence = ends_sentence(line) and not is_title_case(heading.title)
    return bool(WORD.search(heading.title)) and (not heading.label or line.isupper()) and not is_sentence


def _has_page_number(line: str) -> bool:
    heading = read_heading(line)
    return bool(PAGE_NUMBER.search(line)) and (heading is None or bool(heading.title))  # not "Chapter 12"


def _count_upwards(entries: list[str]) -> bool:
    """Whether entries of one sort count on, unlike citations, or the headings of a part and of its first chapter."""
    last: dict[tuple[Rank, str], int | None] = {}
    steps = []
    for heading in filter(None, map(read_heading, entries)):
        sort = heading.rank, heading.label
        if sort in last:
            steps.append(heading.number is None or last[sort] in (None, heading.number - 1))
        last[sort] = heading.number
    return sum(steps) > len(steps) / 2


def _key(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text.casefold()))


def _keys(line: str) -> list[str]:
    """What an entry and its heading may have in common: all their words, their title, or their label and number."""
    if len(line) > MAX_HEADING_CHARACTERS:
        return []
    if _has_page_number(line):
        line = PAGE_NUMBER.sub("", line)
    keys = [_key(line)]
    heading = read_heading(line)
    if heading:
        keys.append(_key(heading.title))
    if heading and heading.number is not None and (heading.label or not line[0].isdecimal()):
        keys.append(f"{heading.label} #{heading.number}")
    return [key for key in keys if key]
