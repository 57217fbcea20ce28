"""Parses HTML, however sloppy, into a tree of bounded depth."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby

from ..core.errors import InputError, require_package
from .blocks import Kind
from .decoding import ENCODINGS, decode

MAX_TAGS = 3_000_000  # in a whole document
# The parser searches the open elements at each end tag, so their number multiplies its time.
MAX_OPEN_ELEMENTS = 5000
MAX_DEPTH = 100  # deeper elements become siblings, as in browsers, so that the tree can be walked by recursion

HEADING_LEVELS = {f"h{level}": level for level in range(1, 7)}
BLOCK_TAGS = {
    *HEADING_LEVELS,
    *("address", "article", "aside", "blockquote", "body", "caption", "center", "dd", "details", "div", "dl", "dt"),
    *("figcaption", "figure", "footer", "header", "hgroup", "hr", "li", "main", "nav", "ol", "p", "pre", "section"),
    *("summary", "table", "tr", "ul"),
}
SPACED_TAGS = {*BLOCK_TAGS, "br", "td", "th", "text"}
# What a reader never sees as text. A `case` is one of EPUB's alternatives to the `default` beside it.
UNSEEN_TAGS = {
    *("title", "script", "style", "template", "noscript", "xml", "iframe", "audio", "video", "rp", "case"),
    *("metadata", "desc", "defs", "annotation", "annotation-xml"),
}

DECLARED_ENCODING = re.compile(
    rb"<(?:\?xml|meta)\b[^<>]{0,200}?(?:encoding|charset)=[\"']?([\w-]{1,40})", re.IGNORECASE
)
DECLARATION_BYTES = 2000
# Browsers read these labels as the larger encoding, and pages rely on that.
SUPERSETS = {"iso-8859-1": "windows-1252", "gb2312": "gb18030", "gbk": "gb18030", "shift_jis": "shift-jis"}
# The HTML parser does not know these pieces of XML and of Word's HTML.
DOCTYPE_WITH_ENTITIES = re.compile(r"\A[^\[]{0,500}<!DOCTYPE[^\[>]{0,300}\[[^\]]{0,20000}\]\s*>")
WORD_CONDITION = re.compile(r"<!\[(?:if [^\]<>]{0,60}|endif)\]>")


@dataclass(eq=False, slots=True)
class Element:
    tag: str
    children: list[Element | str] = field(default_factory=list)
    attributes: Mapping[str, str] = field(default_factory=dict)
    left_out_as: Kind | None = None  # set by a reader that knows more than the tag and the attributes tell

    def get(self, attribute: str) -> str:
        return self.attributes.get(attribute) or ""

    def elements(self) -> list[Element]:
        """The children that are not text."""
        return [child for child in self.children if isinstance(child, Element)]

    def walk(self) -> Iterator[Element]:
        """This element and all inside it, in the document's order."""
        waiting = [self]
        while waiting:
            element = waiting.pop()
            yield element
            waiting += reversed(element.elements())

    def find(self, tag: str) -> Element | None:
        return next((element for element in self.walk() if element.tag == tag), None)

    def text(self) -> str:
        """The visible text inside the element, on one line."""
        pieces: list[str] = []
        self._collect_text(pieces)
        return " ".join("".join(pieces).split())

    def _collect_text(self, pieces: list[str]) -> None:
        for child in self.children:
            if isinstance(child, str):
                pieces.append(child)
            elif child.tag not in UNSEEN_TAGS and child.tag != "rt":
                gap = " " if child.tag in SPACED_TAGS else ""
                pieces.append(gap)
                child._collect_text(pieces)
                pieces.append(gap)


def decode_markup(data: bytes, name: str, encoding: str = "auto") -> str:
    """The text of a file that may declare its encoding. Editors save as UTF-8 without changing that declaration."""
    declared = DECLARED_ENCODING.search(data[:DECLARATION_BYTES])
    if encoding == "auto" and b"\0" not in data:
        label = declared[1].decode().lower() if declared else ""
        label = SUPERSETS.get(label, label)
        if _is_utf8(data):
            encoding = "utf-8"
        elif label in ENCODINGS and not label.startswith("utf"):
            encoding = label
    return decode(data, name, encoding)


def parse_html(html: str, name: str) -> Element:
    """An element that holds the whole page. `name` is what messages call the file."""
    etree = require_package("lxml.etree", "lxml", "Reading HTML")
    check_tag_count(html.count("<"), name)
    html = DOCTYPE_WITH_ENTITIES.sub("", html)
    html = _without_marked_sections(WORD_CONDITION.sub("", html))
    builder = TreeBuilder(name)
    if html.strip():
        parser = etree.HTMLParser(target=builder, encoding="utf-8", huge_tree=True)
        etree.fromstring(html.encode("utf-8", "replace"), parser)
    return builder.root


def check_tag_count(count: int, name: str) -> None:
    if count > MAX_TAGS:
        raise InputError(f"{name} has more than {MAX_TAGS:,} tags. Split it, or save it as plain text.")


class TreeBuilder:
    """Receives the parser's events. The parser's own tree would drop what is deep, and what follows `</html>`."""

    def __init__(self, name: str) -> None:
        self.root = Element("div")
        self._name = name
        self._open = [self.root]
        self._closed_early = 0

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        if len(self._open) > MAX_DEPTH:
            self._open.pop()
            self._closed_early += 1
        if self._closed_early + MAX_DEPTH > MAX_OPEN_ELEMENTS:
            raise InputError(f"{self._name} leaves more than {MAX_OPEN_ELEMENTS:,} tags open. Export it again.")
        element = Element(tag.rpartition(":")[2], [], attributes)
        self._open[-1].children.append(element)
        self._open.append(element)

    def end(self, _tag: str) -> None:
        if self._closed_early and len(self._open) <= MAX_DEPTH:
            self._closed_early -= 1
        elif len(self._open) > 1:
            self._open.pop()

    def data(self, text: str) -> None:
        self._open[-1].children.append(text)

    def close(self) -> None:
        """The parser reports a text in several pieces where it holds an entity. They become one."""
        for element in self.root.walk():
            if len(element.children) > 1:
                element.children = _with_joined_texts(element.children)


def _with_joined_texts(children: list[Element | str]) -> list[Element | str]:
    joined: list[Element | str] = []
    for is_text, run in groupby(children, lambda child: isinstance(child, str)):
        if is_text:
            joined.append("".join(map(str, run)))
        else:
            joined += run
    return joined


def _without_marked_sections(html: str) -> str:
    """Turns XML's CDATA, and any stray `<![`, into text. The HTML parser would take them for comments."""
    first, *sections = html.split("<![CDATA[")
    pieces = [first]
    for section in sections:
        text, is_closed, rest = section.partition("]]>")
        pieces.append(text.replace("&", "&amp;").replace("<", "&lt;") + rest if is_closed else text)
    return re.sub(r"<!\[(?!endif\]-->)", "&lt;![", "".join(pieces))


def _is_utf8(data: bytes) -> bool:
    return data.decode("utf-8", "ignore").encode() == data
