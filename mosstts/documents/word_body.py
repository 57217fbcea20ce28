"""Turns the body of a Word file into the elements of HTML, as it would look with all changes accepted.

It walks the XML because python-docx's own `text` omits tracked insertions, content controls and text boxes.
"""

import re
from collections.abc import Iterator
from typing import Any

from .blocks import Kind, one_line
from .elements import Element
from .numbering import whole_number
from .word_styles import Numbering, Styles, W, value

M = "{http://schemas.openxmlformats.org/officeDocument/2006/math}"
FALLBACK = "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback"  # repeats what stands beside it
PICTURE_PROPERTIES = "{http://schemas.openxmlformats.org/drawingml/2006/wordprocessingDrawing}docPr"
TEXT_TAGS = (f"{W}t", f"{W}delText", f"{M}t")
CHARACTERS = {f"{W}tab": " ", f"{W}ptab": " ", f"{W}noBreakHyphen": "-"}
LEFT_OUT_TAGS = {f"{W}del": Kind.DELETED, f"{W}rt": Kind.RUBY}
SKIPPED_TAGS = {FALLBACK, f"{W}moveFrom", f"{W}pPr", f"{W}rPr", f"{W}sdtPr", f"{W}trPr", f"{W}tcPr"}
HTML_TAGS = {
    **{f"{W}tbl": "table", f"{W}tr": "tr", f"{W}tc": "td", f"{W}br": "br", f"{W}cr": "br"},
    **{f"{M}oMath": "math", f"{M}f": "mfrac", f"{M}sSup": "msup", f"{M}rad": "msqrt"},
    **{f"{M}{name}": "mrow" for name in ("num", "den", "e", "sup")},
}
LEFT_OUT_STYLES = {
    Kind.CONTENTS: re.compile(r"(?:toc|contents) heading|table of figures"),
    Kind.BACK_MATTER: re.compile(r"index \d|index heading|bibliography"),
    Kind.CODE: re.compile(r"source code|code"),
}
ENTRY_STYLE = re.compile(r"(?:toc|contents) \d")
PAGE_AT_END = re.compile(r"(?:\d|\b[ivxl]{1,6})$")
HEADING_STYLE = re.compile(r"heading ([1-9])")
OFF = ("0", "false", "off")
BODY_TEXT_LEVEL = 9  # the outline level of a paragraph that is no heading
DEEPEST_HEADING = 6

Content = list[Element | str]


class BodyReader:
    def __init__(self, styles: Styles, numbering: Numbering) -> None:
        self.title = ""  # the first paragraph in the style Title
        self._styles = styles
        self._numbering = numbering
        self._carried: Content = []  # an initial, or a paragraph whose end was deleted, opens the next paragraph
        self._boxes: Content = []  # text boxes follow the paragraph that they are anchored in

    def read(self, body: Any) -> Element:
        return Element("body", [] if body is None else [*self._children(body), Element("p", self._carried)])

    def _children(self, node: Any) -> Content:
        return [piece for child in node.iterchildren("{*}*") for piece in self._convert(child)]

    def _convert(self, node: Any) -> Iterator[Element | str]:
        tag = node.tag
        if tag in SKIPPED_TAGS:
            return
        if tag in TEXT_TAGS:
            yield node.text or ""
        elif tag in CHARACTERS:
            yield CHARACTERS[tag]
        elif tag == f"{W}p":
            yield from self._paragraph(node)
        elif tag == f"{W}r":
            yield from self._run(node)
        elif tag == f"{W}txbxContent":
            outer, self._boxes = self._boxes, []
            outer += self._children(node)
            self._boxes = outer
        elif tag == PICTURE_PROPERTIES:
            yield Element("span", [node.get("descr", "")], left_out_as=Kind.PICTURE)
        elif tag in LEFT_OUT_TAGS:
            yield Element("span", [plain_text(node)], left_out_as=LEFT_OUT_TAGS[tag])
        elif tag == f"{W}sdt" and value(node, "sdtPr/docPartObj/docPartGallery") == "Table of Contents":
            yield Element("div", [plain_text(node)], left_out_as=Kind.CONTENTS)
        elif tag in HTML_TAGS:
            yield Element(HTML_TAGS[tag], self._children(node))
        else:
            yield from self._children(node)

    def _run(self, run: Any) -> Content:
        _, properties = self._styles.resolve(run.find(f"{W}rPr"))
        content = self._children(run)
        if properties.get("vanish", "off") not in OFF:
            return [Element("span", content, left_out_as=Kind.HIDDEN)]
        if properties.get("vertAlign") == "superscript":
            return [Element("sup", content)]
        return content

    def _paragraph(self, paragraph: Any) -> Content:
        stated = paragraph.find(f"{W}pPr")
        style_names, properties = self._styles.resolve(stated)
        content, self._carried = self._carried, []
        content += self._children(paragraph)
        if _runs_on(stated):
            self._carried = content
            return []
        label = self._numbering.next_label(
            properties.get("numPr/numId", ""), whole_number(properties.get("numPr/ilvl"), 0)
        )
        level = _heading_level(style_names, properties)
        element = Element(f"h{level}" if level else "p" if label is None else "li", content)
        if label and (level or element.text()):
            content.insert(0, f"{label} ")
        element.left_out_as = _left_out_kind(paragraph, style_names, properties)
        if style_names[:1] == ["title"] and not self.title:
            self.title = one_line(plain_text(paragraph))
        boxes, self._boxes = self._boxes, []
        return [element, *boxes]


def plain_text(node: Any) -> str:
    """All the text inside the node, with a space for each paragraph's start and each tab."""
    inner = node.iter(*TEXT_TAGS, f"{W}p", f"{W}tab", f"{W}br")
    return "".join((each.text or "") if each.tag in TEXT_TAGS else " " for each in inner).strip()


def _runs_on(properties: Any) -> bool:
    frame = None if properties is None else properties.find(f"{W}framePr")
    is_initial = frame is not None and frame.get(f"{W}dropCap") in ("drop", "margin")
    return is_initial or value(properties, "rPr/del") is not None


def _heading_level(style_names: list[str], properties: dict[str, str]) -> int:
    named = next(filter(None, map(HEADING_STYLE.fullmatch, style_names)), None)
    outline_level = whole_number(properties.get("outlineLvl"), int(named[1]) - 1 if named else BODY_TEXT_LEVEL)
    if 0 <= outline_level < BODY_TEXT_LEVEL:
        return min(outline_level + 1, DEEPEST_HEADING)
    # The title and the subtitle are spoken as headings, but no chapter lies under them.
    return DEEPEST_HEADING if style_names[:1] in (["title"], ["subtitle"]) else 0


def _left_out_kind(paragraph: Any, style_names: list[str], properties: dict[str, str]) -> Kind | None:
    if properties.get("vanish", "off") not in OFF:
        return Kind.HIDDEN
    own_name = "".join(style_names[:1])
    if ENTRY_STYLE.fullmatch(own_name):  # people also use it for its indent
        is_linked = any(link.get(f"{W}anchor") for link in paragraph.iter(f"{W}hyperlink"))
        return Kind.CONTENTS if is_linked or PAGE_AT_END.search(plain_text(paragraph)) else None
    return next((kind for kind, pattern in LEFT_OUT_STYLES.items() if pattern.fullmatch(own_name)), None)
