"""Groups timed words into cues that dub well: whole sentences, which start and end with their sound."""

import re
from collections.abc import Iterator
from itertools import pairwise

from ..audio import silence
from ..core.cues import Cue
from ..core.types import Audio
from ..text.split import ends_sentence

MAX_CUE_SECONDS = 8.0
MAX_PAUSE_SECONDS = 1.2  # a longer one ends a cue, even within a sentence
ENDS_CLAUSE = re.compile(r"[,;:—–，、；：،؛]\W*$")
CLAUSE_WORTH_SECONDS = 0.6  # as a place to cut, the end of a clause is as good as a pause of this length
OFF_CENTRE_COST = 0.1  # in seconds of pause, for each second between a cut and the middle
# Whisper's attention leaves a word before it has died away, so a cue ends with the sound if a pause is this near.
MAX_SHIFT_SECONDS = 0.6
DECAY_SECONDS = 0.25  # added to a cue's last word where music or noise hides its end
MIN_PAUSE_SECONDS = 0.15  # shorter gaps lie inside words
MIN_CUE_SECONDS = 0.2


def cues_of_words(words: list[Cue], audio: Audio) -> list[Cue]:
    """The cues of the words that were heard in the audio. They are in order, and do not overlap.

    They stop where Whisper has lost its place, so that what follows can be heard afresh.
    """
    sounds = silence.sounds(audio, MIN_PAUSE_SECONDS)
    groups = [part for sentence in _sentences(words) for part in _short_enough(sentence)]
    cues: list[Cue] = []
    for index, group in enumerate(groups):
        start, end = group[0].start, group[-1].end
        if not any(onset < end + DECAY_SECONDS and start < offset for onset, offset in sounds):
            continue  # made up over silence
        earliest = cues[-1].end if cues else 0.0
        latest = groups[index + 1][0].end if index + 1 < len(groups) else audio.seconds
        onsets = [onset for onset, _ in sounds if earliest <= onset < group[0].end]
        offsets = [offset for _, offset in sounds if group[-1].start < offset <= latest]
        next_start = groups[index + 1][0].start if index + 1 < len(groups) else audio.seconds
        start = max(earliest, _nearest(onsets, start))
        end = _nearest(offsets, min(end + DECAY_SECONDS, next_start))
        text = "".join(word.text for word in group).strip()
        if cues and end - start < MIN_CUE_SECONDS:
            # Without time of its own, a cue is Whisper repeating itself, or words put on a sound that is taken.
            is_repeated = any(cue.text == text for cue in cues)
            if is_repeated or group[-1].end <= groups[index - 1][-1].end:
                break
        cues.append(Cue(start, max(end, start + MIN_CUE_SECONDS), text))
    return cues


def _sentences(words: list[Cue]) -> Iterator[list[Cue]]:
    first = 0
    for index, (word, following) in enumerate(pairwise(words), 1):
        goes_on = following.text.lstrip()[:1].islower()  # as it does after an abbreviation
        if (ends_sentence(word.text) and not goes_on) or following.start - word.end > MAX_PAUSE_SECONDS:
            yield words[first:index]
            first = index
    if words:
        yield words[first:]


def _short_enough(words: list[Cue]) -> list[list[Cue]]:
    """Cuts a long sentence at its best pauses and commas."""
    if len(words) == 1 or words[-1].end - words[0].start <= MAX_CUE_SECONDS:
        return [words]
    middle = (words[0].start + words[-1].end) / 2

    def merit(index: int) -> float:
        before, after = words[index - 1], words[index]
        clause_worth = CLAUSE_WORTH_SECONDS if ENDS_CLAUSE.search(before.text) else 0.0
        return after.start - before.end + clause_worth - OFF_CENTRE_COST * abs(before.end - middle)

    cut = max(range(1, len(words)), key=merit)
    return _short_enough(words[:cut]) + _short_enough(words[cut:])


def _nearest(times: list[float], estimate: float) -> float:
    """The time that is nearest to the estimate, or the estimate itself if none is near."""
    near = [time for time in times if abs(time - estimate) <= MAX_SHIFT_SECONDS]
    return min(near, key=lambda time: abs(time - estimate), default=estimate)
