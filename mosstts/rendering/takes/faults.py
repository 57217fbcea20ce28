"""Whether a take is good, by the length that its text should have and by what a listener hears."""

from typing import NamedTuple

from ...audio import silence
from ...audio.signal import is_silent
from ...core.types import FRAMES_PER_SECOND, Listener, OnProgress, Take
from ...listening.matching import char_error_rate
from .segments import Segment

SHORTEST, LONGEST = 0.45, 2.0  # times the expected length
SHORT_SLACK, LONG_SLACK = 0.2, 1.5  # seconds
LONGEST_SILENCE = 4.0  # healthy takes stay under 3.6 s
CUT_OFF = "was cut off"


class Fault(NamedTuple):
    weight: float  # of two bad takes the lighter is kept
    text: str


NO_FAULT = Fault(0, "")


def step_limit(segment: Segment, attempt: int) -> int:
    """Frames after which a take is a runaway. A retry gets more, in case the voice is merely slow."""
    longest = LONGEST * max(segment.frames, segment.target or 0) + LONG_SLACK * FRAMES_PER_SECOND
    return round(longest * (1.1 + 0.3 * attempt))


def judge(
    take: Take, segment: Segment, language: str | None, listener: Listener | None, on_progress: OnProgress
) -> Fault:
    if take.ending == "empty" or is_silent(take.audio.samples) or not (spans := silence.sounds(take.audio)):
        return Fault(9, "is missing: the model gave no audio")
    seconds = spans[-1][1] - spans[0][0]
    expected = [frames / FRAMES_PER_SECOND for frames in (segment.frames, segment.target or segment.frames)]
    usual = f"({seconds:.1f} s, where its text should take {expected[1]:.1f} s)"
    edges = [0.0, *(time for span in spans for time in span), take.audio.seconds]
    gaps = [end - start for start, end in zip(edges[::2], edges[1::2], strict=True)]
    if seconds < SHORTEST * min(expected) - SHORT_SLACK:
        return Fault(5 - seconds / min(expected), f"is far too short {usual}")
    if max(gaps[1:]) > LONGEST_SILENCE or (take.ending == "limit" and gaps[-1] > 1):
        return Fault(2, "got stuck on silence")
    if take.ending == "limit":
        return Fault(3, CUT_OFF)
    if listener is not None:
        heard = listener.hear(take.audio, language, on_progress)
        meant = " ".join(turn.text for turn in segment.turns)
        # Whisper may write a name as it is spelt or as it is said.
        if share := min(char_error_rate(text, heard.text, heard.language) for text in {meant, segment.words}):
            return Fault(1 + share, f"has wrong words (the listener heard “{heard.text[:200]}”)")
    if seconds > LONGEST * max(expected) + LONG_SLACK:
        return Fault(1 + min(1, seconds / max(expected) / 10), f"is far too long {usual}")
    return NO_FAULT
