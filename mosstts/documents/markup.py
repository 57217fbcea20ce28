"""Turns HTML into paragraphs to read aloud, without scripts, code, navigation, footnotes and their marks."""

import re
from collections import Counter
from html.parser import HTMLParser
from typing import NamedTuple

from .blocks import Block, Kind

HEADING_LEVELS = {f"h{level}": level for level in range(1, 7)}
BLOCK_TAGS = {
    *HEADING_LEVELS,
    *("article", "blockquote", "body", "dd", "div", "dt", "figcaption"),
    *("hr", "li", "p", "pre", "section", "table", "tr"),
}
UNREAD_TAGS = {"head", "title", "script", "style", "nav", "rt", "rp", "svg"}
VOID_TAGS = {"br", "hr", "img", "meta", "link", "input", "wbr", "col", "source"}  # these have no end tag
ROLE_ATTRIBUTES = ("epub:type", "role", "class")
UNREAD_ROLE = re.compile(r"(?:doc-)?(?:noteref|(?:foot|end|rear)notes?|toc|landmarks|fnanchor)", re.IGNORECASE)
PAGE_NUMBER_ROLE = re.compile(r"(?:doc-)?(?:pagebreak|pagenum)", re.IGNORECASE)
LINE_BREAK = "\0"  # stands for <br> until the source's own line ends have become spaces
SEPARATORS = {"br": LINE_BREAK, "td": " ", "th": " "}
SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
NOTE_MARK = re.compile(r"[\[(]?(?:\d{1,3}|[*†‡]+)[\])]?")
BASE_OF_POWER = re.compile(r"(?:\b\w{1,2}|\d)$")  # a unit or a number, as in m² or 10³


class Paragraph(NamedTuple):
    text: str
    heading_level: int  # 0 for a paragraph that is not a heading
    linked_characters: int

    @property
    def block(self) -> Block:
        return Block(Kind.HEADING if self.heading_level else Kind.PARAGRAPH, self.text, self.heading_level)


class Element(NamedTuple):
    tag: str
    is_link: bool
    is_unread: bool


def paragraphs(html: str) -> list[Paragraph]:
    """The paragraphs that have text. Tags need not be balanced."""
    reader = ParagraphReader()
    reader.feed(html)
    reader.close()
    reader.end_paragraph()
    return reader.paragraphs


class OpenElements:
    """The elements around the parser's position. It keeps counts, since a page may leave thousands of them open."""

    def __init__(self) -> None:
        self.tags: Counter[str] = Counter()
        self.links = 0
        self.unread = 0
        self._stack: list[Element] = []

    def open(self, element: Element) -> None:
        self._stack.append(element)
        self._count(element, 1)

    def close(self, tag: str) -> None:
        """Close the innermost element with that tag, and any that were left open inside it."""
        while self.tags[tag]:
            element = self._stack.pop()
            self._count(element, -1)
            if element.tag == tag:
                return

    def heading_level(self) -> int:
        levels = [level for tag, level in HEADING_LEVELS.items() if self.tags[tag]]
        return max(levels, default=0)

    def _count(self, element: Element, change: int) -> None:
        self.tags[element.tag] += change
        if element.is_link:
            self.links += change
        if element.is_unread:
            self.unread += change


class ParagraphReader(HTMLParser):
    """Collects the text between block tags."""

    def __init__(self) -> None:
        super().__init__()
        self.paragraphs: list[Paragraph] = []
        self._elements = OpenElements()
        self._text = ""
        self._linked_characters = 0

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in BLOCK_TAGS:
            self.end_paragraph()
        self._text += SEPARATORS.get(tag, "")
        if tag in VOID_TAGS:
            return
        attributes = dict(attrs)
        is_link = tag == "a" and bool(attributes.get("href"))
        self._elements.open(Element(tag, is_link, self._is_unread(tag, attributes)))

    def handle_endtag(self, tag: str) -> None:
        if tag in BLOCK_TAGS:
            self.end_paragraph()
        self._elements.close(tag)

    def handle_data(self, data: str) -> None:
        if self._elements.unread or self._is_note_mark(data):
            return
        if self._elements.tags["sup"]:
            data = data.translate(SUPERSCRIPTS)
        if self._elements.links:
            self._linked_characters += len(data.strip())
        self._text += data

    def end_paragraph(self) -> None:
        lines = [" ".join(line.split()) for line in self._text.split(LINE_BREAK)]
        heading_level = self._elements.heading_level()
        separator = " " if heading_level else "\n"
        text = separator.join(filter(None, lines))
        if text:
            self.paragraphs.append(Paragraph(text, heading_level, self._linked_characters))
        self._text = ""
        self._linked_characters = 0

    def _is_unread(self, tag: str, attributes: dict[str, str | None]) -> bool:
        if tag in UNREAD_TAGS or "hidden" in attributes:
            return True
        if tag == "code" and self._elements.tags["pre"]:
            return True  # a <pre> without <code> is often verse
        roles = []
        for name in ROLE_ATTRIBUTES:
            roles += (attributes.get(name) or "").split()
        # On a block, "pagebreak" is the class of ordinary text that starts a new page.
        if tag in ("span", "a") and any(map(PAGE_NUMBER_ROLE.fullmatch, roles)):
            return True
        return any(map(UNREAD_ROLE.fullmatch, roles))

    def _is_note_mark(self, data: str) -> bool:
        """Whether this is a raised or linked number or symbol that refers to a footnote."""
        mark = data.strip()
        if not NOTE_MARK.fullmatch(mark) or not self._text.strip():
            return False
        if mark[0].isdigit() and self._text[-1].isspace():
            return False  # a number that stands alone is part of the sentence
        if self._elements.links:
            return True
        return self._elements.tags["sup"] > 0 and not BASE_OF_POWER.search(self._text[-3:])
