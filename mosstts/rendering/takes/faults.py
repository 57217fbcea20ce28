"""Judges a take: by how it ended, by the length that its text should have, and by what a listener hears."""

from collections.abc import Callable
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

from ...audio import silence
from ...audio.signal import is_silent
from ...core.messages import Message
from ...core.types import Audio, Heard, Take
from ...listening.matching import compare
from .segments import Segment

MIN_LENGTH_RATIO = 0.45  # of a take's length to its text's expected length
MAX_LENGTH_RATIO = 2.0
SHORT_SLACK_SECONDS = 0.2  # the two slacks spare short texts, whose length is hard to estimate
LONG_SLACK_SECONDS = 1.5
MAX_SILENCE_SECONDS = 4.0  # healthy takes stay under 3.6 s
MAX_SILENCE_AT_CUT_SECONDS = 1.0  # a take that was cut off after more silence than this had stopped speaking
RUNAWAY_MARGIN = 1.1  # a take is stopped at this multiple of the longest acceptable length
RUNAWAY_MARGIN_PER_RETRY = 0.3  # a retry may run longer, in case the voice is merely slow
MAX_QUOTED_CHARS = 200

Hear = Callable[[Audio], Heard]


class FaultKind(Enum):
    MISSING = auto()
    TOO_SHORT = auto()
    STUCK = auto()
    CUT_OFF = auto()
    WRONG_WORDS = auto()
    TOO_LONG = auto()


class Fault(NamedTuple):
    kind: FaultKind
    severity: float  # of two bad takes the less severe is kept. Losing words is worse than adding them
    description: str  # goes on from the segment's words, as in “Hello.” was cut off


MISSING = Fault(FaultKind.MISSING, 9, "is missing: the model gave no audio")


def find_fault(
    take: Take, max_new_tokens: int, segment: Segment | None = None, hear: Hear | None = None
) -> Fault | None:
    """The take's fault, or None for a good take. `max_new_tokens` is the user's own limit.

    Without a segment there is no text to compare the take with, so it can only be missing or cut off.
    """
    if take.ending == "empty" or is_silent(take.audio.samples):
        return MISSING
    if segment is None:
        return _cut_off(take, max_new_tokens)
    sounds = silence.sounds(take.audio)
    if not sounds:
        return MISSING
    seconds = sounds[-1][1] - sounds[0][0]
    # The listener is slow, so it hears only takes that have passed the checks before it.
    return (
        _too_short(seconds, segment)
        or _stuck_on_silence(take, sounds)
        or _cut_off(take, max_new_tokens)
        or _wrong_words(take, segment, hear)
        or _too_long(seconds, segment)
    )


def runaway_seconds(segment: Segment, attempt: int) -> float:
    """The length at which a take of the segment is stopped. The first attempt is 0."""
    return _max_seconds(segment) * (RUNAWAY_MARGIN + RUNAWAY_MARGIN_PER_RETRY * attempt)


def _max_seconds(segment: Segment) -> float:
    return MAX_LENGTH_RATIO * max(segment.seconds, segment.aimed_seconds) + LONG_SLACK_SECONDS


def _too_short(seconds: float, segment: Segment) -> Fault | None:
    expected = min(segment.seconds, segment.aimed_seconds)
    if seconds >= MIN_LENGTH_RATIO * expected - SHORT_SLACK_SECONDS:
        return None
    return Fault(FaultKind.TOO_SHORT, 5 - seconds / expected, f"is far too short ({_lengths(seconds, segment)})")


def _too_long(seconds: float, segment: Segment) -> Fault | None:
    if seconds <= _max_seconds(segment):
        return None
    ratio = seconds / max(segment.seconds, segment.aimed_seconds)
    return Fault(FaultKind.TOO_LONG, 1 + min(1, ratio / 10), f"is far too long ({_lengths(seconds, segment)})")


def _lengths(seconds: float, segment: Segment) -> str:
    return f"{seconds:.1f} s, where its text should take {segment.aimed_seconds:.1f} s"


def _stuck_on_silence(take: Take, sounds: list[tuple[float, float]]) -> Fault | None:
    """Silence before the first sound does not count, because it is trimmed away."""
    final_silence = take.audio.seconds - sounds[-1][1]
    longest_silence = final_silence
    for (_, end), (next_start, _) in pairwise(sounds):
        longest_silence = max(longest_silence, next_start - end)
    was_cut_in_silence = take.ending == "limit" and final_silence > MAX_SILENCE_AT_CUT_SECONDS
    if was_cut_in_silence or longest_silence > MAX_SILENCE_SECONDS:
        return Fault(FaultKind.STUCK, 2, "got stuck on silence")
    return None


def _cut_off(take: Take, max_new_tokens: int) -> Fault | None:
    if take.ending != "limit":
        return None
    if take.steps < max_new_tokens:
        return Fault(FaultKind.CUT_OFF, 3, "was cut off")
    return Fault(FaultKind.CUT_OFF, 3, Message("was cut off by {max_new_tokens} ({count})", count=max_new_tokens))


def _wrong_words(take: Take, segment: Segment, hear: Hear | None) -> Fault | None:
    if hear is None:
        return None
    heard = hear(take.audio)
    # Whisper may write a name as it is spelt or as it is pronounced, so either text may match.
    as_read = "\n".join(passage.text for passage in segment.passages)
    as_written = "\n".join(" ".join(passage.words.split()) for passage in segment.passages)
    comparisons = (compare(text, heard.text, heard.language) for text in dict.fromkeys((as_read, as_written)))
    mistakes, error_rate = min(comparisons, key=lambda comparison: comparison.error_rate)
    if not mistakes:
        return None
    findings = "; ".join(map(str, mistakes))[:MAX_QUOTED_CHARS]
    description = f"has wrong words ({findings}. The listener heard “{heard.text[:MAX_QUOTED_CHARS]}”)"
    return Fault(FaultKind.WRONG_WORDS, 1 + error_rate, description)
