"""HTML as paragraphs to read aloud: without scripts, code, navigation, footnotes and their marks."""

import re
from html.parser import HTMLParser
from typing import NamedTuple

BLOCKS = {
    "p",
    "div",
    "li",
    "tr",
    "dt",
    "dd",
    "blockquote",
    "section",
    "article",
    "figcaption",
    "hr",
    "table",
    "body",
    "pre",
}
HEADINGS = {f"h{level}": level for level in range(1, 7)}
UNREAD = {"head", "title", "script", "style", "nav", "rt", "rp", "svg"}
EMPTY = {"br", "hr", "img", "meta", "link", "input", "wbr", "col", "source"}
UNREAD_ROLES = re.compile(r"(?:doc-)?(?:noteref|(?:foot|end|rear)notes?|toc|landmarks|fnanchor)", re.IGNORECASE)
PAGE_NUMBERS = re.compile(r"(?:doc-)?(?:pagebreak|pagenum)", re.IGNORECASE)
RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
LINE_BREAK = "\0"  # while the markup's own line ends become spaces
NOTE_MARK = re.compile(r"\s*[\[(]?(?:\d{1,3}|[*†‡]+)[\])]?\s*")


class Paragraph(NamedTuple):
    text: str
    heading: int  # its level, or 0
    linked: int  # how many of its characters are links


def paragraphs(markup: str) -> list[Paragraph]:
    reader = Reader()
    reader.feed(markup)
    reader.close()
    reader.end_paragraph()
    return reader.paragraphs


class Reader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.paragraphs: list[Paragraph] = []
        self._open: list[tuple[str, bool]] = []  # tags, and whether each hides its text
        self._text, self._linked = "", 0

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in BLOCKS or tag in HEADINGS:
            self.end_paragraph()
        self._text += {"br": LINE_BREAK, "td": " ", "th": " "}.get(tag, "")
        if tag not in EMPTY:
            given = dict(attrs)
            roles = " ".join(given.get(name) or "" for name in ("epub:type", "role", "class"))
            is_code = tag == "code" and ("pre", False) in self._open
            is_page_number = tag in ("span", "a") and any(map(PAGE_NUMBERS.fullmatch, roles.split()))
            is_note = any(map(UNREAD_ROLES.fullmatch, roles.split()))
            hides = tag in UNREAD or "hidden" in given or is_code or is_page_number or is_note
            self._open.append(("link" if tag == "a" and given.get("href") else tag, hides))

    def handle_endtag(self, tag: str) -> None:
        if tag in BLOCKS or tag in HEADINGS:
            self.end_paragraph()
        places = [n for n, (name, _) in enumerate(self._open) if name == tag or (name, tag) == ("link", "a")]
        if places:
            del self._open[places[-1] :]

    def handle_data(self, data: str) -> None:
        tags = {tag for tag, _ in self._open}
        follows_word = bool(self._text.strip()) and (data.strip()[:1] in "[(*†‡" or not self._text[-1].isspace())
        # A raised number after a short word or a digit is a power, as in m² or 10³.
        is_power = "link" not in tags and re.search(r"(?:\b\w{1,2}|\d)$", self._text[-3:])
        is_mark = tags & {"link", "sup"} and follows_word and not is_power and NOTE_MARK.fullmatch(data)
        if not is_mark and not any(hides for _, hides in self._open):
            self._text += data.translate(RAISED) if "sup" in tags else data
            self._linked += len(data.strip()) * ("link" in tags)

    def end_paragraph(self) -> None:
        lines = (" ".join(line.split()) for line in self._text.split(LINE_BREAK))
        if text := "\n".join(filter(None, lines)):
            heading = max((HEADINGS.get(tag, 0) for tag, _ in self._open), default=0)
            self.paragraphs.append(Paragraph(text.replace("\n", " ") if heading else text, heading, self._linked))
        self._text, self._linked = "", 0
