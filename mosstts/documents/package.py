"""Reads what an EPUB says about itself: its metadata, its pages in reading order, and its table of contents."""

import html
import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote
from xml.etree import ElementTree

from ..core.errors import InputError
from .archive import Archive, path_key
from .blocks import Kind, one_line
from .document import Cover
from .elements import Element, decode_markup, parse_html
from .paragraphs import address
from .roles import ROLE_KINDS, roles_of

MAX_COVER_BYTES = 20_000_000
MAX_FALLBACKS = 10
XML_DECLARATION = re.compile(r"\A\s*<\?xml[^>]*>")
# Hand-made books have bare ampersands and HTML's entities. A book's own entities are not expanded.
NOT_AN_XML_ENTITY = re.compile(r"&(?!(?:amp|lt|gt|quot|apos|#\d{1,7}|#x[0-9a-fA-F]{1,6});)(?:\w{1,32};)?")


class Page(NamedTuple):
    path: str
    is_markup: bool  # HTML or SVG, and not a photograph
    is_linear: bool  # part of the reading order, unlike the answers to a quiz


class Link(NamedTuple):
    """A line of the table of contents."""

    title: str
    address: str  # empty for a line that only heads those below it
    depth: int


class Package:
    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        root_file = self._xml("META-INF/container.xml").find(".//{*}rootfile")
        self._path = "" if root_file is None else root_file.get("full-path", "")
        self._root = self._xml(self._path)
        self._items = {item.get("id"): item for item in self._root.iterfind(".//{*}item")}
        self._encrypted_paths = self._read_encrypted_paths()
        navigation = next((item for item in self._items.values() if _has_property(item, "nav")), None)
        self.navigation_path = "" if navigation is None else self._path_of(navigation)

    def metadata(self, name: str) -> str:
        return self._root.findtext(f".//{{*}}{name}", "")

    def author(self) -> str:
        """The creators, without translators and illustrators."""
        roles = {meta.get("refines"): meta.text for meta in self._root.iterfind(".//{*}meta[@property='role']")}
        names = []
        for creator in self._root.iterfind(".//{*}creator"):
            stated = (value for name, value in creator.items() if name.endswith("role"))
            role = next(stated, None) or roles.get(f"#{creator.get('id')}") or "aut"
            if role.strip() == "aut" and creator.text:
                names.append(creator.text.strip())
        return ", ".join(names) or self.metadata("creator")

    def cover(self) -> Cover | None:
        named = {meta.get("content") for meta in self._root.iterfind(".//{*}meta[@name='cover']")}
        for item in self._items.values():
            is_cover = _has_property(item, "cover-image") or item.get("id") in named
            path, media_type = self._path_of(item), item.get("media-type", "")
            if is_cover and media_type.startswith("image/") and self.can_read(path):
                is_small = self._archive.size(path) <= MAX_COVER_BYTES
                return Cover(self._archive.unpack(path), media_type) if is_small else None
        return None

    def can_read(self, path: str) -> bool:
        return path in self._archive and path not in self._encrypted_paths

    def pages(self) -> Iterator[Page]:
        """Each file once, although some books list it again for each anchor in it."""
        name = self._archive.name
        seen = set()
        for reference in self._root.iterfind(".//{*}itemref"):
            item = self._items.get(reference.get("idref"))
            is_linear = reference.get("linear") != "no"
            if item is None and is_linear:
                raise InputError(f"{name} lists a chapter {reference.get('idref')!r} that it lacks. Export it again.")
            if item is None:
                continue
            item = self._with_fallback(item)
            path = self._path_of(item)
            if path in self._encrypted_paths:
                raise InputError(f"{name} is protected by DRM, so its text cannot be read. Use a copy without.")
            if path not in seen and (is_linear or path in self._archive):
                seen.add(path)
                yield Page(path, _is_markup(item), is_linear)

    def landmarks(self) -> Iterator[tuple[str, Kind]]:
        """The addresses of a title page, an index and the like, from the guide of an EPUB 2."""
        for reference in self._root.iterfind(".//{*}reference"):
            if kind := ROLE_KINDS.get(reference.get("type", "").lower()):
                yield address(self._path, reference.get("href", "")), kind

    def contents(self) -> list[Link]:
        """The table of contents of an EPUB 3, or else that of an EPUB 2."""
        if self.can_read(self.navigation_path):
            root = parse_html(self.text(self.navigation_path), self._archive.name)
            lists = [element for element in root.walk() if element.tag == "nav"]
            named = [element for element in lists if "toc" in roles_of(element)]
            links = list(_list_links((named or lists or [root])[0], self.navigation_path, depth=0))
            if links:
                return links
        for item in self._items.values():
            path = self._path_of(item)
            if (path.endswith(".ncx") or "dtbncx" in item.get("media-type", "")) and self.can_read(path):
                return list(_navigation_points(self._xml(path), path))
        return []

    def text(self, path: str) -> str:
        return decode_markup(self._archive.markup(path), f"{self._archive.name}: {one_line(path)}")

    def _xml(self, path: str) -> ElementTree.Element:
        text = XML_DECLARATION.sub("", self.text(path))
        text = NOT_AN_XML_ENTITY.sub(lambda entity: html.escape(html.unescape(entity[0])), text)
        try:
            return ElementTree.fromstring(text.strip())
        except ElementTree.ParseError as error:
            name = f"{self._archive.name}: {one_line(path)}"
            raise InputError(f"{name} is broken ({error}). Export the book again.") from None

    def _with_fallback(self, item: ElementTree.Element) -> ElementTree.Element:
        """The first of a page's forms that is HTML, or else the page itself."""
        form = item
        for _ in range(MAX_FALLBACKS):
            if "html" in form.get("media-type", "html"):
                return form
            form = self._items.get(form.get("fallback", ""), item)
        return item

    def _read_encrypted_paths(self) -> set[str]:
        if "META-INF/encryption.xml" not in self._archive:
            return set()
        references = self._xml("META-INF/encryption.xml").iterfind(".//{*}CipherReference")
        return {path_key(unquote(reference.get("URI", ""))) for reference in references}

    def _path_of(self, item: ElementTree.Element) -> str:
        return address(self._path, item.get("href", "")).partition("#")[0]


def _has_property(item: ElementTree.Element, name: str) -> bool:
    return name in item.get("properties", "").split()


def _is_markup(item: ElementTree.Element) -> bool:
    return bool(re.search("html|xml|oeb1", item.get("media-type", "html")))


def _list_links(element: Element, path: str, depth: int) -> Iterator[Link]:
    for child in element.elements():
        if child.tag == "a" or (child.tag == "span" and element.tag == "li" and not child.find("a")):
            target = address(path, child.get("href")) if child.get("href") else ""
            yield Link(child.text() or child.get("title"), target, depth)
        else:
            yield from _list_links(child, path, depth + (child.tag in ("ol", "ul")))


def _navigation_points(ncx: ElementTree.Element, path: str) -> Iterator[Link]:
    navigation_map = ncx.find("{*}navMap")
    waiting = [(ncx if navigation_map is None else navigation_map, 0)]
    while waiting:
        point, depth = waiting.pop()
        if depth:
            content = point.find("{*}content")
            target = "" if content is None else address(path, content.get("src", ""))
            yield Link(one_line(point.findtext("{*}navLabel/{*}text", "")), target, depth)
        waiting += [(child, depth + 1) for child in reversed(point.findall("{*}navPoint"))]
