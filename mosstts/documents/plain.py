"""Reads plain text."""

from .blocks import Block, Kind
from .chapter import CHAPTER_HEADING
from .document import Document, Section


def read_plain(text: str, name: str) -> Document:
    """`name` is the title of a document that states none."""
    opening, *rest = CHAPTER_HEADING.split(text)
    parts = [("", opening)]
    for heading, body in zip(rest[::2], rest[1::2], strict=True):
        parts.append((heading.strip(), heading + body))
    # Empty lines at the start of the file stay, so that the line numbers in messages are the file's.
    sections = [Section(title, [Block(Kind.AS_TYPED, part.rstrip())]) for title, part in parts]
    return Document.of(sections, name)
