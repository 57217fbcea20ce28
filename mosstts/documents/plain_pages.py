"""Takes the page numbers and running heads out of a text that was copied or converted from printed pages."""

import re
from itertools import pairwise

from ..text import wrapping
from ..text.split import ends_sentence
from .blocks import Block, Kind
from .page_edges import EDGE_ROWS, PAGE_NUMBER, EdgeLine, find_recurring

MIN_NUMBERED_PAGES = 3
MIN_PAGE_CHARACTERS = 300  # on average. Closer numbers are those of a list
MIN_INTERRUPTING_SHARE = 0.25  # of bare numbers. Those of chapters never fall inside a sentence
MAX_SKIPPED_NUMBERS = 2  # an empty page, and the one that opens a chapter
LETTER = re.compile(r"[^\W\d_]")


def take_off_edges(text: str) -> tuple[str, list[Block]]:
    """The text as if it had no pages, and what stood at their edges. A text without pages comes back as it is."""
    if "\f" in text:
        pages = [page.split("\n") for page in text.split("\f")]
        left_out: list[Block] = []
    else:
        pages, left_out = _cut_at_page_numbers(text.split("\n"))
    if len(pages) == 1:
        return text, []
    places = dict(place for number, page in enumerate(pages) for place in _edge_lines(page, number))
    recurring = find_recurring(places.values(), is_margin=False)
    for (number, index), line in places.items():
        if line in recurring:
            left_out.append(Block(recurring[line], line.text))
            pages[number][index] = ""
    return _joined([re.sub(r"\A\s*\n", "", "\n".join(page)).rstrip() for page in pages]), left_out


def _cut_at_page_numbers(lines: list[str]) -> tuple[list[list[str]], list[Block]]:
    filled = [index for index, line in enumerate(lines) if line.strip()]
    texts = [lines[index].strip() for index in filled]
    series = _longest_series(texts)
    if not _are_page_numbers(series, texts):
        return [lines], []
    bounds = [-1, *(filled[place] for place in series), len(lines)]
    pages = [lines[start + 1 : end] for start, end in pairwise(bounds)]
    return pages, [Block(Kind.PAGE_NUMBER, texts[place]) for place in series]


def _longest_series(texts: list[str]) -> list[int]:
    """The places of the most lines that are only a number, all in one form, and count upwards."""
    open_series: dict[tuple[str, int], list[int]] = {}  # by their form and their last number
    longest: list[int] = []
    for place, text in enumerate(texts):
        if found := PAGE_NUMBER.fullmatch(text):
            form, number = re.sub(r"\d+", "", text), int(found["number"])
            earlier = [(form, number - step) for step in range(1, MAX_SKIPPED_NUMBERS + 2)]
            key = max(earlier, key=lambda key: len(open_series.get(key, ())))
            series = open_series.pop(key, [])
            series.append(place)
            open_series[form, number] = max(series, open_series.get((form, number), []), key=len)
            longest = max(longest, series, key=len)
    return longest


def _are_page_numbers(series: list[int], texts: list[str]) -> bool:
    if len(series) < 2:
        return False
    if LETTER.search(texts[series[0]]):  # as in "Page 2"
        return True
    characters = sum(map(len, texts[series[0] : series[-1]]))
    if len(series) < MIN_NUMBERED_PAGES or characters < MIN_PAGE_CHARACTERS * (len(series) - 1):
        return False
    interrupting = [place for place in series if place and _is_broken_off(texts[place - 1])]
    return len(interrupting) >= MIN_INTERRUPTING_SHARE * len(series)


def _is_broken_off(line: str) -> bool:
    return wrapping.columns(line) >= wrapping.MIN_WIDE_COLUMNS and not ends_sentence(line)


def _edge_lines(page: list[str], number: int) -> list[tuple[tuple[int, int], EdgeLine]]:
    """Each line near an edge, with its page and its index. Its place is its row, counted from that edge."""
    filled = [index for index, line in enumerate(page) if line.strip()]
    rows = [row for inwards in range(EDGE_ROWS) for row in (inwards, -1 - inwards)][: len(filled)]
    return [((number, filled[row]), EdgeLine(number, row, " ".join(page[filled[row]].split()))) for row in rows]


def _joined(pages: list[str]) -> str:
    """A sentence that a page's end broke goes on in the same paragraph."""
    pages = [page for page in pages if page]
    pieces = pages[:1]
    for page, following in pairwise(pages):
        goes_on = _is_broken_off(page.rpartition("\n")[2].strip()) or following.lstrip()[0].islower()
        pieces += ["\n" if goes_on else "\n\n", following]
    return "".join(pieces)
