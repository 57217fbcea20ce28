"""Reads Markdown as plain text, in chapters."""

import re

from ..core.errors import require_package
from . import markup
from .document import Document, sections_at_headings

# Each line of the block can match in one way only. Alternatives that overlap would take exponential time.
FRONT_MATTER = re.compile(r"\A---[ \t]*\n(?:(?:\w[\w-]*:|[ \t-]).*\n)*?(?:---|\.\.\.)[ \t]*\n")
FOOTNOTE_MARK = r"\[\^[^\]\s]{1,100}\]"
FOOTNOTE_TEXT = rf"^{FOOTNOTE_MARK}:.*(?:\n[ \t].*)*"
FOOTNOTES = re.compile(f"{FOOTNOTE_TEXT}|{FOOTNOTE_MARK}", re.MULTILINE)


def read_markdown(markdown: str, name: str) -> Document:
    """`name` is the title of a document that states none."""
    blocks = [paragraph.block for paragraph in markup.paragraphs(_to_html(markdown))]
    return Document.of(sections_at_headings(blocks), name)


def _to_html(markdown: str) -> str:
    markdown_it = require_package("markdown_it", "markdown-it-py", "Markdown")
    parser = markdown_it.MarkdownIt("commonmark", {"breaks": True})
    parser.enable(["table", "strikethrough"])
    parser.disable("code")  # in a book, indented lines are verse
    markdown = FRONT_MATTER.sub("", markdown)
    markdown = FOOTNOTES.sub("", markdown)
    return parser.render(markdown)
