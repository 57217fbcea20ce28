"""Fits a line of speech to its cue: first into the gap after the cue, and then by speeding it up."""

import math
from bisect import bisect_right

from ..audio.stretch import faster
from ..core.cues import Cue, clock
from ..core.types import Audio
from .report import RenderStats
from .takes.planning import Plan

MAX_SPEED = 1.2
MAX_ASKED_SPEED = 1.3  # at a natural pace, the most that a model is asked to hurry
BREATH_SECONDS = 0.05  # kept free before the next cue, where speeding up allows
NOTICEABLE_SECONDS = 0.03  # a smaller overrun is not reported
MIN_ROOM_SECONDS = 0.01
MAX_QUOTED_CHARS = 40


def deadlines(cues: list[Cue], end_seconds: float) -> list[float]:
    """When each cue's speech should be over: where the next cue starts, or where the background or the video ends."""
    starts = [cue.start for cue in cues]
    if end_seconds > cues[-1].start:
        starts.append(end_seconds)
    starts.append(math.inf)
    result = []
    for cue in cues:
        # Cues that overlap in the file are meant to sound together, so only one that starts after this one counts.
        own_end = max(cue.start, cue.end - NOTICEABLE_SECONDS)
        result.append(starts[bisect_right(starts, own_end)])
    return result


def aim(plan: Plan, cue: Cue, deadline: float, pace: str) -> None:
    """Sets the duration that a model with duration control is asked for. At a natural pace it is never drawled."""
    if pace == "fill":
        plan.aim_at_cue(cue.end - cue.start)
    elif plan.speech_seconds > _room_seconds(cue, deadline):
        plan.aim_at_cue(max(_room_seconds(cue, deadline), plan.speech_seconds / MAX_ASKED_SPEED))


def fit_to_cue(speech: Audio, cue: Cue, deadline: float, stats: RenderStats) -> Audio:
    """The speech, sped up as far as is needed and allowed. The report says what became of it."""
    speed = min(MAX_SPEED, speech.seconds / _room_seconds(cue, deadline))
    if speed > 1:
        speech = faster(speech, speed)
    _report_fit(cue, cue.start + speech.seconds, deadline, speed, stats)
    return speech


def _room_seconds(cue: Cue, deadline: float) -> float:
    return max(deadline - cue.start - BREATH_SECONDS, cue.end - cue.start, MIN_ROOM_SECONDS)


def _report_fit(cue: Cue, speech_end: float, deadline: float, speed: float, stats: RenderStats) -> None:
    subject = f"The cue at {clock(cue.start)}, “{cue.text[:MAX_QUOTED_CHARS]}”,"
    at_speed = f" at {speed:.2f} times its speed" if speed > 1 else ""
    overrun = speech_end - cue.end
    if speech_end - max(deadline, cue.end) > NOTICEABLE_SECONDS:
        overlap = speech_end - deadline
        stats.warn(
            f"{subject} runs {overrun:.2f} s over{at_speed}, {overlap:.2f} s of it into what follows. Shorten its text."
        )
    elif overrun > NOTICEABLE_SECONDS:
        stats.notes.append(f"{subject} runs {overrun:.2f} s over{at_speed}, into the gap after it.")
    elif speed > 1:
        stats.notes.append(f"{subject} fits{at_speed}.")
