"""Asks PDFium for a PDF's lines of text, with their places and sizes, and for its bookmarks."""

import ctypes
import math
import re
import sys
import threading
import unicodedata
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby, islice
from pathlib import Path
from typing import Any, NamedTuple

from ..core.errors import InputError, require_package
from ..text.composing import composed

MAX_PDF_BYTES = 2_000_000_000
MAX_PAGES = 10_000
MAX_CHARACTERS = 20_000_000
MAX_LINES = 1_000_000
MAX_BOOKMARKS = 100_000
SAMPLED_LETTERS = 5  # of a line, for its size and its baseline
INITIAL_SIZE = 1.5  # times the text's size
RAISED_SIZE = 0.85  # of the line's size, which a raised mark stays below
RAISED_HEIGHT = 0.15  # of the line's size, which a raised mark stands above the baseline

PDFIUM_LOCK = threading.Lock()  # PDFium must not run in two threads at once, even on different files
LINE_END_HYPHEN = "\x02"  # PDFium's code for a hyphen that ends a line, after which it writes no line end
PIECE = re.compile(f"[^\\s{LINE_END_HYPHEN}][^\\r\\n{LINE_END_HYPHEN}]*{LINE_END_HYPHEN}?")
LETTER = re.compile(r"[^\W\d_]")
WORD = re.compile(r"\S+")
INITIAL = re.compile(r"(?:[\"'“‘«„¿¡—] ?)?[^\W\d_]['’]?")  # PDFium may see a space after the opening mark
RIGHT_TO_LEFT_WORD = re.compile("[\u05b0-\u05ea\u0620-\u065f\u066e-\u06d3\ufb1d-\ufdff\ufe70-\ufefc]{2,}")
ALEF_AND_LAM = re.compile("[\u0622\u0623\u0625\u0627]\u0644")  # in one place, they are the ligature lam-alef, backwards
ARABIC_SHAPES = re.compile("[\ufb50-\ufdff\ufe70-\ufefc]")  # a letter's forms by its place in the word
MARK = re.compile(r"\d{1,3}|[*∗†‡]{1,3}")
UNKNOWN_CHARACTER = re.compile("[\x00\x01\x03-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffd-\uffff]")
# A line's text holds its raised marks between these two, which no text from PDFium keeps.
RAISED_START = "\x0e"
RAISED_END = "\x0f"
UNKNOWN = "\ufffd"


class Line(NamedTuple):
    """Places are in points, turned so that the text stands upright and `start` is less than `end` in any script."""

    text: str
    start: float
    end: float
    depth: float  # of the baseline. It grows down the page
    size: float
    angle: int  # in degrees


class Page(NamedTuple):
    lines: list[Line]  # in the order in which the file draws them, which is nearly always the order of reading
    has_picture: bool


class Bookmark(NamedTuple):
    level: int  # from 0
    title: str
    page: int  # from 0


class Pdf(NamedTuple):
    pages: list[Page]
    bookmarks: list[Bookmark]
    title: str
    author: str


def open_pdf(path: Path) -> Pdf:
    pdfium = require_package("pypdfium2", "pypdfium2", "Reading a PDF")
    try:
        if path.stat().st_size > MAX_PDF_BYTES:
            raise _too_large(path, f"{MAX_PDF_BYTES // 10**9} GB")
        with path.open("rb") as file, PDFIUM_LOCK, closing(pdfium.PdfDocument(file)) as document:
            pages = list(_pages(pdfium.raw, document, path))
            return Pdf(pages, list(_bookmarks(document)), _stated(document, "Title"), _stated(document, "Author"))
    except OSError as error:
        raise InputError.unreadable(path, error) from None
    except pdfium.PdfiumError as error:
        if error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
            raise InputError(f"{path.name} is locked by a password or DRM. Save a copy without the lock.") from None
        raise InputError(f"{path.name} is damaged, or is not a PDF. Download or export it again.") from None


def _too_large(path: Path, limit: str) -> InputError:
    return InputError(f"{path.name} has more than {limit}. Split it.")


def _pages(raw: Any, document: Any, path: Path) -> Iterator[Page]:
    if len(document) > MAX_PAGES:
        raise _too_large(path, f"{MAX_PAGES:,} pages")
    characters = 0
    line_count = 0
    for index in range(len(document)):
        with closing(document[index]) as page, closing(page.get_textpage()) as text_page:
            characters += text_page.count_chars()
            if characters > MAX_CHARACTERS or line_count > MAX_LINES:
                raise _too_large(path, f"{MAX_CHARACTERS:,} characters or {MAX_LINES:,} lines")
            lines = _PageText(raw, text_page).lines()
            line_count += len(lines)
            yield Page(lines, any(True for _ in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])))


def _bookmarks(document: Any) -> Iterator[Bookmark]:
    for bookmark in islice(document.get_toc(), MAX_BOOKMARKS):
        destination = bookmark.get_dest()
        page = destination.get_index() if destination else None
        try:
            title = bookmark.get_title()
        except UnicodeDecodeError:
            title = ""
        if page is not None and page < len(document):
            yield Bookmark(bookmark.level, title, page)


def _stated(document: Any, key: str) -> str:
    try:
        return document.get_metadata_value(key).strip()
    except UnicodeDecodeError:
        return ""


class _Glyph(NamedTuple):
    x: float
    y: float
    size: float
    angle: int

    def turned(self, angle: int) -> tuple[float, float]:
        """How far along and how deep it stands, in a text that runs at that angle."""
        sine, cosine = math.sin(math.radians(angle)), math.cos(math.radians(angle))
        return self.x * cosine + self.y * sine, self.x * sine - self.y * cosine


class _PageText:
    """Only a few characters of each line are measured, since each measure takes several calls."""

    def __init__(self, raw: Any, text_page: Any) -> None:
        self._raw = raw
        self._handle = text_page.raw
        codes = (raw.FPDFText_GetUnicode(self._handle, index) for index in range(text_page.count_chars()))
        self._text = "".join(chr(code) if code <= sys.maxunicode else UNKNOWN for code in codes)

    def lines(self) -> list[Line]:
        """PDFium also breaks a line at a raised mark, so such pieces are joined again."""
        spans: list[tuple[int, int]] = []
        previous = None
        for start, end in self._pieces():
            current = self._measured(start, end)
            if previous and _goes_on_beside(previous, current):
                start = spans.pop()[0]
            spans.append((start, end))
            previous = current
        lines = (self._with_text(self._measured(*span), *span) for span in spans)
        return [line for line in lines if line.text]

    def _pieces(self) -> Iterator[tuple[int, int]]:
        """PDFium runs a line on into a watermark that crosses it, so a piece whose ends differ in angle is cut."""
        for piece in PIECE.finditer(self._text):
            start, end = piece.start(), piece.start() + len(piece[0].rstrip())
            if self._glyph(start).angle == self._glyph(end - 1).angle:
                yield start, end
                continue
            for _, run in groupby(WORD.finditer(self._text, start, end), lambda word: self._glyph(word.start()).angle):
                words = list(run)
                yield words[0].start(), words[-1].end()

    def _glyph(self, index: int) -> _Glyph:
        x, y, matrix = ctypes.c_double(), ctypes.c_double(), self._raw.FS_MATRIX()
        self._raw.FPDFText_GetCharOrigin(self._handle, index, x, y)
        self._raw.FPDFText_GetMatrix(self._handle, index, matrix)
        size = abs(self._raw.FPDFText_GetFontSize(self._handle, index)) * math.hypot(matrix.c, matrix.d)
        if not math.isfinite(x.value + y.value + size + matrix.a + matrix.b):
            return _Glyph(0, 0, 1, 0)
        angle = round(math.degrees(math.atan2(matrix.b, matrix.a)) / 15) * 15 % 360  # a scan's text is a little askew
        return _Glyph(x.value, y.value, max(size, 0.01), angle)

    def _measured(self, start: int, end: int) -> Line:
        letters = (LETTER.search(self._text, index, end) for index in _spread(start, end))
        indices = sorted({letter.start() for letter in letters if letter}) or [start]
        glyphs = sorted(map(self._glyph, indices), key=lambda glyph: glyph.size)
        usual = glyphs[(len(glyphs) - 1) // 2]
        ends = [glyph.turned(usual.angle)[0] for glyph in (self._glyph(start), self._glyph(end - 1))]
        left, right = min(ends), max(ends) + usual.size / 2
        if unicodedata.bidirectional(self._text[indices[len(indices) // 2]]) in ("R", "AL"):
            left, right = -right, -left
        return Line(self._text[start:end], left, right, usual.turned(usual.angle)[1], usual.size, usual.angle)

    def _with_text(self, line: Line, start: int, end: int) -> Line:
        def marked(mark: re.Match[str]) -> str:
            glyph = self._glyph(start + mark.start())
            height = line.depth - glyph.turned(line.angle)[1]
            is_raised = glyph.size < RAISED_SIZE * line.size and height > RAISED_HEIGHT * line.size
            return f"{RAISED_START}{mark[0]}{RAISED_END}" if is_raised else mark[0]

        def along(index: int) -> float:
            return self._glyph(start + index).turned(line.angle)[0]

        def in_reading_order(word: re.Match[str]) -> str:
            if along(word.start()) < along(word.end() - 1):
                return word[0][::-1]
            return ALEF_AND_LAM.sub(lambda pair: mended_ligature(pair, word.start() + pair.start()), word[0])

        def mended_ligature(pair: re.Match[str], index: int) -> str:
            return pair[0][::-1] if along(index) == along(index + 1) else pair[0]

        text = RIGHT_TO_LEFT_WORD.sub(in_reading_order, self._text[start:end])  # PDFium gives some words backwards
        text = MARK.sub(marked, UNKNOWN_CHARACTER.sub(UNKNOWN, text))
        text = text.replace(LINE_END_HYPHEN, "-")
        text = ARABIC_SHAPES.sub(lambda shape: unicodedata.normalize("NFKC", shape[0]), text)
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # PDFium gives pairs of surrogates
        return line._replace(text=composed(" ".join(text.split())))


def _spread(start: int, end: int) -> list[int]:
    return [start + (end - start) * step // SAMPLED_LETTERS for step in range(SAMPLED_LETTERS)]


def _goes_on_beside(first: Line, second: Line) -> bool:
    size = max(first.size, second.size)
    is_level = abs(second.depth - first.depth) < 0.6 * size and not is_initial(first, second.size)
    return first.angle == second.angle and is_level and second.start > first.end - size


def is_initial(line: Line, text_size: float) -> bool:
    """Whether the line is only the large first letter of a paragraph."""
    return line.size > INITIAL_SIZE * text_size and line.text.isupper() and bool(INITIAL.fullmatch(line.text))
