"""Turns subtitles into what is to be spoken: who says which words, and when."""

import html
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from ..core.cues import Cue
from ..core.errors import InputError
from ..core.messages import Message
from ..text.names import DIRECTION, name_key, split_name
from ..text.split import CJK, ends_sentence
from ..text.spoken import PAUSE, has_words
from .subtitle_formats import looks_like_subtitles, parse_cues

VOICE_TAG = re.compile(r"<v(?:\.[\w.-]+)?\s([^<>]+)>")  # WebVTT's way to name the speaker
# While markup is removed, a voice tag is a new line that opens with the name between two NULs.
VOICE_MARK = re.compile("\0([^\0]*)\0(.*)")
MARKUP = re.compile(r"<rt>.{0,200}?</rt>|</?[a-zA-Z][^<>]*>|<[\d:.]+>|\{[^{}]*\}")
SONG = re.compile(
    "[♪♫♬](?:(?!\n[-–—\0])[^♪♫♬])*[♪♫♬]?"  # from a note to the next note or the next speaker
    r"|^\*[^*]+\*$",  # or whole lines between asterisks
    re.MULTILINE,
)
SPEAKER_CHANGE = re.compile(r"[-–—](?![\d-])\s*|>>\s*")
ELLIPSES_AT_LINE_BREAK = re.compile(r"(?:\.\.\.|…)?\n(?:\.\.\.|…)?")
# Limits on joining the cues of one sentence.
MAX_JOINED_SECONDS = 12.0
MAX_GAP_SECONDS = 0.6
MAX_OVERLAP_SECONDS = 0.05
MAX_CUES_PER_STOP = 5  # subtitles with fewer full stops do not show where their sentences end


@dataclass
class Utterance:
    """What one speaker says within a cue."""

    speaker: str
    words: str


def read_subtitles(text: str, known_names: Collection[str] = ()) -> list[Cue]:
    """The cues in the order of their times, with one speaker each, and without markup, songs and sound captions."""
    parsed_cues = parse_cues(text)
    spellings = {name_key(name): name for name in known_names}
    speaker_keys = {*spellings, *_speaker_keys(parsed_cues)}
    cues = []
    for parsed in parsed_cues:
        for cue in _share_time(parsed, _spoken_utterances(parsed, speaker_keys)):
            speaker = spellings.setdefault(name_key(cue.speaker), cue.speaker) if cue.speaker else ""
            cues.append(replace(cue, speaker=speaker))
    if not cues:
        raise InputError(Message("{subtitles} has no cue with words. Give the text of an SRT, VTT or ASS file."))
    distinct_cues = dict.fromkeys(cues)  # ASS repeats a line for each layer of its effects
    return sorted(distinct_cues, key=lambda cue: cue.start)


def spoken_text(text: str) -> str:
    """The words alone if the text is subtitles, and otherwise the text as it is."""
    if not looks_like_subtitles(text):
        return text
    return "\n".join(cue.text for cue in whole_sentences(read_subtitles(text)))


def whole_sentences(cues: list[Cue]) -> list[Cue]:
    """Join neighbouring cues that are one sentence, so that it is spoken in one take."""
    stops = sum(ends_sentence(cue.text) for cue in cues)
    if stops * MAX_CUES_PER_STOP < len(cues):
        return cues
    joined = []
    first = 0
    while first < len(cues):
        last = _last_of_sentence(cues, first)
        text = "\n".join(cue.text for cue in cues[first : last + 1])
        text = ELLIPSES_AT_LINE_BREAK.sub("\n", text)
        joined.append(replace(cues[first], end=cues[last].end, text=_one_line(text)))
        first = last + 1
    return joined


def _last_of_sentence(cues: list[Cue], first: int) -> int:
    """The index of the cue that ends the sentence, or `first` if no cue within reach does."""
    last = first
    while last + 1 < len(cues) and _runs_on(cues[first], cues[last], cues[last + 1]):
        last += 1
    return last if ends_sentence(cues[last].text) else first


def _runs_on(first: Cue, cue: Cue, following: Cue) -> bool:
    """Whether the sentence that began in `first` goes on from `cue` into `following`."""
    if following.speaker not in ("", first.speaker):
        return False
    if not -MAX_OVERLAP_SECONDS <= following.start - cue.end <= MAX_GAP_SECONDS:
        return False
    if following.end - first.start > MAX_JOINED_SECONDS:
        return False
    if cue.text.endswith(("...", "…")):
        return following.text[0] in ".…" or following.text[0].islower()
    return not ends_sentence(cue.text)


def _speaker_keys(cues: list[Cue]) -> set[str]:
    """The keys of the names that stand before colons.

    A word such as "Problem:" has to be spoken. It counts as a name only if it is in capitals, if it comes again, or if
    most cues start with a name.
    """
    names = list(_capitalised_before_colons(cues))
    counts = Counter(map(name_key, names))
    if len(names) > max(1, len(cues) / 2):
        return set(counts)
    return {name_key(name) for name in names if name.isupper() or counts[name_key(name)] > 1}


def _capitalised_before_colons(cues: list[Cue]) -> Iterator[str]:
    for cue in cues:
        for line in MARKUP.sub("", cue.text).splitlines():
            name, _ = split_name(SPEAKER_CHANGE.sub("", line.strip(), count=1), ())
            if name and not name[0].islower():
                yield name


def _spoken_utterances(cue: Cue, speaker_keys: Collection[str]) -> list[Utterance]:
    """The cue's utterances without sound captions. Those that have no words left are dropped."""
    kept = []
    for utterance in _utterances(cue, speaker_keys):
        words = _one_line(DIRECTION.sub(_nothing_unless_pause, utterance.words))
        if has_words(PAUSE.sub("", words)):
            kept.append(Utterance(utterance.speaker, words))
    return kept


def _utterances(cue: Cue, speaker_keys: Collection[str]) -> list[Utterance]:
    """Split a cue where a name or a dash shows that the speaker changes."""
    utterances: list[Utterance] = []
    for line in _plain_lines(cue.text):
        dash = SPEAKER_CHANGE.match(line)
        words = line[dash.end() :] if dash else line
        named = _named_utterance(words, speaker_keys)
        if named is not None:
            utterances.append(named)
        elif dash or not utterances:
            utterances.append(Utterance(cue.speaker, words))
        else:
            utterances[-1].words += f"\n{words}"
    return utterances


def _plain_lines(text: str) -> list[str]:
    """A cue's lines without markup and songs."""
    text = VOICE_TAG.sub(lambda tag: f"\n\0{tag[1].strip()}\0", text)
    text = MARKUP.sub("", text)
    text = html.unescape(text)
    text = SONG.sub("", text)
    return list(filter(None, map(str.strip, text.splitlines())))


def _named_utterance(line: str, speaker_keys: Collection[str]) -> Utterance | None:
    """Read a line that opens with a voice tag, with a name in brackets, or with a name and a colon."""
    tagged = VOICE_MARK.match(line)
    if tagged:
        return Utterance(tagged[1], tagged[2])
    bracketed = DIRECTION.match(line)
    if bracketed and name_key(bracketed[0][1:-1]) in speaker_keys:
        return Utterance(bracketed[0][1:-1].strip(), line[bracketed.end() :].lstrip(":： "))
    name, words = split_name(line, speaker_keys)
    if name and name_key(name) in speaker_keys:
        return Utterance(name, words)
    return None


def _share_time(cue: Cue, utterances: list[Utterance]) -> Iterator[Cue]:
    """Give each utterance a part of the cue's time, in proportion to its length."""
    start = cue.start
    remaining_characters = sum(len(utterance.words) for utterance in utterances)
    for utterance in utterances:
        share = len(utterance.words) / remaining_characters
        end = cue.end - (cue.end - start) * (1 - share)
        yield Cue(start, end, utterance.words, utterance.speaker)
        start = end
        remaining_characters -= len(utterance.words)


def _nothing_unless_pause(caption: re.Match[str]) -> str:
    return caption[0] if PAUSE.match(caption[0]) else ""


def _one_line(text: str) -> str:
    text = re.sub(f"(?<=[{CJK}])\n(?=[{CJK}])", "", text)
    return " ".join(text.split())
