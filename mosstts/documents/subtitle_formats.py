"""Parses SRT, WebVTT and ASS into cues that still have their markup.

The parser is our own because a broken timing has to be refused with its line number: a cue must never go missing.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

from ..core.cues import Cue
from ..core.errors import InputError
from ..core.messages import Message

TIME = r"(?:(\d{1,3}):)?([0-5]?\d):([0-5]?\d)(?:[.,](\d{1,6}))?"
TIMING = re.compile(rf"\s*{TIME}\s*-{{1,3}}\s*>\s*{TIME}(?:\s.*)?")
# A line that was meant as a timing: it has an arrow after digits, a time at its start, or an arrow before digits.
LIKE_TIMING = re.compile(r"\s*[\d:,.]{4,}.{0,12}-->|\s*\d+:\d+:\d+[,.:]\d+\s*(?:$|[-–—=>])|\s*-->\s*\d")
ASS_EVENTS = "[events]"
ASS_DEFAULT_FIELDS = ["layer", "start", "end", "style", "name", "marginl", "marginr", "marginv", "effect", "text"]
ASS_DRAWING = re.compile(r"\{[^{}]*\\p[1-9].*?(?:\\p0[^{}]*\}|$)")  # between {\p1} and {\p0}, the text is a shape
HEADERS = ("WEBVTT", "[SCRIPT INFO]")
MAX_CUE_SECONDS = 24 * 3600
OPENING_CHARACTERS = 2000
MAX_QUOTED_CHARACTERS = 70


def looks_like_subtitles(text: str) -> bool:
    """Whether the text opens with the header of WebVTT or ASS, or with a cue of SRT."""
    lines = text[:OPENING_CHARACTERS].lstrip("\ufeff").splitlines()
    first, second, *_ = [*filter(str.strip, lines), "", ""]
    if first.strip().upper().startswith(HEADERS):
        return True
    return first.strip().isdigit() and bool(TIMING.fullmatch(second))


def parse_cues(text: str) -> list[Cue]:
    """The cues in the file's order."""
    lines = text.lstrip("\ufeff").splitlines()
    if any(map(_opens_ass_events, lines)):
        return list(_ass_cues(lines))
    _refuse_broken_timings(lines)
    return list(_timed_cues(lines))


def _timed_cues(lines: list[str]) -> Iterator[Cue]:
    """The cues of SRT or WebVTT. Each reaches to the next timing, since people drop and add empty lines."""
    first_line = next(filter(str.strip, lines), "")
    is_vtt = first_line.strip().upper().startswith("WEBVTT")
    timings = {}
    for index, line in enumerate(lines):
        timing = TIMING.fullmatch(line)
        if timing:
            timings[index] = timing.groups()
    for index, next_index in pairwise([*timings, len(lines)]):
        body = "\n".join(map(str.strip, lines[index + 1 : next_index]))
        if is_vtt:
            body = _up_to_empty_line(body)
        elif next_index < len(lines):
            body = _without_next_cue_number(body)
        start = _seconds(*timings[index][:4])
        end = _seconds(*timings[index][4:])
        yield _checked(Cue(start, end, body), lines, index)


def _up_to_empty_line(body: str) -> str:
    """In WebVTT, what follows an empty line is a note, a style or the next cue's name."""
    return f"\n{body}".partition("\n\n")[0]


def _without_next_cue_number(body: str) -> str:
    """Drop a last line of digits that stands right before the next timing or after an empty line."""
    if body[-1:].isdigit():
        return re.sub(r"(?:^|\n)\d+$", "", body)
    return re.sub(r"\n\n\d+\n*$", "", body)


def _refuse_broken_timings(lines: list[str]) -> None:
    for index, line in enumerate(lines):
        if LIKE_TIMING.match(line) and not TIMING.fullmatch(line):
            raise _broken(lines, index, "is not a timing such as 00:01:02,500 --> 00:01:04,000")
        opens_block = index == 0 or not lines[index - 1].strip()
        if opens_block and line.strip().isdigit():
            _require_timing_after(lines, index)


def _require_timing_after(lines: list[str], number_index: int) -> None:
    """A cue's number has to be followed by its timing, with one empty line between them at most."""
    for index, line in enumerate(lines[number_index + 1 : number_index + 3], number_index + 1):
        if TIMING.fullmatch(line) or LIKE_TIMING.match(line):
            return
        if line.strip():
            raise _broken(lines, index, f"should be the timing of cue {lines[number_index].strip()}")


def _ass_cues(lines: list[str]) -> Iterator[Cue]:
    fields = ASS_DEFAULT_FIELDS
    in_events = False
    for index, line in enumerate(lines):
        kind, _, rest = line.partition(":")
        kind = kind.strip().lower()
        if kind.startswith("["):
            in_events = _opens_ass_events(line)
        elif in_events and kind == "format":
            fields = [field.strip().lower().replace("actor", "name") for field in rest.split(",")]
        elif in_events and kind == "dialogue":
            yield _ass_cue(lines, index, fields)


def _opens_ass_events(line: str) -> bool:
    return line.strip().lower() == ASS_EVENTS


def _ass_cue(lines: list[str], index: int, fields: list[str]) -> Cue:
    # The text is the last field, and the only one that may hold commas.
    columns = lines[index].partition(":")[2].split(",", len(fields) - 1)
    values = dict(zip(fields, map(str.strip, columns), strict=False))
    start = re.fullmatch(TIME, values.get("start", ""))
    end = re.fullmatch(TIME, values.get("end", ""))
    if not start or not end or "text" not in values:
        raise _broken(lines, index, f"does not have the fields {', '.join(fields)}")
    text = ASS_DRAWING.sub("", values["text"])
    text = re.sub(r"\\[Nn]", "\n", text)
    text = text.replace("\\h", " ")  # a space that does not break
    cue = Cue(_seconds(*start.groups()), _seconds(*end.groups()), text, values.get("name", ""))
    return _checked(cue, lines, index)


def _checked(cue: Cue, lines: list[str], index: int) -> Cue:
    if cue.end < cue.start:
        raise _broken(lines, index, "ends before it starts")
    if cue.end > MAX_CUE_SECONDS:
        raise _broken(lines, index, "is later than 24 hours")
    return cue


def _seconds(hours: str | None, minutes: str, seconds: str, fraction: str | None) -> float:
    whole_minutes = int(hours or 0) * 60 + int(minutes)
    return round(whole_minutes * 60 + float(f"{seconds}.{fraction or 0}"), 3)


def _broken(lines: list[str], index: int, problem: str) -> InputError:
    return InputError(
        Message(
            "{subtitles}, line {number}: {line!r} {problem}. Correct that line.",
            number=index + 1,
            line=lines[index].strip()[:MAX_QUOTED_CHARACTERS],
            problem=problem,
        )
    )
