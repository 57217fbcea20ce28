"""A cue for each sentence of a take. The model gives no times, so they come from the text's length and the pauses."""

from collections.abc import Callable

from ..audio import silence
from ..core.cues import Cue
from ..core.types import Audio
from ..text.split import sentences
from ..text.spoken import has_words
from .takes.segments import Segment

REACH = 0.35  # of the two sentences' length: how far from the estimate a pause may be
DISTANCE_COST = 0.25  # seconds of pause that outweigh a second of distance


def sentence_cues(segment: Segment, audio: Audio, start: float, size: Callable[[str], float]) -> list[Cue]:
    texts = [" ".join(text.split()) for turn in segment.turns for text in sentences(turn.words) if has_words(text)]
    texts = texts or [segment.words]
    sizes, pauses = [max(size(text), 0.01) for text in texts], silence.pauses(audio)
    cues, begin = [], 0.0
    for n, text in enumerate(texts[:-1]):
        pace = (audio.seconds - begin) / sum(sizes[n:])
        estimate, reach = begin + pace * sizes[n], REACH * pace * (sizes[n] + sizes[n + 1])
        near = [(a, b) for a, b in pauses if a > begin and a - reach < estimate < b + reach]
        scores = {(a, b): b - a - DISTANCE_COST * max(a - estimate, estimate - b, 0) for a, b in near}
        end, following = max(scores, key=scores.__getitem__, default=(estimate, estimate))
        cues.append(Cue(start + begin, start + end, text))
        begin = following
    return [*cues, Cue(start + begin, start + audio.seconds, texts[-1])]
