"""Reads Markdown as plain text, in chapters."""

import re
from collections import Counter

from ..core.errors import require_package
from . import markup
from .markup import Paragraph

# Each line of the block can match in one way only. Alternatives that overlap would take exponential time.
FRONT_MATTER = re.compile(r"\A---[ \t]*\n(?:(?:\w[\w-]*:|[ \t-]).*\n)*?(?:---|\.\.\.)[ \t]*\n")
FOOTNOTE_MARK = r"\[\^[^\]\s]{1,100}\]"
FOOTNOTE_TEXT = rf"^{FOOTNOTE_MARK}:.*(?:\n[ \t].*)*"
FOOTNOTES = re.compile(f"{FOOTNOTE_TEXT}|{FOOTNOTE_MARK}", re.MULTILINE)


def titled_parts(markdown: str) -> list[tuple[str, str]]:
    """The title and the text of each chapter. The first part is what precedes them, and has no title."""
    paragraphs = markup.paragraphs(_to_html(markdown))
    chapter_level = _chapter_level(paragraphs)
    titles = [""]
    bodies: list[list[str]] = [[]]
    for paragraph in paragraphs:
        if 0 < paragraph.heading_level <= chapter_level:
            titles.append(paragraph.text)
            bodies.append([])
        bodies[-1].append(paragraph.text)
    return list(zip(titles, map("\n\n".join, bodies), strict=True))


def _to_html(markdown: str) -> str:
    markdown_it = require_package("markdown_it", "markdown-it-py", "Markdown")
    parser = markdown_it.MarkdownIt("commonmark", {"breaks": True})
    parser.enable(["table", "strikethrough"])
    parser.disable("code")  # in a book, indented lines are verse
    markdown = FRONT_MATTER.sub("", markdown)
    markdown = FOOTNOTES.sub("", markdown)
    return parser.render(markdown)


def _chapter_level(paragraphs: list[Paragraph]) -> int:
    """The highest level of heading that repeats, since a single heading above it is the book's title."""
    counts = Counter(paragraph.heading_level for paragraph in paragraphs)
    del counts[0]
    repeated = [level for level, count in counts.items() if count > 1]
    return min(repeated or counts, default=0)
