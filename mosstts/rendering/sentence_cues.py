"""A cue for each sentence of a take. The model gives no times, so they come from the text's length and the pauses."""

from collections.abc import Callable

from ..audio import silence
from ..core.cues import Cue
from ..core.types import Audio
from ..text.split import sentences
from ..text.spoken import has_words
from .takes.segments import Segment

SEARCH_SHARE = 0.35  # how far from its estimate a pause is looked for, as a share of the two sentences' length
DISTANCE_COST = 0.25  # a second of distance from the estimate counts as much as this many seconds of pause
MIN_SENTENCE_SECONDS = 0.001

Pause = tuple[float, float]  # its start and its end, in seconds


def sentence_cues(segment: Segment, audio: Audio, offset: float, expected_seconds: Callable[[str], float]) -> list[Cue]:
    """The cues of a segment whose audio starts `offset` seconds into the render."""
    texts = _sentence_texts(segment)
    expected = [max(expected_seconds(text), MIN_SENTENCE_SECONDS) for text in texts]
    pauses = silence.pauses(audio)
    cues = []
    start = 0.0
    for index, text in enumerate(texts[:-1]):
        # The pace is measured afresh for each sentence, so that an early error does not carry on.
        pace = (audio.seconds - start) / sum(expected[index:])
        estimated_end = start + pace * expected[index]
        reach = SEARCH_SHARE * pace * (expected[index] + expected[index + 1])
        later_pauses = [pause for pause in pauses if pause[0] > start]
        end, next_start = _best_pause(later_pauses, estimated_end, reach)
        cues.append(Cue(offset + start, offset + end, text))
        start = next_start
    cues.append(Cue(offset + start, offset + audio.seconds, texts[-1]))
    return cues


def _sentence_texts(segment: Segment) -> list[str]:
    texts = []
    for passage in segment.passages:
        for sentence in filter(has_words, sentences(passage.words)):
            texts.append(" ".join(sentence.split()))
    return texts or [segment.words]


def _best_pause(pauses: list[Pause], estimate: float, reach: float) -> Pause:
    """The pause within `reach` of the estimate that is longest and nearest, or else an empty one at the estimate."""

    def distance(pause: Pause) -> float:
        start, end = pause
        return max(start - estimate, estimate - end, 0)

    def score(pause: Pause) -> float:
        start, end = pause
        return end - start - DISTANCE_COST * distance(pause)

    nearby = [pause for pause in pauses if distance(pause) < reach]
    return max(nearby, key=score, default=(estimate, estimate))
