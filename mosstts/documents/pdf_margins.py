"""Parts a PDF's text from what stands around it: running heads, page numbers and footnotes."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from ..text import wrapping
from .blocks import Block, Kind
from .page_edges import EDGE_ROWS, PAGE_NUMBER, EdgeLine, find_recurring
from .pdf_file import RAISED_END, RAISED_START, Line

LARGE_SIZE = 1.14  # times the body's size, from which type is a heading's
SMALL_SIZE = 0.93  # times the body's size, below which type may be a note's
SAME_ROW = 0.3  # times the body's size
MIN_EDGE_GAP = 1.2  # times the body's leading, between a running head and the text
MIN_OUTER_SHARE = 0.8  # of the lines at one height, for that to be a margin
MAX_UNIT_LETTERS = 2  # a raised number after a word this short is a power, as in km²

RAISED = re.compile(rf" ?{RAISED_START}(?P<mark>[^{RAISED_END}]*){RAISED_END}")
GAP_AFTER_MARK = re.compile(f"{RAISED_END} (?=[,.;])")  # PDFium takes the return to the baseline for a space
OPENING_MARK = re.compile(rf"(?P<raised>{RAISED_START})?(?P<mark>\d{{1,3}}|[*∗†‡]{{1,3}})")
BASE_OF_POWER = re.compile(rf"(?:[\d)]|(?<![^\W\d])[A-Za-zΑ-ω]{{1,{MAX_UNIT_LETTERS}}})$")
SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
PLAIN_DIGITS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹", "0123456789")
# A font's own raised digits stand on the baseline at full size, so only their place right after a word shows them.
ATTACHED_NUMBER = re.compile(
    r"(?:(?<=[^\W\d⁰¹²³⁴-⁹]{3})|(?<=[^\W\d][.,;:!?”’)。、，]))[\d⁰¹²³⁴-⁹]{1,3}(?![.,]?\d|[A-Za-z])"
)
OPENING_NUMBER = re.compile(r"[\d⁰¹²³⁴-⁹]{1,3}")


class Body(NamedTuple):
    """How most of the document is set, in points."""

    size: float
    leading: float  # from one baseline to the next

    @classmethod
    def of(cls, pages: Sequence[list[Line]]) -> "Body":
        sizes: Counter[float] = Counter()
        for lines in pages:
            for line in lines:
                sizes[round(line.size, 1)] += len(line.text)
        size = max(0.1, max(sizes, key=sizes.__getitem__, default=1))
        steps = sorted(
            below.depth - above.depth
            for lines in pages
            for above, below in pairwise(lines)
            if round(above.size, 1) == round(below.size, 1) == size and size / 2 < below.depth - above.depth < 3 * size
        )
        return cls(size, steps[len(steps) // 4] if steps else 1.2 * size)  # the wider steps lie between paragraphs


class PageParts(NamedTuple):
    lines: list[Line]
    left_out: list[Block]


def take_margins_off(pages: Sequence[list[Line]], body: Body) -> list[PageParts]:
    edges = _at_edges(pages, body)
    parts = []
    for number, lines in enumerate(pages):
        left_out = [Block(edges[number, line], _bare(line.text)) for line in lines if (number, line) in edges]
        lines, notes = _without_notes([line for line in lines if (number, line) not in edges], body)
        parts.append(PageParts(lines, [*notes, *left_out]))
    return parts


def _at_edges(pages: Sequence[list[Line]], body: Body) -> dict[tuple[int, Line], Kind]:
    """What each line outside the text is, by its page and the line."""
    found: dict[tuple[int, Line], Kind] = {}
    candidates: list[tuple[int, Line]] = []
    aslant = []
    for number, lines in enumerate(pages):
        angle = _usual_angle(lines)
        upright = [line for line in lines if line.angle == angle]
        aslant += [(number, line) for line in lines if line.angle != angle]
        candidates += [(number, line) for line in _outer_lines(upright, body) if line.size < LARGE_SIZE * body.size]
        candidates += [(number, line) for line in _beside_text(upright, body)]
        lowest = max(upright, key=lambda line: line.depth, default=None)
        if lowest and (printed := PAGE_NUMBER.fullmatch(lowest.text)) and int(printed["number"]) == number + 1:
            found[number, lowest] = Kind.PAGE_NUMBER
    edge_lines = _in_their_places(candidates, body)
    # A watermark, or a stamp along the margin:
    edge_lines |= {(number, line): EdgeLine(number, (line.angle, line.text), line.text) for number, line in aslant}
    recurring = find_recurring(edge_lines.values(), is_margin=False)
    in_margins = _in_margins(edge_lines, pages)
    recurring |= find_recurring(in_margins, is_margin=True)
    return found | {key: recurring[line] for key, line in edge_lines.items() if line in recurring}


def _in_their_places(candidates: list[tuple[int, Line]], body: Body) -> dict[tuple[int, Line], EdgeLine]:
    rows = _rows([line.depth for _, line in candidates], body)
    return {(number, line): EdgeLine(number, rows[line.depth], _bare(line.text)) for number, line in candidates}


def _in_margins(edge_lines: dict[tuple[int, Line], EdgeLine], pages: Sequence[list[Line]]) -> list[EdgeLine]:
    """The lines at heights where other pages seldom have their text."""
    all_lines = Counter(round(line.depth) for lines in pages for line in lines)
    outer_lines = Counter(round(line.depth) for _, line in edge_lines)
    return [
        edge_line
        for (_, line), edge_line in edge_lines.items()
        if outer_lines[round(line.depth)] > MIN_OUTER_SHARE * all_lines[round(line.depth)]
    ]


def _beside_text(lines: list[Line], body: Body) -> list[Line]:
    """The lines that lie wholly in a side margin."""
    text = [line for line in lines if wrapping.columns(line.text) >= wrapping.MIN_WIDE_COLUMNS]
    if len(text) < len(lines) / 2:
        return []
    start = min((line.start for line in text), default=0) - body.size
    end = max((line.end for line in text), default=0) + body.size
    return [line for line in lines if line.end < start or line.start > end]


def _usual_angle(lines: list[Line]) -> int:
    angles: Counter[int] = Counter()
    for line in lines:
        angles[line.angle] += len(line.text)
    return max(angles, key=angles.__getitem__, default=0)


def _rows(depths: list[float], body: Body) -> dict[float, float]:
    """For each depth, the least one of its row."""
    rows = {}
    row = None
    for depth in sorted(set(depths)):
        if row is None or depth - row > SAME_ROW * body.size:
            row = depth
        rows[depth] = row
    return rows


def _outer_lines(lines: list[Line], body: Body) -> list[Line]:
    """The lines of the first and last rows, as far as a gap or small type sets them off, or they are numbers."""
    rows = _rows([line.depth for line in lines], body)
    depths = sorted(set(rows.values()))
    in_full_size = {rows[line.depth] for line in lines if line.size >= SMALL_SIZE * body.size}
    outer: set[float] = set()
    for inwards in (depths, depths[::-1]):
        for count in range(1, min(EDGE_ROWS, len(depths)) + 1):
            if (
                count == len(depths)
                or abs(inwards[count] - inwards[count - 1]) > MIN_EDGE_GAP * body.leading
                or (inwards[count] in in_full_size and in_full_size.isdisjoint(inwards[:count]))
            ):
                outer.update(inwards[:count])
    ends = depths[:1] + depths[-1:]
    return [
        line
        for line in lines
        if rows[line.depth] in outer or (rows[line.depth] in ends and PAGE_NUMBER.fullmatch(line.text))
    ]


def _without_notes(lines: list[Line], body: Body) -> tuple[list[Line], list[Block]]:
    """A footnote is small type at the foot of a column, which opens with a mark that is raised on its page."""
    lines = _with_attached_marks_raised(lines, body)
    raised = {found["mark"] for line in lines for found in RAISED.finditer(line.text)}
    kept: list[Line] = []
    notes: list[list[str]] = []
    for run, is_at_foot in _runs_of_one_size(lines, body):
        is_note = False
        for line in run:
            opening = OPENING_MARK.match(line.text)
            if is_at_foot and opening and opening["mark"] in raised:
                notes.append([])
                is_note = True
            if is_note:
                notes[-1].append(line.text)
            else:
                kept.append(line)
    marks = {opening["mark"] for note in notes if (opening := OPENING_MARK.match(note[0]))}
    left_out = [Block(Kind.NOTE, _bare(" ".join(note))) for note in notes]
    return [line._replace(text=_without_marks(line.text, marks, left_out)) for line in kept], left_out


def _with_attached_marks_raised(lines: list[Line], body: Body) -> list[Line]:
    """A number that is attached to a word is a mark if a line of small type at the foot opens with it too."""
    at_foot = {line for run, is_at_foot in _runs_of_one_size(lines, body) if is_at_foot for line in run}
    openings = {line: found[0] for line in at_foot if (found := OPENING_NUMBER.match(line.text))}
    numbers = {opening.translate(PLAIN_DIGITS) for opening in openings.values()}

    def raised(found: re.Match[str]) -> str:
        number = found[0].translate(PLAIN_DIGITS)
        return f"{RAISED_START}{number}{RAISED_END}" if number in numbers else found[0]

    def rewritten(line: Line) -> str:
        if line in openings:
            return openings[line].translate(PLAIN_DIGITS) + line.text.removeprefix(openings[line])
        return line.text if line in at_foot else ATTACHED_NUMBER.sub(raised, line.text)

    return [line._replace(text=rewritten(line)) for line in lines]


def _runs_of_one_size(lines: list[Line], body: Body) -> Iterator[tuple[list[Line], bool]]:
    """Runs of small and of other type, and whether a run is small and no other type goes on below it."""
    runs = [list(run) for _, run in groupby(lines, key=lambda line: line.size < SMALL_SIZE * body.size)]
    for run, following in pairwise([*runs, []]):
        is_small = run[0].size < SMALL_SIZE * body.size
        yield run, is_small and (not following or following[0].depth < run[-1].depth)


def _without_marks(text: str, note_marks: set[str], left_out: list[Block]) -> str:
    """Adds the marks of notes to `left_out`, and writes a power with raised digits."""
    text = GAP_AFTER_MARK.sub(RAISED_END, text)

    def replacement(found: re.Match[str]) -> str:
        before = text[max(0, found.start() - MAX_UNIT_LETTERS - 1) : found.start()]
        if BASE_OF_POWER.search(before) and found["mark"] not in note_marks:
            return found["mark"].translate(SUPERSCRIPTS)
        left_out.append(Block(Kind.NOTE_MARK, found["mark"]))
        return " " if text[found.end() : found.end() + 1].isalnum() else ""

    return RAISED.sub(replacement, text).strip()


def _bare(text: str) -> str:
    return text.replace(RAISED_START, "").replace(RAISED_END, " ")
