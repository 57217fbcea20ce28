"""Reads an EPUB's chapters in the order of its spine, which is the format's list of the files to read.

The reader is our own because the usual library, EbookLib, is under the AGPL.
"""

import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

from ..core.errors import InputError
from . import markup
from .chapter import CHAPTER_HEADING
from .decoding import decode
from .document import MAX_TEXT_BYTES, Document, Section
from .markup import Paragraph

DECLARED_ENCODING = re.compile(rb"\s*<\?xml[^>]*encoding=[\"']([\w-]+)")
CONTENTS_TITLE = re.compile(r"(?:table of )?contents|inhalt\w*|table des matières|índice|目\s*[录次錄]", re.IGNORECASE)
MAX_CONTENTS_ENTRY_CHARACTERS = 80  # on average
MAX_LINKED_SHARE = 0.6  # a page with more of its text in links is a table of contents
HEADING_SEARCH_PARAGRAPHS = 3
MAX_UNTITLED_CHARACTERS = 40  # a chapter without a heading is named by its first words


def read_epub(path: Path) -> Document:
    """The book's chapters, without its tables of contents and its notes."""
    try:
        with zipfile.ZipFile(path) as zip_file:
            return Document.of(Book(Archive(zip_file, path.name)).sections(), path.stem)
    except OSError as error:
        raise InputError.unreadable(path, error) from None
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError) as error:
        raise InputError(f"{path.name} is not a whole EPUB ({error}). Download or export it again.") from None


class Archive:
    """The files in an EPUB. Their paths match in any case, since books made on Windows often disagree about it."""

    def __init__(self, zip_file: zipfile.ZipFile, name: str) -> None:
        self.name = name
        self._zip_file = zip_file
        self._entries = {entry.filename.lower(): entry for entry in zip_file.infolist()}
        self._unpacked_bytes = 0

    def __contains__(self, path: str) -> bool:
        return path.lower() in self._entries

    def xml(self, path: str) -> ElementTree.Element:
        try:
            return ElementTree.fromstring(self.text(path).lstrip())
        except ElementTree.ParseError as error:
            raise InputError(f"{self.name}: {path} is broken ({error}). Export the book again.") from None

    def text(self, path: str) -> str:
        data = self._unpack(path)
        declared = DECLARED_ENCODING.match(data)
        encoding = declared[1].decode() if declared else "auto"
        return decode(data, f"{self.name}: {path}", encoding)

    def _unpack(self, path: str) -> bytes:
        if path not in self:
            raise InputError(f"{self.name} lacks {path or 'its package file'}. Download or export it again.")
        entry = self._entries[path.lower()]
        self._unpacked_bytes += entry.file_size
        if self._unpacked_bytes > MAX_TEXT_BYTES:
            raise InputError(f"{self.name} unpacks to over {MAX_TEXT_BYTES // 10**6} MB of text. Split the book.")
        with self._zip_file.open(entry) as file:
            # Only the stated size is read, so that an archive which understates it cannot pass the limit.
            return file.read(entry.file_size)


class Book:
    """An EPUB as its package file describes it."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        root_file = archive.xml("META-INF/container.xml").find(".//{*}rootfile")
        self._package_path = "" if root_file is None else root_file.get("full-path", "")
        self._package = archive.xml(self._package_path)
        self._items = {item.get("id"): item for item in self._package.iterfind(".//{*}item")}

    def sections(self) -> list[Section]:
        listed_titles = self._listed_titles()
        sections: list[Section] = []
        for path in self._paths_to_read():
            paragraphs = markup.paragraphs(self._archive.text(path))
            if not paragraphs or _is_table_of_contents(paragraphs):
                continue
            parts = _split_at_chapter_headings(paragraphs)
            listed_title = listed_titles.get(path) if len(parts) == 1 else None
            for part in parts:
                title = listed_title or _title_from_text(part)
                sections.append(Section(title, [paragraph.block for paragraph in part]))
        return sections

    def _paths_to_read(self) -> Iterator[str]:
        """The spine's HTML files, without tables of contents and what lies outside the reading order."""
        name = self._archive.name
        contents_paths = self._contents_paths()
        encrypted_paths = self._encrypted_paths()
        for entry in self._package.iterfind(".//{*}itemref"):
            item = self._items.get(entry.get("idref"))
            if item is None:
                raise InputError(f"{name} lists a chapter {entry.get('idref')!r} that it lacks. Export it again.")
            path = self._path_of(item)
            if path in encrypted_paths:
                raise InputError(f"{name} is protected by DRM, so its text cannot be read. Use a copy without.")
            is_html = "html" in item.get("media-type", "html")
            if is_html and entry.get("linear") != "no" and path not in contents_paths:
                yield path

    def _contents_paths(self) -> set[str]:
        """The files that the package marks as tables of contents, in the way of EPUB 3 or of EPUB 2."""
        paths = set()
        for item in self._items.values():
            if "nav" in item.get("properties", "").split():
                paths.add(self._path_of(item))
        for reference in self._package.iterfind(".//{*}reference[@type='toc']"):
            is_whole_file = "#" not in reference.get("href", "")
            if is_whole_file:
                paths.add(self._path_of(reference))
        return paths

    def _listed_titles(self) -> dict[str, str]:
        """Each file's first title in the EPUB 2 table of contents, if the book has one."""
        titles: dict[str, str] = {}
        for path in map(self._path_of, self._items.values()):
            if not path.endswith(".ncx") or path not in self._archive:
                continue
            for point in self._archive.xml(path).iterfind(".//{*}navPoint[{*}content]"):
                link = point.findall("{*}content")[0].get("src", "")
                title = point.findtext("{*}navLabel/{*}text", "")
                titles.setdefault(_resolve(path, link), " ".join(title.split()))
        return titles

    def _encrypted_paths(self) -> set[str]:
        if "META-INF/encryption.xml" not in self._archive:
            return set()
        references = self._archive.xml("META-INF/encryption.xml").iterfind(".//{*}CipherReference")
        return {unquote(reference.get("URI", "")) for reference in references}

    def _path_of(self, element: ElementTree.Element) -> str:
        return _resolve(self._package_path, element.get("href", ""))


def _resolve(source_path: str, link: str) -> str:
    """The path in the archive that a link in the file `source_path` leads to."""
    target = unquote(link.partition("#")[0])
    return posixpath.normpath(posixpath.join(posixpath.dirname(source_path), target))


def _split_at_chapter_headings(paragraphs: list[Paragraph]) -> list[list[Paragraph]]:
    """Split a file that holds several chapters. One with a single chapter heading stays whole."""
    starts = []
    for index, paragraph in enumerate(paragraphs):
        if paragraph.heading_level and CHAPTER_HEADING.match(paragraph.text):
            starts.append(index)
    if len(starts) < 2:
        return [paragraphs]
    bounds = sorted({0, *starts, len(paragraphs)})
    return [paragraphs[start:end] for start, end in pairwise(bounds)]


def _title_from_text(paragraphs: list[Paragraph]) -> str:
    for paragraph in paragraphs[:HEADING_SEARCH_PARAGRAPHS]:
        if paragraph.heading_level:
            return paragraph.text
    first_words = paragraphs[0].text[:MAX_UNTITLED_CHARACTERS]
    return " ".join(first_words.split())


def _is_table_of_contents(paragraphs: list[Paragraph]) -> bool:
    """Recognise one that the package does not mark: short entries under a title like "Contents", or mostly links."""
    characters = sum(len(paragraph.text) for paragraph in paragraphs)
    has_short_entries = characters < MAX_CONTENTS_ENTRY_CHARACTERS * len(paragraphs)
    if has_short_entries and CONTENTS_TITLE.fullmatch(paragraphs[0].text):
        return True
    linked_characters = sum(paragraph.linked_characters for paragraph in paragraphs)
    return len(paragraphs) > 2 and linked_characters > MAX_LINKED_SHARE * characters
