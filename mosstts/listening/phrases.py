"""Turns Whisper's phrases into timed words, and leaves out those that it made up over music, noise or silence."""

import re
import zlib
from collections.abc import Callable, Iterator
from statistics import fmean

from ..audio.silence import Span
from ..core.cues import Cue
from ..text.split import UNSPACED
from .decoding import Phrase

# Whisper describes other sounds as subtitles do: [Music], (applause), *laughs* or ♪ la la ♪.
DESCRIPTION = re.compile(r"[\[(（【][^\])）】]*[\])）】]?|\*[^*]*\*?|[♪♫♬][^♪♫♬]*[♪♫♬]?")
STARTS_WORD = re.compile(rf"\s|(?=\w)[{UNSPACED}]")
BROKEN_CHARACTER = "\ufffd"  # what the first bytes of a character decode to
MAX_NO_SPEECH_PROBABILITY = 0.5
MIN_LOG_PROBABILITY = -1.5  # the mean of a phrase's tokens
MIN_LOG_PROBABILITY_IN_DOUBT = -0.5  # the same, in a window where Whisper doubts that anybody speaks
MAX_COMPRESSION_RATIO = 2.4  # a text that compresses further is Whisper repeating itself

Decode = Callable[[list[int]], str]


def spoken_phrases(phrases: list[Phrase], no_speech_probability: float, decode: Decode) -> Iterator[Phrase]:
    """Those of a window's phrases that hold words which somebody said."""
    is_in_doubt = no_speech_probability > MAX_NO_SPEECH_PROBABILITY
    min_log_probability = MIN_LOG_PROBABILITY_IN_DOUBT if is_in_doubt else MIN_LOG_PROBABILITY
    for phrase in phrases:
        text = decode(phrase.ids)
        if not any(map(str.isalnum, DESCRIPTION.sub("", text))):
            continue
        if fmean(phrase.log_probabilities) < min_log_probability or _repeats_itself(text):
            return  # Whisper grows ever surer of what it has made up, so nothing after this can be trusted
        yield phrase


def loop_end(phrases: list[Phrase], decode: Decode) -> float | None:
    """The end of the first phrase that repeats itself. Speech may go on from there."""
    return next((phrase.end for phrase in phrases if _repeats_itself(decode(phrase.ids))), None)


def timed_words(ids: list[int], spans: list[Span], decode: Decode) -> list[Cue]:
    """Joins a phrase's tokens into words. Punctuation stays with its word, but takes none of the time."""
    pieces = _whole_characters(ids, spans, decode)
    described = DESCRIPTION.sub(lambda match: "\0" * len(match[0]), "".join(piece.text for piece in pieces))
    words: list[Cue] = []
    position = 0
    for piece in pieces:
        text = described[position : position + len(piece.text)].replace("\0", "")
        position += len(piece.text)
        has_letters = any(map(str.isalnum, text))
        if not text.strip():
            continue
        if not words or STARTS_WORD.match(text):
            words.append(Cue(piece.start, piece.end, text))
        else:
            words[-1] = Cue(words[-1].start, piece.end if has_letters else words[-1].end, words[-1].text + text)
    return words


def _whole_characters(ids: list[int], spans: list[Span], decode: Decode) -> list[Cue]:
    """The tokens' texts, with those joined that share the bytes of one character."""
    pieces = []
    first = 0
    for last in range(len(ids)):
        text = decode(ids[first : last + 1])
        if not text.endswith(BROKEN_CHARACTER):
            pieces.append(Cue(spans[first][0], spans[last][1], text.replace(BROKEN_CHARACTER, "")))
            first = last + 1
    return pieces


def _repeats_itself(text: str) -> bool:
    data = text.encode()
    return len(data) > MAX_COMPRESSION_RATIO * len(zlib.compress(data))
