"""The one model of a document, which every reader fills and from which speech is made.

A reader cuts its file into `Section`s of blocks, spoken or not, in the file's order, and calls `Document.of`.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from .blocks import Block, count_left_out, list_left_out, one_line, spoken_text
from .chapter import Chapter, choose

MAX_TEXT_BYTES = 100_000_000  # of a text file, or of a book's text files together
MAX_TITLE_CHARACTERS = 200


class Section(NamedTuple):
    """A chapter before it has a number. One without a title is named after the document."""

    title: str
    blocks: Sequence[Block]


class Cover(NamedTuple):
    data: bytes  # the picture's file
    media_type: str  # such as image/jpeg


@dataclass(frozen=True)
class Document:
    chapters: tuple[Chapter, ...]
    title: str = ""  # the file's name, if the document states none
    author: str = ""
    language: str = ""  # as the document states it, such as en-GB
    cover: Cover | None = None
    outside_chapters: tuple[Block, ...] = ()  # the sections of which nothing is spoken, such as a colophon
    warnings: tuple[str, ...] = ()
    all_chapters: tuple[Chapter, ...] = ()  # from which `with_chapters` chose

    @classmethod
    def of(
        cls,
        sections: Iterable[Section],
        title: str,
        author: str = "",
        language: str = "",
        cover: Cover | None = None,
        warnings: Iterable[str] = (),
    ) -> Document:
        """Makes a numbered chapter of each section that has something to speak."""
        title = _as_title(title)
        chapters: list[Chapter] = []
        outside: list[Block] = []
        for section in sections:
            text = spoken_text(section.blocks)
            if text:
                name = _as_title(section.title) or title
                chapters.append(Chapter(len(chapters) + 1, name, text, tuple(section.blocks)))
            else:
                outside += section.blocks
        return cls(
            tuple(chapters), title, _as_title(author), one_line(language), cover, tuple(outside), tuple(warnings)
        )

    @property
    def text(self) -> str:
        """All that is spoken."""
        return "\n\n".join(chapter.text for chapter in self.chapters)

    @property
    def left_out(self) -> list[Block]:
        """What is not spoken: first what lies outside the chapters, and then what lies in them."""
        blocks = [*self.outside_chapters, *(block for chapter in self.chapters for block in chapter.blocks)]
        return [block for block in blocks if not block.is_spoken and block.text.strip()]

    def left_out_summary(self) -> str:
        """A line for a report that counts what is left out, or nothing."""
        return count_left_out(self.left_out)

    def left_out_lines(self) -> list[str]:
        """A line for each thing that is left out."""
        return list_left_out(self.left_out)

    def with_chapters(self, wanted: str) -> Document:
        """The document with only the wanted chapters, which keep their numbers. `wanted` is as in `1-3, 7, 10-`."""
        return replace(self, chapters=tuple(choose(list(self.chapters), wanted)), all_chapters=self.chapters)


def _as_title(text: str) -> str:
    return one_line(text)[:MAX_TITLE_CHARACTERS]
