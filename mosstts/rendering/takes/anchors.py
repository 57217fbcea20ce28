"""Chooses the words on which a made-up voice is anchored. Their take becomes the reference for all the others."""

from collections.abc import Sequence
from itertools import cycle

from ...engine.model_info import ModelInfo
from .segments import Passage, Segment

GOOD_SECONDS = 8
MIN_SECONDS = 3  # a heading or a "Yes." is too short to clone from
JOINED_SECONDS = 4
MAX_AUDITIONS = 3  # segments that are tried as a speaker's reference
MAX_CANDIDATES = 12  # they are chosen from this many of the speaker's first segments


def best_segments(own: Sequence[Segment], model: ModelInfo) -> list[Segment]:
    """The most promising of a speaker's segments, however short. Version 0.1.0 auditioned these."""
    enough_frames = min(GOOD_SECONDS * model.frame_rate, model.segment_frames / 2)

    def useful_length(segment: Segment) -> float:
        # Numbers count as they were written, so that the order is that of version 0.1.0.
        frames = sum(model.expected_frames(each.unspelled_text or each.text) for each in segment.passages)
        return min(frames, enough_frames)

    # The sort is stable, so the first segment of a good length leads.
    return sorted(own[:MAX_CANDIDATES], key=useful_length, reverse=True)[:MAX_AUDITIONS]


def anchors(own: Sequence[Segment], model: ModelInfo, max_frames: float) -> list[Segment]:
    """The speaker's segments that are long enough, and as a last resort one that is joined from the others."""
    half_segment_seconds = max_frames / model.frame_rate / 2  # only a very low max_new_tokens makes this the limit
    long_enough = [
        segment
        for segment in best_segments(own, model)
        if min(segment.seconds, segment.aimed_seconds) >= min(MIN_SECONDS, half_segment_seconds)
    ]
    others = [segment for segment in own[:MAX_CANDIDATES] if segment not in long_enough]
    if len(long_enough) == MAX_AUDITIONS or not others:
        return long_enough
    return [*long_enough, _joined(others, min(JOINED_SECONDS, half_segment_seconds))]


def _joined(own: Sequence[Segment], seconds: float) -> Segment:
    """The speaker's first words, repeated if they are too few."""
    frame_rate = own[0].frame_rate
    taken: list[Segment] = []
    for segment in cycle(own[:MAX_CANDIDATES]):
        taken.append(segment)
        if sum(each.seconds for each in taken) >= seconds:
            break
    words = " ".join(_as_sentence(each.words) for each in taken)
    text = " ".join(_as_sentence(each.text) for each in taken)
    passage = Passage(own[0].speaker, words, text, sum(each.frames for each in taken))
    return Segment((passage,), frame_rate, is_only_anchor=True)


def _as_sentence(text: str) -> str:
    return f"{text}." if text[-1].isalnum() else text
