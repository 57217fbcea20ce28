"""Joins a dialogue's neighbouring turns into segments, so that they flow."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import accumulate

from .segments import Segment


def in_order_of_words(turns: Sequence[Segment], joints: Iterable[int]) -> list[int]:
    """An order that follows the words after each joint and not its place, so that an edit moves only nearby cuts."""
    return sorted(joints, key=lambda joint: hashlib.sha256(turns[joint].words.encode(errors="replace")).digest())


def merged(turns: Sequence[Segment], joints: Iterable[int], max_frames: float) -> list[Segment]:
    """Closes each joint in turn, unless the segment would grow too long. Joint N lies before turn N."""
    frames_before = [0.0, *accumulate(turn.frames for turn in turns)]
    end_of = {start: start + 1 for start in range(len(turns))}  # of each run of joined turns
    start_of = {end: start for start, end in end_of.items()}
    for joint in joints:
        start, end = start_of[joint], end_of[joint]
        if frames_before[end] - frames_before[start] <= max_frames:
            del start_of[joint], end_of[joint]
            end_of[start] = end
            start_of[end] = start
    return [_as_one(turns[start:end]) for start, end in sorted(end_of.items())]


def _as_one(turns: Sequence[Segment]) -> Segment:
    return replace(turns[-1], passages=tuple(passage for turn in turns for passage in turn.passages))
