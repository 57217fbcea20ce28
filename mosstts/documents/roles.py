"""Tells from an element's tag, role and class that it is not for reading aloud."""

import re

from .blocks import Kind
from .elements import BLOCK_TAGS, HEADING_LEVELS, Element

TAG_KINDS = {
    "nav": Kind.NAVIGATION,
    "button": Kind.NAVIGATION,
    "select": Kind.NAVIGATION,
    "textarea": Kind.NAVIGATION,
    "dialog": Kind.NAVIGATION,
    "rt": Kind.RUBY,
    "del": Kind.DELETED,
}
# The names in `epub:type`, in ARIA's `role` without its "doc-", and in the guide of an EPUB 2. A dedication, a preface,
# an afterword and acknowledgements are the author's prose, so they are read.
ROLES = {
    Kind.NOTE: "footnote footnotes endnote endnotes rearnote rearnotes notes",
    Kind.NOTE_MARK: "noteref backlink",
    Kind.PAGE_NUMBER: "pagebreak",
    Kind.RUNNING_HEAD: "pageheader pagefooter",
    Kind.CONTENTS: "toc toc-brief landmarks loi lot loa lov page-list pagelist",
    Kind.FRONT_MATTER: "cover titlepage title-page halftitlepage seriespage copyright-page imprint imprimatur",
    Kind.BACK_MATTER: "colophon index bibliography other-credits",
    Kind.NAVIGATION: "navigation banner contentinfo search menu menubar dialog",
}
ROLE_KINDS = {name: kind for kind, names in ROLES.items() for name in names.split()}
# The classes that Project Gutenberg, Word, LibreOffice, pandoc, Sphinx, DocBook and MediaWiki write.
BLOCK_CLASSES = {
    Kind.NOTE: r"(?:sd|mso)?(?:foot|end|rear)notes?(?:text)?|footnote-list|references",
    Kind.CONTENTS: r"toc|msotoc\d|landmarks|toctree-wrapper",
    Kind.LICENCE: r"pg-boilerplate|pgheader|pgfooter",
    Kind.FRONT_MATTER: r"legalnotice|copyright",
    Kind.PICTURE: r"fig(?:center|left|right)",
    Kind.COMMENT: r"transnote|tnote",
    Kind.CODE: r"highlight-[\w+-]+|sourcecode|programlisting|literal-block",
    Kind.NAVIGATION: r"navheader|navfooter|navbox",
}
INLINE_CLASSES = {
    Kind.NOTE: r"(?:foot|end)note",
    Kind.NOTE_MARK: r"noteref|fnanchor|footnote-ref(?:erence)?|mso(?:foot|end)notereference|sd(?:foot|end)noteanc",
    Kind.NAVIGATION: r"headerlink|mw-editsection",
}
PAGE_NUMBER_CLASS = re.compile(r"(?:x-ebookmaker-)?(?:page|line)[-_]?(?:break|num|number|no)")
PAGE_NUMBER = re.compile(r"\W{0,3}(?:[^\W\d]{1,6}\W{1,2}|p|pg)?(?:\d{1,5}[a-z]?|[ivxlc]{1,8})\W{0,3}", re.IGNORECASE)
SCENE_BREAK_CLASS = re.compile(r"(?:scene|space|section)[-_]?(?:break|change)|ornament(?:al-break)?|dinkus|asterism|tb")
MAX_MARK_CHARACTERS = 12
MAX_CAPTION_CHARACTERS = 200


def _as_one_pattern(classes: dict[Kind, str]) -> re.Pattern[str]:
    return re.compile("|".join(f"(?P<{kind.name}>{pattern})" for kind, pattern in classes.items()))


BLOCK_CLASS = _as_one_pattern(BLOCK_CLASSES)
INLINE_CLASS = _as_one_pattern(INLINE_CLASSES)


def left_out_kind(element: Element) -> Kind | None:
    """What the element is, if it is not to be read."""
    if element.left_out_as or not element.attributes:
        return element.left_out_as or TAG_KINDS.get(element.tag)
    kind = _kind_by_role(element) or _kind_by_class(element) or TAG_KINDS.get(element.tag)
    if kind is Kind.PAGE_NUMBER and not PAGE_NUMBER.fullmatch(element.text()):
        return None  # ordinary text that starts a new page
    if kind is Kind.NOTE and element.tag not in BLOCK_TAGS and len(element.text()) <= MAX_MARK_CHARACTERS:
        return Kind.NOTE_MARK
    if kind is Kind.PICTURE and not _is_caption(element):
        return None
    # A dialog that is open makes the whole page behind it `aria-hidden`, so that counts only within a line.
    is_decoration = element.get("aria-hidden") == "true" and element.tag not in BLOCK_TAGS
    if kind is None and ("hidden" in element.attributes or is_decoration):
        return Kind.HIDDEN
    return kind


def roles_of(element: Element) -> list[str]:
    names = f"{element.get('epub:type')} {element.get('role')}".lower().split()
    return [name.removeprefix("doc-") for name in names]


def is_scene_break(element: Element) -> bool:
    if element.tag == "hr":
        return True
    return element.tag in ("p", "div") and any(map(SCENE_BREAK_CLASS.fullmatch, _classes(element)))


def _is_caption(element: Element) -> bool:
    """A picture's box may also hold an initial, a chapter's heading or the text of a letter."""
    has_heading = any(inner.tag in HEADING_LEVELS for inner in element.walk())
    return 0 < len(element.text()) <= MAX_CAPTION_CHARACTERS and not has_heading


def _kind_by_role(element: Element) -> Kind | None:
    for name in roles_of(element):
        kind = ROLE_KINDS.get(name)
        # On a link, a role such as "toc" tells where the link leads.
        if kind and (element.tag != "a" or kind in (Kind.NOTE, Kind.NOTE_MARK, Kind.PAGE_NUMBER)):
            return kind
    return None


def _kind_by_class(element: Element) -> Kind | None:
    if element.tag in ("html", "body") or element.tag in HEADING_LEVELS:
        return None
    pattern = BLOCK_CLASS if element.tag in BLOCK_TAGS else INLINE_CLASS
    for name in _classes(element):
        if PAGE_NUMBER_CLASS.fullmatch(name):
            return Kind.PAGE_NUMBER
        if match := pattern.fullmatch(name):
            return Kind[str(match.lastgroup)]
    return None


def _classes(element: Element) -> list[str]:
    return element.get("class").lower().split()
