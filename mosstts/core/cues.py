"""Subtitle cues, and writing them as SRT."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

SRT_TIME = re.compile(r"(\d{1,4}):(\d\d):(\d\d)[,.](\d{3})")


@dataclass(frozen=True)
class Cue:
    """A text and the time in which it is spoken."""

    start: float  # seconds
    end: float
    text: str
    speaker: str = ""


def to_srt(cues: Iterable[Cue]) -> str:
    """The text of an SRT file. A speaker's name stands before the words, with a colon."""
    return "\n".join(_srt_block(number, cue) for number, cue in enumerate(cues, 1))


def delayed(cues: Iterable[Cue], seconds: float) -> list[Cue]:
    """The cues moved by that time, but not to before the start."""
    return [replace(cue, start=max(cue.start + seconds, 0), end=max(cue.end + seconds, 0)) for cue in cues]


def delayed_srt(srt: str, seconds: float) -> str:
    """The same for the text of an SRT file, whose words stay exactly as they are."""

    def moved(time: re.Match[str]) -> str:
        hours, minutes, whole_seconds, milliseconds = map(int, time.groups())
        return _timestamp(max(3600 * hours + 60 * minutes + whole_seconds + milliseconds / 1000 + seconds, 0))

    return "".join(SRT_TIME.sub(moved, line) if "-->" in line else line for line in srt.splitlines(keepends=True))


def clock(seconds: float) -> str:
    """A time as messages give it, such as 0:12:03.4."""
    to_tenths = _timestamp(seconds)[:-2]
    return to_tenths.replace(",", ".").removeprefix("0")


def _srt_block(number: int, cue: Cue) -> str:
    text = " ".join(cue.text.split())  # on one line, since an empty line would end the cue
    if cue.speaker:
        text = f"{cue.speaker}: {text}"
    return f"{number}\n{_timestamp(cue.start)} --> {_timestamp(cue.end)}\n{text}\n"


def _timestamp(seconds: float) -> str:
    whole_seconds, milliseconds = divmod(round(seconds * 1000), 1000)
    minutes, whole_seconds = divmod(whole_seconds, 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours:02}:{minutes:02}:{whole_seconds:02},{milliseconds:03}"
