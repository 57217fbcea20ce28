"""Cuts a script into rows: its lines without comments, and with a direction that spans several of them on one."""

import re

from .dialogue import tidy_tags
from .marks import LINKS
from .names import DIRECTION, split_name, typed_lines
from .omissions import Omission
from .rules import apply_rules
from .screenplay import COMMENT_BRACKETS
from .script_layout import Row

BEFORE_INNER_TAG = re.compile(r"(?<=[^*_\s])\s*(?=\[S\d+\])")  # a tag such as [S2] in the middle of a line
ESCAPED_BRACKET = re.compile(r"\\(?=[\[\]()])")  # as Markdown has it
BRACKET_PAIRS = {"(": ")", "（": "）", "[": "]", "【": "】", "［": "］"}
OPENING_BRACKET = re.compile(f"[{re.escape(''.join(BRACKET_PAIRS))}]")
MAX_DIRECTION_LINES = 40


def script_rows(script: str, left_out: list[Omission]) -> list[Row]:
    """A line with several speaker tags gives a row for each. Comments go into `left_out`."""
    text = apply_rules(LINKS, "\n".join(typed_lines(script)))  # a link's brackets would pass for two directions
    text = ESCAPED_BRACKET.sub("", text)
    for opening, closing in COMMENT_BRACKETS:
        text = _without_comments(text, opening, closing, left_out)
    rows = []
    for number, line in enumerate(text.split("\n"), 1):
        indent = len(line) - len(line.lstrip())
        rows += [Row(number, part.strip(), indent) for part in BEFORE_INNER_TAG.split(tidy_tags(line.strip()))]
    return _with_whole_directions(rows)


def _without_comments(text: str, opening: str, closing: str, left_out: list[Omission]) -> str:
    """A comment's line ends stay, so that the lines keep their numbers."""
    kept = []
    number = 1
    position = 0
    while (start := text.find(opening, position)) >= 0 and (end := text.find(closing, start + len(opening))) >= 0:
        end += len(closing)
        number += text.count("\n", position, start)
        left_out.append(Omission("comment", number, text[start:end]))
        line_ends = text.count("\n", start, end)
        number += line_ends
        kept += [text[position:start], "\n" * line_ends]
        position = end
    return "".join([*kept, text[position:]])


def _with_whole_directions(rows: list[Row]) -> list[Row]:
    joined = []
    first = 0
    while first < len(rows):
        last = first
        open_text = rows[first].text
        while (closing := _closing_row(open_text, rows, last)) is not None:
            last, open_text = closing
        joined.append(rows[first]._replace(text=" ".join(row.text for row in rows[first : last + 1])))
        first = last + 1
    return joined


def _closing_row(text: str, rows: list[Row], index: int) -> tuple[int, str] | None:
    """The row of this paragraph that closes a bracket which `text` leaves open, and its text after the bracket."""
    opening = OPENING_BRACKET.search(DIRECTION.sub("", text))
    if opening is None:
        return None
    for below, row in enumerate(rows[index + 1 : index + MAX_DIRECTION_LINES], index + 1):
        inside, closing, after = row.text.partition(BRACKET_PAIRS[opening[0]])
        if not row.text or opening[0] in inside or (_is_named(text) and _is_named(row.text)):
            return None
        if closing:
            return below, after
    return None


def _is_named(text: str) -> bool:
    """A bracket that one character leaves open, as in "Sad :(", is not closed by the next."""
    return split_name(text, ())[0] is not None
