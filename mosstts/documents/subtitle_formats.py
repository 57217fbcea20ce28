"""Parses SRT, WebVTT and ASS into events that still have their markup.

The parser is our own because a broken timing has to be refused with its line number: a cue must never go missing.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

from ..core.errors import InputError
from ..core.messages import Message
from ..text.names import typed_lines

TIME = r"(-)?(?:(\d{1,4}):)?([0-5]?\d):([0-5]?\d)(?:(?:[.,]|:(?=\d{3}))(\d{1,9}))?"
ARROW = r"(?:[-–—]{1,3}\s*>|→)"  # a word processor turns --> into a dash or an arrow
TIMING = re.compile(rf"\s*{TIME}\s*{ARROW}\s*{TIME}(?:\s.*)?")
# A line that was meant as a timing: it has an arrow after digits, a time at its start, or an arrow before digits.
LIKE_TIMING = re.compile(r"\s*-?[\d:,.]{4,30}.{0,12}-->|\s*\d+:\d+:\d+[,.:]\d+\s*(?:$|[-–—=>])|\s*-->\s*\d")
VTT_OTHER_BLOCK = re.compile(r"(?:NOTE|STYLE|REGION|WEBVTT)(?:\s|$)")
ASS_EVENTS = "[events]"
ASS_DEFAULT_FIELDS = ["layer", "start", "end", "style", "name", "marginl", "marginr", "marginv", "effect", "text"]
MAX_ASS_FIELDS = 30
HEADERS = ("WEBVTT", "[SCRIPT INFO]", "[V4+ STYLES]", "[V4 STYLES]", "[EVENTS]")
# Typeset signs, karaoke and attached fonts make a file far longer than its speech.
MAX_CHARACTERS = 30_000_000
MAX_LINES = 300_000
MAX_CUE_SECONDS = 24 * 3600
OPENING_CHARACTERS = 2000
OPENING_LINES = 5  # a title may stand above the first cue
MAX_QUOTED_CHARACTERS = 70


@dataclass(frozen=True)
class Event:
    """A text that the file shows for a time."""

    line: int  # of its timing, from 1
    start: float
    end: float
    text: str
    speaker: str = ""
    style: str | None = None  # only ASS has one
    effect: str = ""
    stray_text: str = ""  # what follows a WebVTT cue after an empty line, which no player shows


def looks_like_subtitles(text: str) -> bool:
    """Whether the text opens with the header of WebVTT or ASS, or with a cue of SRT."""
    lines = list(filter(None, map(str.strip, typed_lines(text.lstrip()[:OPENING_CHARACTERS]))))[:OPENING_LINES]
    if not lines:
        return False
    if lines[0].upper().startswith(HEADERS) or TIMING.fullmatch(lines[0]):
        return True
    return any(number.isdigit() and TIMING.fullmatch(timing) for number, timing in pairwise(lines))


def parse_events(text: str) -> list[Event]:
    """The events in the file's order."""
    require_at_most(len(text), MAX_CHARACTERS, "characters")
    require_at_most(max(map(text.count, "\n\r\u2028\u2029")), MAX_LINES, "lines")
    lines = typed_lines(text)
    if any(map(_opens_ass_events, lines)):
        return list(_ass_events(lines))
    is_vtt = next(filter(str.strip, lines), "").strip().upper().startswith("WEBVTT")
    _refuse_broken_timings(lines, is_vtt)
    return list(_timed_events(lines, is_vtt))


def require_at_most(count: int, limit: int, unit: str) -> None:
    if count > limit:
        template = "{subtitles} has {count:,} {unit}, and the limit is {limit:,}. Split it into parts."
        raise InputError(Message(template, count=count, unit=unit, limit=limit))


def _timed_events(lines: list[str], is_vtt: bool) -> Iterator[Event]:
    """The cues of SRT or WebVTT. Each reaches to the next timing, since people drop and add empty lines."""
    timings = {}
    for index, line in enumerate(lines):
        timing = TIMING.fullmatch(line)
        if timing:
            timings[index] = timing.groups()
    for index, next_index in pairwise([*timings, len(lines)]):
        body = lines[index + 1 : next_index]
        if next_index < len(lines):
            body = _without_next_cue_name(body, is_vtt)
        text, stray_text = _vtt_texts(body) if is_vtt else ("\n".join(body), "")
        start = _seconds(*timings[index][:5])
        end = _seconds(*timings[index][5:])
        yield _checked(Event(index + 1, start, end, text, stray_text=stray_text), lines)


def _without_next_cue_name(body: list[str], is_vtt: bool) -> list[str]:
    """Drops the number that stands before the next timing. In WebVTT it may be any name."""
    filled = [index for index, line in enumerate(body) if line.strip()]
    if not filled:
        return body
    last = filled[-1]
    touches_timing = last == len(body) - 1
    stands_apart = last > 0 and not body[last - 1].strip() and (len(filled) > 1 or not body[last - 1])
    if body[last].strip().isdigit():
        is_name = touches_timing or (stands_apart and len(filled) > 1)
    else:
        is_name = is_vtt and touches_timing and stands_apart
    return body[:last] if is_name else body


def _vtt_texts(body: list[str]) -> tuple[str, str]:
    """A cue's text and the stray text after it. A line of spaces does not end a cue, unless a note follows."""
    for index in range(1, len(body)):
        if not body[index - 1].strip() and VTT_OTHER_BLOCK.match(body[index]):
            body = body[:index]
            break
    blocks = ["\n".join(block) for is_filled, block in groupby(body, bool) if is_filled]
    text, *stray = [*filter(str.strip, blocks)] or [""]
    return text, "\n".join(stray)


def _refuse_broken_timings(lines: list[str], is_vtt: bool) -> None:
    for index, line in enumerate(lines):
        if LIKE_TIMING.match(line) and not TIMING.fullmatch(line):
            raise _broken(lines, index, "is not a timing such as 00:01:02,500 --> 00:01:04,000")
        if line.strip().isdigit() and _opens_block(lines, index, is_vtt):
            _require_timing_after(lines, index)


def _opens_block(lines: list[str], index: int, is_vtt: bool) -> bool:
    """Whether an empty line comes before this one, and does not merely part a timing from its text."""
    if index == 0:
        return True
    before = lines[index - 1] if is_vtt else lines[index - 1].strip()
    return not before and not (index > 1 and TIMING.fullmatch(lines[index - 2]))


def _require_timing_after(lines: list[str], number_index: int) -> None:
    """A cue's number has to be followed by its timing, with one empty line between them at most."""
    for index, line in enumerate(lines[number_index + 1 : number_index + 3], number_index + 1):
        if TIMING.fullmatch(line) or LIKE_TIMING.match(line):
            return
        if line.strip():
            number = lines[number_index].strip()[:MAX_QUOTED_CHARACTERS]
            raise _broken(lines, index, f"should be the timing of cue {number}")


def _ass_events(lines: list[str]) -> Iterator[Event]:
    fields = ASS_DEFAULT_FIELDS
    in_events = False
    for index, line in enumerate(lines):
        kind, _, rest = line.partition(":")
        kind = kind.strip().lower()
        if kind.startswith("["):
            in_events = _opens_ass_events(line)
        elif in_events and kind == "format":
            fields = [field.strip().lower().replace("actor", "name") for field in rest.split(",")]
            if fields[-1] != "text" or len(fields) > MAX_ASS_FIELDS:
                raise _broken(lines, index, "is not a list of fields that ends with Text")
        elif in_events and kind == "dialogue":
            yield _ass_event(lines, index, fields)


def _opens_ass_events(line: str) -> bool:
    return line.strip().lower() == ASS_EVENTS


def _ass_event(lines: list[str], index: int, fields: list[str]) -> Event:
    # The text is the last field, and the only one that may hold commas.
    columns = lines[index].partition(":")[2].split(",", len(fields) - 1)
    values = dict(zip(fields, map(str.strip, columns), strict=False))
    if "text" not in values:
        raise _broken(lines, index, "has fewer fields than the Format line")
    start = re.fullmatch(TIME, values.get("start", ""))
    end = re.fullmatch(TIME, values.get("end", ""))
    if not start or not end:
        raise _broken(lines, index, "does not have a start and an end such as 0:01:02.50")
    event = Event(
        index + 1,
        _seconds(*start.groups()),
        _seconds(*end.groups()),
        values["text"],
        speaker=values.get("name", ""),
        style=values.get("style", ""),
        effect=values.get("effect", ""),
    )
    return _checked(event, lines)


def _checked(event: Event, lines: list[str]) -> Event:
    if event.end < event.start:
        raise _broken(lines, event.line - 1, "ends before it starts")
    if event.end < 0:
        raise _broken(lines, event.line - 1, "ends before 0:00")
    if event.end > MAX_CUE_SECONDS:
        raise _broken(lines, event.line - 1, "is later than 24 hours")
    return replace(event, start=max(0.0, event.start))  # shifting a file can move its first cue before 0:00


def _seconds(minus: str | None, hours: str | None, minutes: str, seconds: str, fraction: str | None) -> float:
    whole_minutes = int(hours or 0) * 60 + int(minutes)
    total = round(whole_minutes * 60 + float(f"{seconds}.{fraction or 0}"), 3)
    return -total if minus else total


def _broken(lines: list[str], index: int, problem: str) -> InputError:
    return InputError(
        Message(
            "{subtitles}, line {number}: {line!r} {problem}. Correct that line.",
            number=index + 1,
            line=lines[index].strip()[:MAX_QUOTED_CHARACTERS],
            problem=problem,
        )
    )
