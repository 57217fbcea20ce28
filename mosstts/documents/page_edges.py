"""Finds the page numbers and running heads among the lines at the top and the foot of a document's pages."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from ..text.headings import Rank, numeral_value, read_heading
from .blocks import Kind

EDGE_ROWS = 2  # at either end of a page, which may hold a page number or a running head
MAX_EDGE_CHARACTERS = 200
NEAR_PAGES = (-2, -1, 1, 2)  # left and right pages often differ, and a chapter's first page may have no number
MIN_RECURRING_SHARE = 0.5  # of the lines in one place
MIN_PAGES_FOR_CHANGING_HEADS = 5

NUMBER = re.compile(r"(?<![\d.,])\d{1,4}(?![.,]?\d)|\b[ivxlc]{1,7}\b|^[IVXLC]{1,7}$")
PAGE_WORDS = "page|pg|p|seite|s|página|pagina|pág|side|sida|sivu|strana|strona|oldal|sayfa|trang|страница|стр|第"
PAGE_NUMBER = re.compile(
    rf"(?P<before>[-–—\[(~· ]{{0,3}}(?:(?:{PAGE_WORDS})\.? ?)?)(?P<number>\d{{1,4}})"
    r"(?: ?(?:/|of|von|de|sur|di|van|из) ?\d{1,4})? ?[页頁]?[-–—\])~·. ]{0,3}",
    re.IGNORECASE,
)


class EdgeLine(NamedTuple):
    page: int  # from 0
    place: Hashable  # equal for the lines that stand at the same height on their pages
    text: str


def find_recurring(lines: Iterable[EdgeLine], is_margin: bool) -> dict[EdgeLine, Kind]:
    """The lines that recur or count the pages, in each place where most lines do.

    `is_margin` says that such a place never holds the text, so that a short chapter's running head goes too.
    """
    places: dict[Hashable, list[EdgeLine]] = defaultdict(list)
    for line in lines:
        places[line.place].append(line)
    found = {}
    for neighbours in places.values():
        found.update(_recurring_in_place(neighbours, is_margin))
    return found


def _recurring_in_place(lines: list[EdgeLine], is_margin: bool) -> dict[EdgeLine, Kind]:
    numbers = _page_numbers(lines)
    words = {line: _words_beside(line.text, numbers.get(line)) for line in lines}
    pages_with = Counter(text for _, text in {(line.page, words[line]) for line in lines})
    recurring = [line for line in lines if words[line] and pages_with[words[line]] > 1]
    bare_numbers = [line for line in numbers if not words[line]]
    # A head that names each page's subject never recurs. Unlike a numbered title, it has no stop after its number.
    changing = [line for line, number in numbers.items() if not line.text.startswith(".", number.end())]
    proven = {*recurring, *bare_numbers, *(changing if len(changing) >= MIN_PAGES_FOR_CHANGING_HEADS else ())}
    if len(proven) < max(2, MIN_RECURRING_SHARE * len(lines)):
        return {}
    # A chapter's own heading may stand where other pages have their running head, unless those name chapters too.
    heads_name_chapters = any(_opens_chapter(line.text) for line in recurring)
    if is_margin:
        short = (line for line in lines if len(line.text) <= MAX_EDGE_CHARACTERS)
        proven.update(line for line in short if heads_name_chapters or not _opens_chapter(line.text))
    return {
        line: Kind.RUNNING_HEAD if words[line] and not PAGE_NUMBER.fullmatch(line.text) else Kind.PAGE_NUMBER
        for line in lines
        if line in proven
    }


def _page_numbers(lines: list[EdgeLine]) -> dict[EdgeLine, re.Match[str]]:
    """The number in each line that rises in step with the pages."""
    counted = {(line.page, value) for line in lines for _, value in _numbers(line.text)}
    found = {}
    for line in lines:
        for number, value in _numbers(line.text):
            if any((line.page + step, value + step) in counted for step in NEAR_PAGES):
                found[line] = number
    return found


def _numbers(text: str) -> Iterator[tuple[re.Match[str], int]]:
    """The numbers that could count pages, which that of "Chapter 3" cannot."""
    if len(text) > MAX_EDGE_CHARACTERS:
        return
    for number in list(NUMBER.finditer(text))[_opens_chapter(text) :]:
        value = numeral_value(number[0].upper())
        if value is not None:
            yield number, value


def _opens_chapter(text: str) -> bool:
    heading = read_heading(text)
    return heading is not None and heading.rank is not Rank.NUMBERED


def _words_beside(text: str, page_number: re.Match[str] | None) -> str:
    if page_number:
        text = text[: page_number.start()] + text[page_number.end() :]
    return "".join(filter(str.isalnum, text.casefold())) if len(text) <= MAX_EDGE_CHARACTERS else ""
