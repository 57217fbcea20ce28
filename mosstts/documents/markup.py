"""Turns a tree of HTML elements into paragraphs, of which each knows what it is and where its links lead."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from . import roles
from .blocks import Block, Kind, one_line
from .elements import BLOCK_TAGS, HEADING_LEVELS, UNSEEN_TAGS, Element
from .formulas import SUPERSCRIPTS, formula_text
from .notes import MARK
from .numbering import numeral, whole_number
from .paragraphs import LINE_BREAK, Mark, Paragraph, address
from .styles import MAX_SHEETS, Effect, Sheet, effects_on

INITIAL = re.compile(r"[\"'“‘«„]?[^\W\d_]['’]?")  # the letter that a picture of an initial shows
MAX_PICTURED_CHARACTERS = 2  # a picture within a line may stand for a rare character
MAX_ROW_CHARACTERS = 600  # a table with longer rows only lays out a page
NOTE_BOX_TAGS = ("li", "dd", "aside", "div")
MAX_NOTE_BOX_CHILDREN = 12
MARGIN_NUMBER = re.compile(r"\W?(?:[Pp]\w{0,3}\.? ?)?\d{1,5}\W?")  # of a page, a line or a paragraph
SUBTITLE_LEVEL = 6
EMPTY_LINE = re.compile(r"\n[^\S\n]*\n")


@dataclass(frozen=True)
class Context:
    """What the elements around a text make of it."""

    kind: Kind = Kind.PARAGRAPH
    level: int = 0
    is_linked: bool = False
    is_raised: bool = False
    is_preformatted: bool = False
    is_in_row: bool = False  # a table's row is one paragraph, whatever its cells hold


def read_paragraphs(root: Element, page: str = "page", sheets: Sequence[Sheet] = ()) -> list[Paragraph]:
    """`page` is the file's path, from which its links start. The first paragraph has that address."""
    own_sheet = Sheet("".join(element.text() for element in root.walk() if element.tag == "style"))
    sheets = [*sheets[:MAX_SHEETS], own_sheet]
    paragraphs = PageReader(page, sheets, reads_drawings=False).read(root)
    if root.find("svg") and not any(paragraph.is_spoken for paragraph in paragraphs):
        # The text in a drawing is only its labels, unless the drawing is the whole page.
        return PageReader(page, sheets, reads_drawings=True).read(root)
    return paragraphs


class PageReader:
    def __init__(self, page: str, sheets: Sequence[Sheet], reads_drawings: bool) -> None:
        self._page = page
        self._sheets = sheets
        self._reads_drawings = reads_drawings
        self._paragraphs: list[Paragraph] = []
        self._current = Paragraph()
        self._has_text = False
        # These three wait for the next text, which may be in a later paragraph.
        self._anchors = [address(page, "")]
        self._item_number = ""
        self._initial = ""

    def read(self, root: Element) -> list[Paragraph]:
        self._read_element(root, Context())
        self._end_paragraph()
        self._paragraphs.append(Paragraph(anchors=self._anchors))
        return self._paragraphs

    def _read_element(self, element: Element, context: Context) -> None:
        if element.tag in UNSEEN_TAGS:
            return
        effects = effects_on(element, self._sheets)
        kind = self._left_out_kind(element, context, effects)
        if kind:
            self._leave_out(element, kind)
        elif element.tag in BLOCK_TAGS:
            self._read_block(element, context, effects)
        else:
            self._add_anchors(element)
            self._read_inline(element, context, effects)

    def _read_children(self, element: Element, context: Context) -> None:
        for child in element.children:
            if isinstance(child, Element):
                self._read_element(child, context)
            elif context.is_preformatted:
                self._add_lines(child, context)
            else:
                self._add_text(child.replace(LINE_BREAK, " "), context)

    def _left_out_kind(self, element: Element, context: Context, effects: set[Effect]) -> Kind | None:
        if element.tag == "code" and context.is_preformatted:
            return Kind.CODE  # a <pre> without <code> is often verse
        if element.tag == "svg" and not self._reads_drawings:
            return Kind.PICTURE
        if Effect.IN_MARGIN in effects and MARGIN_NUMBER.fullmatch(element.text()) and not context.level:
            return Kind.PAGE_NUMBER
        # A page that is hidden as a whole waits for a script to show it.
        is_hidden = Effect.HIDDEN in effects and element.tag not in ("html", "body")
        return roles.left_out_kind(element) or (Kind.HIDDEN if is_hidden else None)

    def _leave_out(self, element: Element, kind: Kind) -> None:
        is_paragraph = element.tag in BLOCK_TAGS and kind not in (Kind.HIDDEN, Kind.PAGE_NUMBER)
        if is_paragraph:
            self._end_paragraph()
        for inner in element.walk():
            self._add_anchors(inner)
        text = one_line(element.text())
        if is_paragraph:
            self._paragraphs.append(Paragraph(kind, anchors=self._take_anchors(), text=text))
        elif kind is Kind.NOTE_MARK and self._has_text:
            self._add_mark(element, text, is_raised=True, is_certain=True)
        elif text:
            self._current.asides.append(Block(kind, text))

    def _read_block(self, element: Element, context: Context, effects: set[Effect]) -> None:
        self._separate(context)
        if roles.is_scene_break(element) and not context.is_in_row:
            self._paragraphs.append(Paragraph(Kind.SCENE_BREAK))
        self._add_anchors(element)
        first = len(self._paragraphs)
        if element.tag == "ol" and Effect.UNNUMBERED not in effects:
            self._read_numbered_list(element, context)
        else:
            self._read_children(element, _context_inside(element, context))
        if element.tag in HEADING_LEVELS and not self._has_text and len(self._paragraphs) == first:
            self._read_pictured_heading(element, context)
        self._separate(context)
        if element.tag in NOTE_BOX_TAGS and element.get("id") and len(element.elements()) <= MAX_NOTE_BOX_CHILDREN:
            for paragraph in self._paragraphs[first + 1 :]:
                paragraph.continues_element = True

    def _read_numbered_list(self, element: Element, context: Context) -> None:
        step = -1 if "reversed" in element.attributes else 1
        number = whole_number(element.get("start"), 1 if step > 0 else len(element.elements()))
        for child in element.children:
            if isinstance(child, str):
                self._add_text(child.replace(LINE_BREAK, " "), context)
                continue
            if child.tag == "li" and Effect.UNNUMBERED not in effects_on(child, self._sheets):
                number = whole_number(child.get("value"), number)
                self._item_number = f"{numeral(number, element.get('type'))}. "
                number += step
            self._read_element(child, context)
            if self._item_number and child.get("value"):
                self._add_text("", context, is_forced=True)  # as in a line of Markdown that is only "1984."
                self._separate(context)
            self._item_number = ""

    def _read_pictured_heading(self, heading: Element, context: Context) -> None:
        picture = heading.find("img")
        if picture and picture.get("alt").strip():
            self._current.asides = [aside for aside in self._current.asides if aside.kind is not Kind.PICTURE]
            self._initial = ""
            self._add_text(one_line(picture.get("alt")), _context_inside(heading, context))

    def _read_inline(self, element: Element, context: Context, effects: set[Effect]) -> None:
        tag = element.tag
        is_link = tag == "a" and bool(element.get("href"))
        is_raised = context.is_raised or tag == "sup" or Effect.RAISED in effects
        if tag == "br":
            self._current.pieces.append(LINE_BREAK)
        elif tag == "img":
            self._read_picture(one_line(element.get("alt")), context)
        elif tag == "math":
            self._add_text(one_line(formula_text(element)), context)
        elif (is_link or is_raised) and MARK.fullmatch(element.text()):
            self._read_mark(element, replace(context, is_raised=is_raised, is_linked=is_link))
        else:
            if tag in ("td", "th") and element.text():
                self._start_cell()
            elif tag == "text" or (tag == "tspan" and element.get("y") + element.get("dy")):
                self._current.pieces.append(" ")  # a new line of a drawing
            if is_link or is_raised:
                context = replace(context, is_raised=is_raised, is_linked=context.is_linked or is_link)
            self._read_children(element, context)
            if is_link:
                self._current.links.append(address(self._page, element.get("href")))

    def _read_picture(self, description: str, context: Context) -> None:
        if self._has_text and description.isalnum() and len(description) <= MAX_PICTURED_CHARACTERS:
            self._add_text(description, context)
        elif INITIAL.fullmatch(description) and not description.islower():
            self._initial = description
        elif description:
            self._current.asides.append(Block(Kind.PICTURE, description))

    def _read_mark(self, element: Element, context: Context) -> None:
        inner = list(element.walk())
        for descendant in inner[1:]:
            self._add_anchors(descendant)
        is_raised = any(each.tag == "sup" or Effect.RAISED in effects_on(each, self._sheets) for each in inner)
        is_certain = any(roles.left_out_kind(each) is Kind.NOTE_MARK for each in inner)
        # The spaces inside the element's ends still part the words around it.
        raw = "".join(child for each in inner for child in each.children if isinstance(child, str))
        self._current.pieces.append(" " * raw[:1].isspace())
        self._add_text("", context, is_forced=True)
        self._add_mark(element, element.text(), context.is_raised or is_raised, is_certain)
        self._current.pieces.append(" " * raw[-1:].isspace())

    def _add_mark(self, element: Element, text: str, is_raised: bool, is_certain: bool) -> None:
        paragraph = self._current
        targets = [address(self._page, link.get("href")) for link in element.walk() if link.get("href")]
        paragraph.anchors += self._take_anchors()
        paragraph.links += targets
        paragraph.linked_characters += len(text) if targets else 0
        paragraph.marks.append(Mark(len(paragraph.pieces), targets, is_raised, is_certain))
        paragraph.pieces.append(text)

    def _start_cell(self) -> None:
        """Parts a cell from the one before by a comma, unless that ends in punctuation."""
        pieces = self._current.pieces
        while pieces and not pieces[-1].strip():
            pieces.pop()
        if pieces:
            pieces[-1] = pieces[-1].rstrip()
            pieces.append(", " if pieces[-1][-1].isalnum() else " ")

    def _add_lines(self, text: str, context: Context) -> None:
        first, *others = EMPTY_LINE.split(text)
        self._add_text(first, context)
        for stanza in others:
            self._end_paragraph()
            self._add_text(stanza, context)

    def _add_text(self, text: str, context: Context, is_forced: bool = False) -> None:
        """`is_forced` starts the paragraph although the text is empty."""
        paragraph = self._current
        if text.strip() or is_forced:
            if not self._has_text:
                paragraph.kind, paragraph.level = context.kind, context.level
                paragraph.pieces.append(self._item_number)
                self._item_number = ""
                self._has_text = True
            if self._initial and not text.lstrip().startswith(self._initial):  # some books repeat it in the text
                text = self._initial + (text if self._initial in "AIO" else text.lstrip())
            self._initial = ""
            paragraph.anchors += self._take_anchors()
            paragraph.linked_characters += len(text.strip()) if context.is_linked else 0
        paragraph.pieces.append(text.translate(SUPERSCRIPTS) if context.is_raised else text)

    def _add_anchors(self, element: Element) -> None:
        for name in (element.get("id"), element.get("name") if element.tag == "a" else ""):
            if name:
                self._anchors.append(address(self._page, f"#{name}"))

    def _take_anchors(self) -> list[str]:
        anchors, self._anchors = self._anchors, []
        return anchors

    def _separate(self, context: Context) -> None:
        if context.is_in_row:
            self._current.pieces.append(" ")
        else:
            self._end_paragraph()

    def _end_paragraph(self) -> None:
        if self._has_text or self._current.asides:
            self._current.join_pieces()
            self._paragraphs.append(self._current)
        elif not self._current.pieces and not self._current.links:
            return
        self._current = Paragraph()
        self._has_text = False


def _context_inside(element: Element, context: Context) -> Context:
    if context.is_in_row:
        return context
    if element.tag in HEADING_LEVELS:
        return replace(context, kind=Kind.HEADING, level=HEADING_LEVELS[element.tag])
    if element.tag == "hgroup":
        return replace(context, kind=Kind.HEADING, level=SUBTITLE_LEVEL)
    if element.tag == "li":
        return replace(context, kind=Kind.LIST_ITEM, level=0)
    if element.tag == "pre":
        return replace(context, is_preformatted=True)
    if element.tag == "tr" and _is_row_of_data(element):
        return replace(context, kind=Kind.TABLE_ROW, level=0, is_in_row=True)
    return context


def _is_row_of_data(row: Element) -> bool:
    if len(row.elements()) < 2 or any(inner.tag == "table" or inner.tag in HEADING_LEVELS for inner in row.walk()):
        return False
    return len(row.text()) <= MAX_ROW_CHARACTERS
