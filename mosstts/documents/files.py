"""Opens a user's text file, book or subtitles, by the suffix of its name."""

import re
from dataclasses import replace
from pathlib import Path

from ..core.errors import InputError
from .blocks import Block, Kind
from .chapter import Chapter
from .decoding import decode
from .document import MAX_TEXT_BYTES, Document, Section
from .epub import read_epub
from .markdown import read_markdown
from .pdf import read_pdf
from .plain import read_plain
from .webpage import read_html
from .word import read_word

SUBTITLE_SUFFIXES = (".srt", ".vtt", ".ass", ".ssa")
MARKDOWN_SUFFIXES = (".md", ".markdown")
HTML_SUFFIXES = (".html", ".htm", ".xhtml")
FORMATTED_SUFFIXES = (".epub", ".docx", ".pdf", *HTML_SUFFIXES)  # of files whose text only their reader can give
SUFFIXES = (".txt", *MARKDOWN_SUFFIXES, *FORMATTED_SUFFIXES, *SUBTITLE_SUFFIXES)
# A file with any other suffix is tried as plain text.
REFUSED_SUFFIXES = (".doc", ".odt", ".rtf", ".mobi", ".azw3")
OPENING_CHARACTERS = 2000
HTML_OPENING = re.compile(r"(?:<\?xml[^<>]*>\s*)?<(?:!doctype html|html[\s>])", re.IGNORECASE)
# How the files open that would pass for plain text, and have their markup spoken.
REFUSED_OPENINGS = {
    "RTF": re.compile(r"\{\\rtf\d"),
    "XML, such as FB2, Final Draft or TTML": re.compile(r"<\?xml\s"),
    "MHTML or an e-mail": re.compile(r"(?:(?:[\w-]+:|[ \t]).*\n)*Content-Type: multipart/"),
    "SBV captions": re.compile(r"\d+:\d\d:\d\d\.\d+,\d+:\d\d:\d\d\.\d+"),
}
USUALLY_SHORT_KINDS = (Kind.FRONT_MATTER, Kind.BACK_MATTER, Kind.CONTENTS, Kind.HIDDEN, Kind.NOTE, Kind.DELETED)
MAX_UNREMARKED_CHARACTERS = 2000


def read_text(path: str | Path, chapters: str = "", encoding: str = "auto") -> str:
    """The chosen chapters as plain text. Subtitles come as they are, with their times."""
    return read_document(path, chapters, encoding).text


def read_chapters(path: str | Path, chapters: str = "", encoding: str = "auto") -> list[Chapter]:
    """The chosen chapters."""
    return list(read_document(path, chapters, encoding).chapters)


def read_document(path: str | Path, chapters: str = "", encoding: str = "auto") -> Document:
    """The document with the chosen chapters. `chapters` is empty for all of them, or as in `1-3, 7, 10-`."""
    path = Path(path)
    document = _read_whole(path, encoding)
    if not document.chapters:
        reason = f" to speak. {document.left_out_summary()}" if document.left_out else "."
        raise InputError(f"{path.name} has no text{reason} Choose another file.")
    return _with_warning_of_loss(document, path.name).with_chapters(chapters)


def read_as_typed(path: Path, encoding: str = "auto") -> str:
    """The file's whole text, with any markup that it has."""
    text = decode(_read_bytes(path), path.name, encoding)
    opening = _opening(text)
    for kind, pattern in REFUSED_OPENINGS.items():
        if pattern.match(opening) and not HTML_OPENING.match(opening):
            raise InputError(f"{path.name} holds {kind}, which cannot be read. Export it as TXT, or captions as SRT.")
    return text


def _opening(text: str) -> str:
    return text[:OPENING_CHARACTERS].lstrip()


def _with_warning_of_loss(document: Document, name: str) -> Document:
    """Wrong markup can make a whole story look like a title page, which a line in the report would not show."""
    doubtful = sum(len(block.text) for block in document.left_out if block.kind in USUALLY_SHORT_KINDS)
    if doubtful <= max(MAX_UNREMARKED_CHARACTERS, len(document.text)):
        return document
    warning = f"More of {name} is left out than is read. If that is wrong, save its text as TXT."
    return replace(document, warnings=(*document.warnings, warning))


def _read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_TEXT_BYTES + 1)
    except OSError as error:
        raise InputError.unreadable(path, error) from None
    if len(data) > MAX_TEXT_BYTES:
        raise InputError(f"{path.name} is larger than {MAX_TEXT_BYTES // 10**6} MB. Split it.")
    return data


def _read_whole(path: Path, encoding: str) -> Document:
    suffix = path.suffix.lower()
    if suffix in REFUSED_SUFFIXES:
        raise InputError(f"{path.name} is of a kind that cannot be read. Save it as one of {', '.join(SUFFIXES)}.")
    if suffix == ".epub":
        return read_epub(path)
    if suffix == ".pdf":
        return read_pdf(path)
    if suffix == ".docx":
        return read_word(path)
    if suffix in HTML_SUFFIXES:
        return read_html(_read_bytes(path), path.name, path.stem, encoding)
    text = read_as_typed(path, encoding)
    if suffix in SUBTITLE_SUFFIXES:
        return Document.of([Section("", [Block(Kind.AS_TYPED, text)])], path.stem)
    if suffix in MARKDOWN_SUFFIXES:
        return read_markdown(text, path.name, path.stem)
    if HTML_OPENING.match(_opening(text)):
        return read_html(_read_bytes(path), path.name, path.stem, encoding)
    return read_plain(text, path.stem)
