"""What a script or subtitles hold that is not spoken, and how a report tells of it."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

MAX_LISTED = 12  # in a report; a plan lists all
MAX_QUOTED_CHARACTERS = 60


class Omission(NamedTuple):
    kind: str  # as reports name it, such as "direction"
    line: int  # of the file, from 1
    text: str

    def __str__(self) -> str:
        return f"{self.kind}, line {self.line}: {_printable(self.text)}"


def report_lines(omissions: Sequence[Omission]) -> list[str]:
    """A line that counts what is left out, and then the first of it."""
    if not omissions:
        return []
    counts = Counter(omission.kind for omission in omissions)
    lines = [f"Left out: {', '.join(f'{kind} ({count:,})' for kind, count in counts.items())}."]
    lines += [f"  {omission._replace(text=_shortened(omission.text))}" for omission in omissions[:MAX_LISTED]]
    if len(omissions) > MAX_LISTED:
        lines.append(f"  and {len(omissions) - MAX_LISTED:,} more, which a plan lists")
    return lines


def _shortened(text: str) -> str:
    return text if len(text) <= MAX_QUOTED_CHARACTERS else f"{text[: MAX_QUOTED_CHARACTERS - 3]}..."


def _printable(text: str) -> str:
    """The text on one line, without the control codes that a terminal would obey."""
    return "".join(filter(str.isprintable, " ".join(text.split())))
