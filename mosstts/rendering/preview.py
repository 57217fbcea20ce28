"""What `plan_only` gives: each segment as the model would read it, and all that is left out."""

from collections.abc import Iterable, Sequence

from ..core.cues import clock
from ..documents.blocks import one_line
from .take_list import ListedTake


def summary_line(segments: Sequence[ListedTake], seconds: float) -> str:
    count = f"{len(segments):,} segment" + ("" if len(segments) == 1 else "s")
    return f"Plan: {count}, about {clock(seconds)} of audio. Nothing was spoken."


def segment_lines(segments: Iterable[ListedTake]) -> list[str]:
    """A line for each segment: its id, chapter, speaker, expected length and text."""
    lines = []
    for segment in segments:
        chapter = f"chapter {segment.chapter}" if segment.chapter else ""
        length = f"{segment.end - segment.start:.1f} s"
        columns = (segment.id, chapter, one_line(segment.speaker), length, one_line(segment.text))
        lines.append("  ".join(filter(None, columns)))
    return lines


def left_out_lines(left_out: Iterable[str]) -> list[str]:
    return [f"Left out, {one_line(each)}" for each in left_out]
