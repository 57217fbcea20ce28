"""Subtitle cues, written as SRT."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Cue:
    start: float
    end: float
    text: str
    speaker: str = ""


def to_srt(cues: Iterable[Cue]) -> str:
    # One line of text each: a blank line in it would start another cue.
    return "\n".join(
        f"{number}\n{_timestamp(cue.start)} --> {_timestamp(cue.end)}\n"
        f"{cue.speaker and f'{cue.speaker}: '}{' '.join(cue.text.split())}\n"
        for number, cue in enumerate(cues, 1)
    )


def clock(seconds: float) -> str:
    """For messages: 0:12:03.4"""
    return _timestamp(seconds).replace(",", ".").removeprefix("0")[:-2]


def _timestamp(seconds: float) -> str:
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02},{milliseconds:03}"
