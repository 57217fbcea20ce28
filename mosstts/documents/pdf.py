"""Reads a PDF that has text, in the chapters of its bookmarks or else of its headings."""

import re
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

from ..core.errors import InputError
from ..text.headings import MAX_HEADING_CHARACTERS, read_heading
from ..text.spoken import has_words
from . import gutenberg
from .blocks import Block, Kind
from .document import Document, Section
from .outline import Entry, Outline
from .pdf_file import UNKNOWN, Bookmark, Pdf, open_pdf
from .pdf_margins import LARGE_SIZE, Body, PageParts, take_margins_off
from .pdf_paragraphs import Paragraph, paragraphs
from .plain import split_at_lone_lines
from .plain_chapters import find_sections
from .plain_contents import mark_contents

MAX_UNKNOWN_SHARE = 0.2  # of the characters
MAX_LISTED_PAGES = 20
MAX_HEADING_LEVEL = 6
MAX_SEARCHED_BLOCKS = 100  # of a page, for the heading that a bookmark names
NO_LETTER = re.compile(f"[{UNKNOWN}\ue000-\uf8ff]")
# Programs state the name of the source file, or a placeholder, where the author gave no title.
NO_TITLE = re.compile(
    r"\.(?:docx?|odt|rtf|txt|dvi|tex|indd|qxd|pdf|html?)$|^Microsoft Word - |^untitled$", re.IGNORECASE
)
OCR_ADVICE = "Run it through text recognition (OCR), for example with OCRmyPDF, and use the result."


def read_pdf(path: Path) -> Document:
    pdf = open_pdf(path)
    body = Body.of([page.lines for page in pdf.pages])
    parts = take_margins_off([page.lines for page in pdf.pages], body)
    warnings = [*_check_pictures(pdf, parts, path.name), *_check_letters(parts, path.name)]
    pages = [[line._replace(text=NO_LETTER.sub(_bullet, line.text).strip()) for line in part.lines] for part in parts]
    blocks, page_starts = _blocks(list(paragraphs(pages, body)), parts, body)
    blocks = mark_contents(_without_licence(blocks))
    sections = _at_bookmarks(blocks, page_starts, pdf.bookmarks) or find_sections(blocks, trust_levels=True)
    title = "" if NO_TITLE.search(pdf.title) else pdf.title
    licensed = gutenberg.take_apart("\n".join(block.text for block in blocks if block.kind is Kind.LICENCE))
    return Document.of(sections, licensed.title or title or path.stem, licensed.author or pdf.author, warnings=warnings)


def _without_licence(blocks: list[Block]) -> list[Block]:
    start, end = gutenberg.book_span([block.text for block in blocks])
    if 0 < start < end and gutenberg.CREDITS.match(blocks[start].text):
        start += 1
    return [
        Block(Kind.LICENCE, block.text) if block.is_spoken and not start <= index < end else block
        for index, block in enumerate(blocks)
    ]


def _bullet(unknown: re.Match[str]) -> str:
    """Word draws its bullets with private characters. Any other character without a meaning is dropped."""
    return "•" if unknown.start() == 0 and unknown.string[1:2] in ("", " ") else ""


def _check_pictures(pdf: Pdf, parts: list[PageParts], name: str) -> list[str]:
    """Refuses a scan, and warns of single pages that are only a picture."""
    pictures = [index + 1 for index, page in enumerate(pdf.pages) if page.has_picture and not parts[index].lines]
    if not any(part.lines for part in parts):
        reason = "is a scan: its pages are pictures" if pictures else "has no text, or has its letters as drawings"
        raise InputError(f"{name} {reason}. {OCR_ADVICE}")
    if not pictures:
        return []
    listed = ", ".join(map(str, pictures[:MAX_LISTED_PAGES])) + (", …" if len(pictures) > MAX_LISTED_PAGES else "")
    return [f"{name} has pages that are only a picture, and are not read: {listed}. If they show text, it needs OCR."]


def _check_letters(parts: list[PageParts], name: str) -> list[str]:
    """A font need not say which letters its shapes stand for."""
    text = "".join(line.text for part in parts for line in part.lines)
    if len(NO_LETTER.findall(text)) > MAX_UNKNOWN_SHARE * len(text):
        raise InputError(f"The fonts of {name} do not say which letters they draw. {OCR_ADVICE}")
    count = text.count(UNKNOWN)
    if not count:
        return []
    page = next(index for index, part in enumerate(parts, 1) if any(UNKNOWN in line.text for line in part.lines))
    return [f"{name} has characters that its fonts do not name, which are left out: {count:,}, from page {page} on."]


def _blocks(found: list[Paragraph], parts: list[PageParts], body: Body) -> tuple[list[Block], list[int]]:
    """All blocks, and the index at which each page's blocks start. A last index ends the last page."""
    sizes = sorted({round(paragraph.size) for paragraph in found if _is_heading(paragraph, body)}, reverse=True)
    levels = {size: min(level, MAX_HEADING_LEVEL) for level, size in enumerate(sizes, 1)}
    on_page = defaultdict(list)
    for paragraph in found:
        if _is_heading(paragraph, body):
            on_page[paragraph.page].append(Block(Kind.HEADING, paragraph.text, levels[round(paragraph.size)]))
        elif paragraph.text.strip():
            on_page[paragraph.page] += split_at_lone_lines([line for line in paragraph.text.split("\n") if line])
    blocks: list[Block] = []
    page_starts = [0]
    for index, part in enumerate(parts):
        blocks += on_page[index] + part.left_out
        page_starts.append(len(blocks))
    return blocks, page_starts


def _is_heading(paragraph: Paragraph, body: Body) -> bool:
    is_large = paragraph.size > LARGE_SIZE * body.size
    return is_large and len(paragraph.text) <= MAX_HEADING_CHARACTERS and has_words(paragraph.text)


def _at_bookmarks(blocks: list[Block], page_starts: list[int], bookmarks: list[Bookmark]) -> list[Section]:
    """Nothing, if the bookmarks do not divide the document."""
    entries = []
    for bookmark in bookmarks:
        start, end = page_starts[bookmark.page : bookmark.page + 2]
        place = _place_of(bookmark.title, blocks[start : min(end, start + MAX_SEARCHED_BLOCKS)])
        if start + place < len(blocks):  # else it leads to empty pages at the end
            entries.append(Entry(bookmark.title, start + place, bookmark.level))
    titles = Outline(blocks).chapter_titles(entries)
    if len(titles) < 2:
        return []
    bounds = sorted({0, *titles, len(blocks)})
    return [Section(titles.get(start, ""), blocks[start:end]) for start, end in pairwise(bounds)]


def _place_of(title: str, page: list[Block]) -> int:
    """The index of the heading with that title, or of the "Chapter 3" above it. Without one, the page's top."""
    wanted = _letters(title)
    for index, block in enumerate(page):
        letters = _letters(block.text[:MAX_HEADING_CHARACTERS].partition("\n")[0])
        if block.is_spoken and letters and (wanted.endswith(letters) or letters.endswith(wanted)):
            above = read_heading(page[index - 1].text) if index else None
            return index - 1 if above and not above.title else index
    return 0


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text[:MAX_HEADING_CHARACTERS].casefold()))
