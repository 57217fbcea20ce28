"""Opens a user's file by its kind."""

import re
from collections import Counter
from pathlib import Path

from ..core.errors import InputError, require_package
from . import markup
from .chapter import CHAPTER_HEADING, Chapter, choose
from .decoding import decode
from .epub import MOST_UNPACKED_BYTES, read_epub

SUBTITLE_SUFFIXES = (".srt", ".vtt", ".ass", ".ssa")
MARKDOWN_SUFFIXES = (".md", ".markdown")
SUFFIXES = (".txt", *MARKDOWN_SUFFIXES, ".epub", *SUBTITLE_SUFFIXES)
FRONT_MATTER = re.compile(r"\A---[ \t]*\n(?:[\w-]+:.*\n|[ \t-].*\n)*?(?:---|\.\.\.)[ \t]*\n")
FOOTNOTES = re.compile(r"^\[\^[^\]\s]+\]:.*(?:\n[ \t]+.*)*|\[\^[^\]\s]+\]", re.MULTILINE)


def read_text(path: str | Path, chapters: str = "", encoding: str = "auto") -> str:
    """The chosen chapters as plain text. Subtitles come as they are, with their times."""
    return "\n\n".join(chapter.text for chapter in read_chapters(path, chapters, encoding))


def read_chapters(path: str | Path, chapters: str = "", encoding: str = "auto") -> list[Chapter]:
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix in (".pdf", ".doc", ".docx", ".odt", ".rtf", ".mobi", ".azw3"):
        raise InputError(f"{path.name} is of a kind that cannot be read. Save it as one of {', '.join(SUFFIXES)}.")
    found = read_epub(path) if suffix == ".epub" else _text_chapters(path, encoding)
    if not found:
        raise InputError(f"{path.name} has no text. Choose another file.")
    return choose(found, chapters)


def read_as_typed(path: Path, encoding: str = "auto") -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MOST_UNPACKED_BYTES + 1)
    except OSError as error:
        raise InputError.unreadable(path, error) from None
    if len(data) > MOST_UNPACKED_BYTES:
        raise InputError(f"{path.name} is larger than {MOST_UNPACKED_BYTES // 10**6} MB. Split it.")
    return decode(data, path.name, encoding)


def _text_chapters(path: Path, encoding: str) -> list[Chapter]:
    text, suffix = read_as_typed(path, encoding), path.suffix.lower()
    if suffix in SUBTITLE_SUFFIXES:
        return [Chapter(1, path.stem, text)] if text.strip() else []
    parts = _markdown_parts(text) if suffix in MARKDOWN_SUFFIXES else _plain_parts(text)
    # The first part keeps its empty lines, so that a message's line number is the file's.
    filled = [
        (title, body.rstrip() if n == 0 else body.strip()) for n, (title, body) in enumerate(parts) if body.strip()
    ]
    return [Chapter(number, title or path.stem, body) for number, (title, body) in enumerate(filled, 1)]


def _plain_parts(text: str) -> list[tuple[str, str]]:
    opening, *rest = CHAPTER_HEADING.split(text)
    return [("", opening), *((title.strip(), title + body) for title, body in zip(rest[::2], rest[1::2], strict=True))]


def _markdown_parts(text: str) -> list[tuple[str, str]]:
    """Chapters start at the highest level of heading that occurs more than once."""
    parser = require_package("markdown_it", "markdown-it-py", "Markdown").MarkdownIt("commonmark", {"breaks": True})
    parser.enable(["table", "strikethrough"]).disable("code")  # in a book, indented lines are verse
    found = markup.paragraphs(parser.render(FOOTNOTES.sub("", FRONT_MATTER.sub("", text))))
    counts = Counter(paragraph.heading for paragraph in found if paragraph.heading)
    level = min((level for level, count in counts.items() if count > 1), default=min(counts, default=0))
    parts: list[tuple[str, list[str]]] = [("", [])]
    for paragraph in found:
        if 0 < paragraph.heading <= level:
            parts.append((paragraph.text, []))
        parts[-1][1].append(paragraph.text)
    return [(title, "\n\n".join(texts)) for title, texts in parts]
