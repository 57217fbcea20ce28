"""An EPUB's text, in the order of its spine."""

import posixpath
import re
import zipfile
import zlib
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

from ..core.errors import InputError
from . import markup
from .chapter import CHAPTER_HEADING, Chapter
from .decoding import decode

MOST_UNPACKED_BYTES = 100_000_000  # of the text files together; pictures are never unpacked
CONTENTS_TITLE = re.compile(r"(?:table of )?contents|inhalt\w*|table des matières|índice|目\s*[录次錄]", re.IGNORECASE)


def read_epub(path: Path) -> list[Chapter]:
    try:
        with zipfile.ZipFile(path) as archive:
            return Book(archive, path.name).chapters()
    except OSError as error:
        raise InputError.unreadable(path, error) from None
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError) as error:
        raise InputError(f"{path.name} is not a whole EPUB ({error}). Download or export it again.") from None


class Book:
    def __init__(self, archive: zipfile.ZipFile, name: str) -> None:
        self._archive, self._name, self._unpacked = archive, name, 0
        self._entries = {entry.filename.lower(): entry for entry in archive.infolist()}

    def chapters(self) -> list[Chapter]:
        root = self._xml("META-INF/container.xml").find(".//{*}rootfile")
        package_path = "" if root is None else root.get("full-path", "")
        package = self._xml(package_path)
        items = {item.get("id"): item for item in package.iterfind(".//{*}item")}
        paths = {key: _resolve(package_path, item.get("href", "")) for key, item in items.items()}
        unread = {paths[key] for key, item in items.items() if "nav" in item.get("properties", "").split()}
        for reference in package.iterfind(".//{*}reference[@type='toc']"):
            if "#" not in reference.get("href", ""):
                unread.add(_resolve(package_path, reference.get("href", "")))
        titles, locked, chapters = self._titles(list(paths.values())), self._locked(), list[Chapter]()
        for entry in package.iterfind(".//{*}itemref"):
            if (path := paths.get(entry.get("idref"))) is None:
                raise InputError(f"{self._name} lists a chapter {entry.get('idref')!r} that it lacks. Export it again.")
            if path in locked:
                raise InputError(f"{self._name} is protected by DRM, so its text cannot be read. Use a copy without.")
            if (
                entry.get("linear") == "no"
                or path in unread
                or "html" not in items[entry.get("idref")].get("media-type", "html")
            ):
                continue
            found = markup.paragraphs(self._text(path))
            for part in [] if not found or _is_contents(found) else _at_chapter_headings(found):
                heading = next((paragraph.text for paragraph in part[:3] if paragraph.heading), part[0].text[:40])
                title = " ".join(((part is found and titles.get(path)) or heading).split())
                chapters.append(Chapter(len(chapters) + 1, title, "\n\n".join(paragraph.text for paragraph in part)))
        return chapters

    def _titles(self, paths: list[str]) -> dict[str, str]:
        """From an EPUB 2 table of contents. Without one, a chapter's heading serves."""
        titles: dict[str, str] = {}
        for path in paths:
            if path.endswith(".ncx") and path.lower() in self._entries:
                for point in self._xml(path).iterfind(".//{*}navPoint"):
                    if (content := point.find("{*}content")) is not None:
                        title = " ".join(point.findtext("{*}navLabel/{*}text", "").split())
                        titles.setdefault(_resolve(path, content.get("src", "")), title)
        return titles

    def _locked(self) -> set[str]:
        if "meta-inf/encryption.xml" not in self._entries:
            return set()
        found = self._xml("META-INF/encryption.xml").iterfind(".//{*}CipherReference")
        return {unquote(reference.get("URI", "")) for reference in found}

    def _xml(self, path: str) -> ElementTree.Element:
        try:
            return ElementTree.fromstring(self._text(path).lstrip())
        except ElementTree.ParseError as error:
            raise InputError(f"{self._name}: {path} is broken ({error}). Export the book again.") from None

    def _text(self, path: str) -> str:
        if (entry := self._entries.get(path.lower())) is None:
            raise InputError(f"{self._name} lacks {path or 'its package file'}. Download or export it again.")
        # Reading never gives more than the size that the archive states.
        self._unpacked += entry.file_size
        if self._unpacked > MOST_UNPACKED_BYTES:
            raise InputError(f"{self._name} unpacks to over {MOST_UNPACKED_BYTES // 10**6} MB of text. Split the book.")
        with self._archive.open(entry) as file:
            data = file.read(entry.file_size)
        declared = re.match(rb"\s*<\?xml[^>]*encoding=[\"']([\w-]+)", data)
        return decode(data, f"{self._name}: {path}", declared[1].decode() if declared else "auto")


def _resolve(source: str, link: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(source), unquote(link.partition("#")[0])))


def _at_chapter_headings(found: list[markup.Paragraph]) -> list[list[markup.Paragraph]]:
    """One file of the spine may hold many chapters."""
    starts = [n for n, paragraph in enumerate(found) if paragraph.heading and CHAPTER_HEADING.match(paragraph.text)]
    if len(starts) < 2:
        return [found]
    return [found[start:end] for start, end in pairwise([0, *starts, len(found)]) if start < end]


def _is_contents(found: list[markup.Paragraph]) -> bool:
    length = sum(len(paragraph.text) for paragraph in found)
    is_list = bool(CONTENTS_TITLE.fullmatch(found[0].text)) and length < 80 * len(found)
    return is_list or (len(found) > 2 and sum(paragraph.linked for paragraph in found) > 0.6 * length)
