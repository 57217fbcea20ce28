"""Cuts a marked-up document into chapters, by its table of contents or else by its headings."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import NamedTuple

from ..text.headings import Rank, read_heading
from .blocks import Block, Kind
from .document import Section
from .paragraphs import Paragraph, to_blocks
from .plain_chapters import MIN_GUESSED_CHAPTER_CHARACTERS, find_sections
from .plain_contents import mark_contents

MAX_ENTRY_DEPTH = 12
MAX_CHAPTER_CHARACTERS = 150_000  # about three hours. A longer entry is cut at the entries inside it
MAX_PART_PAGE_CHARACTERS = 1000  # a part's own page has a title and perhaps an epigraph


class Entry(NamedTuple):
    """A line of a table of contents."""

    title: str
    start: int  # the index of the paragraph that it leads to
    depth: int


@dataclass
class Branch:
    entry: Entry
    end: int
    children: list[Branch] = field(default_factory=list)


class Outline:
    """`page_starts` are the places where the files of an EPUB begin."""

    def __init__(self, paragraphs: Sequence[Paragraph] | Sequence[Block], page_starts: Collection[int] = ()) -> None:
        self._paragraphs = paragraphs
        self._page_starts = set(page_starts)
        lengths = (len(paragraph.text) if paragraph.is_spoken else 0 for paragraph in paragraphs)
        self._offsets = [0, *accumulate(lengths)]

    def chapter_titles(self, entries: Iterable[Entry]) -> dict[int, str]:
        """The title of each chapter, by its start. Parts are opened, and a chapter's own sections are not."""
        chosen: dict[int, Entry] = {}
        for entry in self._chapters(self._tree(entries)):
            if entry.start not in chosen or entry.depth > chosen[entry.start].depth:
                chosen[entry.start] = entry
        return {self._with_heading_above(start, chosen): entry.title for start, entry in chosen.items()}

    def _tree(self, entries: Iterable[Entry]) -> list[Branch]:
        root = Branch(Entry("", 0, -1), len(self._paragraphs))
        path = [root]
        for entry in entries:
            while path[-1].entry.depth >= entry.depth or len(path) > MAX_ENTRY_DEPTH:
                path.pop().end = entry.start
            branch = Branch(entry, len(self._paragraphs))
            path[-1].children.append(branch)
            path.append(branch)
        return root.children

    def _chapters(self, branches: list[Branch], may_be_whole: bool = True) -> Iterator[Entry]:
        spoken = [branch for branch in branches if self._length(branch.entry.start, branch.end) > 0]
        is_whole_book = may_be_whole and len(spoken) == 1
        for branch in branches:
            yield branch.entry
            if branch.children and (is_whole_book or self._is_part(branch)):
                yield from self._chapters(branch.children, is_whole_book)

    def _is_part(self, branch: Branch) -> bool:
        rank = rank_of(branch.entry.title)
        children = [child.entry for child in branch.children]
        if rank is Rank.CHAPTER:
            return False
        if rank is Rank.PART or any(rank_of(child.title) is Rank.CHAPTER for child in children):
            return True
        has_own_page = self._length(branch.entry.start, children[0].start) <= MAX_PART_PAGE_CHARACTERS
        if has_own_page and len(children) > 1 and all(child.start in self._page_starts for child in children):
            return True
        return self._length(branch.entry.start, branch.end) > MAX_CHAPTER_CHARACTERS

    def _with_heading_above(self, start: int, starts: Collection[int]) -> int:
        """Some books put the anchor below the heading, or between a chapter's number and its title."""
        while start > 0 and start not in self._page_starts and start - 1 not in starts:
            above = self._paragraphs[start - 1]
            if above.kind is not Kind.HEADING or 0 < self._paragraphs[start].level < above.level:
                break
            start -= 1
        return start

    def _length(self, start: int, end: int) -> int:
        return self._offsets[end] - self._offsets[start]


def sections_at(paragraphs: Sequence[Paragraph], titles: Mapping[int, str]) -> list[Section]:
    bounds = sorted({0, *titles, len(paragraphs)})
    return [Section(titles.get(start, ""), to_blocks(paragraphs[start:end])) for start, end in pairwise(bounds)]


def sections_by_headings(paragraphs: Sequence[Paragraph]) -> list[Section]:
    """The sections of a document that has no table of contents to follow. Its headings may be only typed."""
    headings = [
        Entry(paragraph.text, index, paragraph.level)
        for index, paragraph in enumerate(paragraphs)
        if paragraph.kind is Kind.HEADING and paragraph.text
    ]
    titles = Outline(paragraphs).chapter_titles(headings)
    typed_chapters = count_typed_chapters(paragraphs)
    if len(titles) > 1 and typed_chapters <= len(titles):
        return sections_at(paragraphs, titles)
    typed = find_sections(mark_contents(to_blocks(paragraphs)), trust_levels=False)
    characters = sum(len(paragraph.text) for paragraph in paragraphs)
    are_chapters = typed_chapters > 0 or characters >= MIN_GUESSED_CHAPTER_CHARACTERS * len(typed)
    return typed if are_chapters and len(typed) > max(1, len(titles)) else sections_at(paragraphs, titles)


def count_typed_chapters(paragraphs: Iterable[Paragraph]) -> int:
    """How many paragraphs read like "Chapter 3", whatever their style."""
    candidates = (paragraph for paragraph in paragraphs if paragraph.kind in (Kind.HEADING, Kind.PARAGRAPH))
    return sum(rank_of(paragraph.text) is Rank.CHAPTER for paragraph in candidates)


def with_lone_headings_joined(sections: Iterable[Section]) -> list[Section]:
    """A heading with nothing under it, such as a part's, opens the next chapter, or closes the last one."""
    joined: list[Section] = []
    waiting: list[Block] = []
    title = ""
    for section, following in pairwise([*sections, Section("", [])]):
        waiting += section.blocks
        spoken = [block for block in section.blocks if block.is_spoken and block.text]
        is_short = sum(len(block.text) for block in spoken) <= MAX_PART_PAGE_CHARACTERS
        is_title_page = is_short and _announces(section.title, following.title)
        if not is_title_page and any(block.kind is not Kind.HEADING for block in spoken):
            is_subtitle = _lacks_title(title) and rank_of(section.title) is None
            joined.append(Section(f"{title} {section.title}" if is_subtitle else section.title, waiting))
            waiting, title = [], ""
        elif spoken:
            title = section.title
        elif len(waiting) == len(section.blocks):
            joined.append(section)  # nothing of it is spoken
            waiting = []
    if waiting and joined and any(block.is_spoken and block.text for block in joined[-1].blocks):
        return [*joined[:-1], Section(joined[-1].title, [*joined[-1].blocks, *waiting])]
    return [*joined, Section(title, waiting)]


def rank_of(title: str) -> Rank | None:
    heading = read_heading(title)
    return heading.rank if heading else None


def _announces(title: str, next_title: str) -> bool:
    """Whether the first title is that of the next chapter's part, or has that chapter's own number."""
    heading, following = read_heading(title), read_heading(next_title)
    if heading is None or following is None or following.rank is not Rank.CHAPTER:
        return False
    is_same = heading.number is not None and (heading.label, heading.number) == (following.label, following.number)
    return is_same or heading.rank is Rank.PART


def _lacks_title(line: str) -> bool:
    heading = read_heading(line)
    return heading is not None and heading.rank in (Rank.CHAPTER, Rank.NUMBERED) and not heading.title
