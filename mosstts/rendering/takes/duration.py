"""Meets a duration for a whole text without tying each take to all the others.

A segment's exact share of the duration changes with every edit. The model is therefore asked for a pace that is rounded
to coarse steps, and the pause after the take, or else a slight change of its speed, makes up the difference.
"""

import math
from typing import NamedTuple

from ...core.types import MAX_TOKENS, from_request_frames
from .segments import Segment

PACE_STEP = 1.1  # the ratio of one pace to the next
MIN_PACE = 1e-3  # for a duration that the pauses alone fill
PAUSE_RANGE = (0.5, 2.0)  # how far a pause may give way, as multiples of its own length
MIN_SPEED_CHANGE = 0.02  # a smaller one is not worth resampling for


class Fit(NamedTuple):
    """How a take is made to last as long as its share."""

    extra_pause: float  # seconds, which may be negative
    speed: float


def frames_at_pace(segment: Segment, pace: float) -> int:
    """The duration target at which the segment lasts `pace` times as long as its text should."""
    return min(MAX_TOKENS, max(1, round(segment.frames * pace)))


def stepped_paces(pace: float) -> list[float]:
    """The step that is nearest to `pace`, and then its two neighbours, whose stored takes serve as well."""
    position = math.log(max(pace, MIN_PACE), PACE_STEP)
    nearest = round(position)
    steps = sorted((nearest, nearest - 1, nearest + 1), key=lambda step: abs(step - position))
    return [PACE_STEP**step for step in steps]


def fit_to_share(segment: Segment, asked_frames: int | None, free_pause: float) -> Fit:
    """Fits a take that was asked to last `asked_frames`. `free_pause` is the pause after it, if that may change."""
    if segment.share_frames is None or asked_frames is None:
        return Fit(0.0, 1.0)
    asked = from_request_frames(asked_frames)
    missing = from_request_frames(segment.share_frames) - asked
    shortest, longest = (free_pause * ratio for ratio in PAUSE_RANGE)
    extra_pause = max(shortest, min(free_pause + missing, longest)) - free_pause
    speed = asked / (asked + missing - extra_pause)
    if abs(speed - 1) < MIN_SPEED_CHANGE:
        return Fit(extra_pause, 1.0)
    return Fit(extra_pause, speed)
