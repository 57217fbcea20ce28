"""A paragraph of a marked-up document while its links are still needed to tell what it is."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import unquote

from .archive import path_key
from .blocks import SPOKEN_KINDS, Block, Kind, one_line

LINE_BREAK = "\n"
EXTERNAL_LINK = re.compile(r"[a-z][a-z0-9+.-]{0,30}:|//", re.IGNORECASE)
ORNAMENT = re.compile(r"[\s*#~_=+•·∙◆◇◊○●■□❦❧☙⁂※＊★☆§†✦✧✻✽❖—–―─-]+")


class Mark(NamedTuple):
    """A linked or raised number, letter or symbol, which may refer to a note."""

    piece: int  # its index in the paragraph's pieces
    targets: list[str]  # the addresses that it links to
    is_raised: bool
    is_certain: bool = False  # the document itself calls it a note's mark


@dataclass(eq=False, slots=True)
class Paragraph:
    kind: Kind = Kind.PARAGRAPH
    level: int = 0
    pieces: list[str] = field(default_factory=list)
    anchors: list[str] = field(default_factory=list)  # the addresses that lead here
    links: list[str] = field(default_factory=list)  # the addresses that it leads to
    linked_characters: int = 0
    marks: list[Mark] = field(default_factory=list)
    asides: list[Block] = field(default_factory=list)  # what was taken out of it
    continues_element: bool = False  # it lies in the same list item or small box as the paragraph before
    text: str = ""

    @property
    def is_spoken(self) -> bool:
        return self.kind in SPOKEN_KINDS and self.kind is not Kind.SCENE_BREAK and bool(self.text)

    def join_pieces(self) -> None:
        """Sets `text`. A heading is one line."""
        lines = map(one_line, "".join(self.pieces).split(LINE_BREAK))
        self.text = (" " if self.level else LINE_BREAK).join(filter(None, lines))


def leave_out(paragraphs: Iterable[Paragraph], kind: Kind) -> None:
    for paragraph in paragraphs:
        if paragraph.kind in SPOKEN_KINDS:
            paragraph.kind = kind


def to_blocks(paragraphs: Iterable[Paragraph]) -> list[Block]:
    blocks = []
    for paragraph in paragraphs:
        if paragraph.is_spoken and ORNAMENT.fullmatch(paragraph.text):
            blocks.append(Block(Kind.SCENE_BREAK))
        elif paragraph.text or paragraph.kind is Kind.SCENE_BREAK:
            blocks.append(Block(paragraph.kind, paragraph.text, paragraph.level))
        blocks += paragraph.asides
    return blocks


def address(page: str, link: str) -> str:
    """Where a link on that page leads, as `path` or `path#id`. It is empty for a link that leaves the document."""
    if EXTERNAL_LINK.match(link):
        return ""
    path, _, name = link.strip().partition("#")
    if path:
        page = posixpath.normpath(posixpath.join(posixpath.dirname(page), unquote(path))).lstrip("/")
    return f"{path_key(page)}#{unquote(name)}" if name else path_key(page)


def positions(paragraphs: Iterable[Paragraph]) -> dict[str, int]:
    """The index of the paragraph that each address leads to."""
    found: dict[str, int] = {}
    for index, paragraph in enumerate(paragraphs):
        for anchor in paragraph.anchors:
            found.setdefault(anchor, index)
    return found
