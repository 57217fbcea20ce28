"""Reads an EPUB's pages in the order of its spine, and cuts them into chapters by its table of contents.

The reader is our own because the usual library, EbookLib, is under the AGPL.
"""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from ..core.errors import InputError
from ..text.headings import Rank
from .archive import Archive, open_archive
from .blocks import Kind, one_line
from .document import Document, Section
from .elements import Element, parse_html
from .markup import read_paragraphs
from .matter import leave_out_apparatus
from .outline import (
    Entry,
    Outline,
    count_typed_chapters,
    rank_of,
    sections_at,
    sections_by_headings,
    with_lone_headings_joined,
)
from .package import Package, Page
from .paragraphs import Paragraph, address, leave_out, positions
from .styles import Sheet

HEADING_SEARCH_PARAGRAPHS = 3
MAX_UNTITLED_CHARACTERS = 40  # a chapter without a heading is named by its first words
MAX_NAMED_PAGES = 5


def read_epub(path: Path) -> Document:
    with open_archive(path) as archive:
        package = Package(archive)
        book = Book(archive, package)
        return Document.of(
            with_lone_headings_joined(book.sections()),
            package.metadata("title").strip() or path.stem,
            package.author(),
            package.metadata("language"),
            package.cover(),
            book.warnings,
        )


class Book:
    """The paragraphs of all pages as one list, since a chapter may span pages and a page may hold many chapters."""

    def __init__(self, archive: Archive, package: Package) -> None:
        self.warnings: list[str] = []
        self._archive = archive
        self._package = package
        self._sheets: dict[str, Sheet] = {}
        self._paragraphs: list[Paragraph] = []
        self._page_starts: list[int] = []
        self._read_pages(list(package.pages()))

    def sections(self) -> list[Section]:
        places = positions(self._paragraphs)
        entries = self._entries(places)
        declared = {places[target]: kind for target, kind in self._package.landmarks() if target in places}
        leave_out_apparatus(self._paragraphs, [*(Entry("", at, 0) for at in self._page_starts), *entries], declared)

        titles = Outline(self._paragraphs, self._page_starts).chapter_titles(entries)
        listed = _count_spoken(sections_at(self._paragraphs, titles)[0 not in titles :])
        titles = self._with_unlisted_pages(titles, is_listed=listed > 1)
        sections = sections_at(self._paragraphs, titles)
        if listed > 1:
            return sections
        by_headings = sections_by_headings(self._paragraphs)
        has_better_headings = _count_spoken(sections) < 2 or count_typed_chapters(self._paragraphs) > 1
        return by_headings if has_better_headings and _count_spoken(by_headings) > 1 else sections

    def _read_pages(self, pages: list[Page]) -> None:
        has_linear_pages = any(page.is_linear for page in pages)
        has_begun = False
        pictured_pages = []
        for page in pages:
            paragraphs = self._read_page(page)
            if page.path == self._package.navigation_path:
                leave_out(paragraphs, Kind.CONTENTS)
            elif has_linear_pages and not page.is_linear:
                leave_out(paragraphs, Kind.BACK_MATTER if has_begun else Kind.FRONT_MATTER)
            elif has_begun and paragraphs[0].kind is Kind.PICTURE and paragraphs[0].text == page.path:
                pictured_pages.append(one_line(page.path))
            has_begun = has_begun or any(paragraph.is_spoken for paragraph in paragraphs)
            self._page_starts.append(len(self._paragraphs))
            self._paragraphs += paragraphs
        if pictured_pages:
            names = ", ".join(pictured_pages[:MAX_NAMED_PAGES]) + ", …" * (len(pictured_pages) > MAX_NAMED_PAGES)
            self.warnings.append(f"{self._archive.name} has pages that are only pictures, which are not read: {names}")

    def _read_page(self, page: Page) -> list[Paragraph]:
        """A page that is only a picture gives one paragraph that names it."""
        if page.is_markup:
            root = parse_html(self._package.text(page.path), self._archive.name)
            paragraphs = read_paragraphs(root, page.path, self._sheets_of(root, page.path))
            if any(paragraph.text for paragraph in paragraphs) or not (root.find("img") or root.find("svg")):
                return paragraphs
        else:
            paragraphs = [Paragraph(anchors=[page.path])]
        anchors = [anchor for paragraph in paragraphs for anchor in paragraph.anchors]
        return [Paragraph(Kind.PICTURE, anchors=anchors, text=page.path)]

    def _sheets_of(self, root: Element, page: str) -> list[Sheet]:
        links = [element for element in root.walk() if element.tag == "link"]
        paths = [address(page, link.get("href")) for link in links if link.get("rel").lower() == "stylesheet"]
        for path in paths:
            if path not in self._sheets and self._package.can_read(path):
                self._sheets[path] = Sheet(self._archive.markup(path).decode("utf-8-sig", "replace"))
        return [self._sheets[path] for path in paths if path in self._sheets]

    def _entries(self, places: dict[str, int]) -> list[Entry]:
        """A line whose anchor is missing leads to the top of its page, and one without a link to the next line's."""
        try:
            links = self._package.contents()
        except InputError as error:
            self.warnings.append(f"The table of contents is not used. {error}")
            return []
        entries: list[Entry] = []
        for link in reversed(links):
            start = places.get(link.address, places.get(link.address.partition("#")[0]))
            if not link.address and entries and entries[-1].depth > link.depth:
                start = entries[-1].start
            if start is not None:
                entries.append(Entry(link.title, start, link.depth))
        return entries[::-1]

    def _with_unlisted_pages(self, titles: dict[int, str], is_listed: bool) -> dict[int, str]:
        """A page that the contents omit continues its chapter, unless it follows none or is headed as a new one."""
        titles = dict(titles)
        page_starts = set(self._page_starts)
        in_chapter = False
        for start, end in pairwise(sorted({*titles, *page_starts, len(self._paragraphs)})):
            stretch = self._paragraphs[start:end]
            spoken = [paragraph for paragraph in stretch if paragraph.is_spoken]
            if start in titles:
                in_chapter = is_listed and (bool(spoken) or not any(map(_is_matter, stretch)))
            elif spoken and (not in_chapter or rank_of(spoken[0].text) in (Rank.CHAPTER, Rank.NAMED)):
                titles[start] = ""
            if start in titles and stretch[0].kind is Kind.LICENCE:
                titles[start] = self._package.metadata("title")  # Gutenberg lists its header as a chapter
            if spoken and titles.get(start) == "":
                titles[start] = _title_from_text(spoken)
        return titles


def _is_matter(paragraph: Paragraph) -> bool:
    return paragraph.kind in (Kind.FRONT_MATTER, Kind.BACK_MATTER, Kind.CONTENTS, Kind.LICENCE)


def _count_spoken(sections: Sequence[Section]) -> int:
    return sum(any(block.is_spoken and block.text for block in section.blocks) for section in sections)


def _title_from_text(paragraphs: Sequence[Paragraph]) -> str:
    headings = [paragraph.text for paragraph in paragraphs[:HEADING_SEARCH_PARAGRAPHS] if paragraph.level]
    return headings[0] if headings else paragraphs[0].text[:MAX_UNTITLED_CHARACTERS]
