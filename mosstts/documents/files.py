"""Opens a user's text file, book or subtitles, by the suffix of its name."""

from pathlib import Path

from ..core.errors import InputError
from . import markdown
from .chapter import CHAPTER_HEADING, Chapter, choose
from .decoding import decode
from .epub import MAX_TEXT_BYTES, read_epub

SUBTITLE_SUFFIXES = (".srt", ".vtt", ".ass", ".ssa")
MARKDOWN_SUFFIXES = (".md", ".markdown")
SUFFIXES = (".txt", *MARKDOWN_SUFFIXES, ".epub", *SUBTITLE_SUFFIXES)
# A file with any other suffix is tried as plain text.
REFUSED_SUFFIXES = (".pdf", ".doc", ".docx", ".odt", ".rtf", ".mobi", ".azw3")


def read_text(path: str | Path, chapters: str = "", encoding: str = "auto") -> str:
    """The chosen chapters as plain text. Subtitles come as they are, with their times."""
    return "\n\n".join(chapter.text for chapter in read_chapters(path, chapters, encoding))


def read_chapters(path: str | Path, chapters: str = "", encoding: str = "auto") -> list[Chapter]:
    """The chosen chapters. `chapters` is empty for all of them, or as in `1-3, 7, 10-`."""
    path = Path(path)
    found = _all_chapters(path, encoding)
    if not found:
        raise InputError(f"{path.name} has no text. Choose another file.")
    return choose(found, chapters)


def read_as_typed(path: Path, encoding: str = "auto") -> str:
    """The file's whole text, with any markup that it has."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_TEXT_BYTES + 1)
    except OSError as error:
        raise InputError.unreadable(path, error) from None
    if len(data) > MAX_TEXT_BYTES:
        raise InputError(f"{path.name} is larger than {MAX_TEXT_BYTES // 10**6} MB. Split it.")
    return decode(data, path.name, encoding)


def _all_chapters(path: Path, encoding: str) -> list[Chapter]:
    suffix = path.suffix.lower()
    if suffix in REFUSED_SUFFIXES:
        raise InputError(f"{path.name} is of a kind that cannot be read. Save it as one of {', '.join(SUFFIXES)}.")
    if suffix == ".epub":
        return read_epub(path)
    text = read_as_typed(path, encoding)
    if not text.strip():
        return []
    if suffix in SUBTITLE_SUFFIXES:
        return [Chapter(1, path.stem, text)]
    if suffix in MARKDOWN_SUFFIXES:
        return _numbered(markdown.titled_parts(text), path.stem)
    return _numbered(_titled_parts(text), path.stem)


def _titled_parts(plain_text: str) -> list[tuple[str, str]]:
    """The title and the text of each chapter. The first part is what precedes them, and has no title."""
    opening, *rest = CHAPTER_HEADING.split(plain_text)
    parts = [("", opening)]
    for heading, body in zip(rest[::2], rest[1::2], strict=True):
        parts.append((heading.strip(), heading + body))
    return parts


def _numbered(parts: list[tuple[str, str]], default_title: str) -> list[Chapter]:
    chapters: list[Chapter] = []
    for title, text in parts:
        # Empty lines at the start of the file stay, so that the line numbers in messages are the file's.
        text = text.rstrip()
        if text:
            chapters.append(Chapter(len(chapters) + 1, title or default_title, text))
    return chapters
