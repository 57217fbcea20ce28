"""Turns subtitles into what is to be spoken: who says which words, and when."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise

from ..core.cues import Cue
from ..core.errors import InputError
from ..core.messages import Message
from ..core.types import MAX_TEXT_CHARS
from ..text.names import DIRECTION, name_key, split_name
from ..text.omissions import Omission
from ..text.split import CJK, ends_sentence
from ..text.spoken import PAUSE, has_words
from ..text.tags import NO_TAGS, Tags
from .blocks import one_line
from .subtitle_formats import looks_like_subtitles, parse_events, require_at_most
from .subtitle_markup import VOICE_MARK, plain_lines
from .subtitle_repeats import Caption, said_once
from .subtitle_styles import SONG, unspoken_kinds

LYRICS = re.compile(
    "[♪♫♬](?:(?!\n[-–—\0])[^♪♫♬])*[♪♫♬]?"  # from a note to the next note or the next speaker
    r"|^\*[^*\0]+\*$|^# [^#\0]+#$",  # or whole lines between asterisks or hashes
    re.MULTILINE,
)
# Anything in brackets. Angle brackets count only around words that stand apart, so "x<y and y>z" has none.
SOUND_CAPTION = re.compile(rf"{DIRECTION.pattern}|\{{[^{{}}]*\}}|(?<!\S)<[^\W\d][^<>]*(?<!\s)>(?!\w)")
MIN_ASIDE_WORDS = 3
SPEAKER_CHANGE = re.compile(r"[-‐–—](?![\d-])\s*|>>+\s*")
ELLIPSES_AT_LINE_BREAK = re.compile(r"(?:\.\.\.|…)?\n(?:\.\.\.|…)?")
# Limits on joining the cues of one sentence.
MAX_JOINED_SECONDS = 12.0
MAX_JOINED_CUES = 60  # some files have a cue for each word
MAX_GAP_SECONDS = 0.6
MAX_OVERLAP_SECONDS = 0.05
MAX_CUES_PER_STOP = 5  # subtitles with fewer full stops do not show where their sentences end
MAX_NAMED_STYLES = 8
MIN_PAIRED_CUES = 3


@dataclass
class Subtitles:
    cues: list[Cue] = field(default_factory=list)  # in the order of their times, with one speaker each
    left_out: list[Omission] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass
class Utterance:
    """What one speaker says within a cue."""

    speaker: str
    lines: list[str]


def read_subtitles(text: str, known_names: Collection[str] = ()) -> list[Cue]:
    """The cues that are spoken."""
    return parse_subtitles(text, known_names).cues


def parse_subtitles(text: str, known_names: Collection[str] = (), tags: Tags = NO_TAGS) -> Subtitles:
    """What is spoken, without markup, signs, songs and sound captions, and what is left out.

    The model's `tags` stay where they stand among words.
    """
    result = Subtitles()
    captions = _dialogue(text, result, tags)
    require_at_most(sum(len(line) for each in captions for line in each.lines), MAX_TEXT_CHARS, "spoken characters")
    spellings = {name_key(name): name for name in known_names}
    speaker_keys = {*spellings, *_speaker_keys(captions)}
    for caption in captions:
        for cue in _share_time(caption, _spoken_parts(caption, speaker_keys, tags, result.left_out)):
            speaker = spellings.setdefault(name_key(cue.speaker), one_line(cue.speaker)) if cue.speaker else ""
            result.cues.append(replace(cue, speaker=speaker))
    if not result.cues:
        advice = " ".join(result.warnings) or "Give the text of an SRT, VTT or ASS file."
        raise InputError(Message("{subtitles} has no cue with words. {advice}", advice=advice))
    result.cues.sort(key=lambda cue: cue.start)
    result.left_out.sort(key=lambda omission: omission.line)
    return result


def spoken_text(text: str, tags: Tags = NO_TAGS) -> str:
    """The words alone if the text is subtitles, and otherwise the text as it is."""
    if not looks_like_subtitles(text):
        return text
    return "\n".join(cue.text for cue in whole_sentences(parse_subtitles(text, tags=tags).cues, tags))


def whole_sentences(cues: list[Cue], tags: Tags = NO_TAGS) -> list[Cue]:
    """Join neighbouring cues that are one sentence, so that it is spoken in one take."""
    untagged = [replace(cue, text=tags.removed(cue.text).strip() or cue.text) for cue in cues] if tags else cues
    stops = sum(ends_sentence(cue.text) for cue in untagged)
    if stops * MAX_CUES_PER_STOP < len(cues):
        return cues
    joined = []
    first = 0
    while first < len(cues):
        last = _last_of_sentence(untagged, first)
        text = "\n".join(cue.text for cue in cues[first : last + 1])
        text = ELLIPSES_AT_LINE_BREAK.sub("\n", text)
        joined.append(replace(cues[first], end=cues[last].end, text=_one_line(text)))
        first = last + 1
    return joined


def _last_of_sentence(cues: list[Cue], first: int) -> int:
    """The index of the cue that ends the sentence, or `first` if no cue within reach does."""
    last = first
    reach = min(len(cues), first + MAX_JOINED_CUES)
    while last + 1 < reach and _runs_on(cues[first], cues[last], cues[last + 1]):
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


def _dialogue(text: str, result: Subtitles, tags: Tags) -> list[Caption]:
    """The captions that someone says, each once. The rest goes into `result`."""
    events = parse_events(text)
    captions = []
    unspoken_styles = []
    for event, kind in zip(events, unspoken_kinds(events), strict=True):
        lines = plain_lines(event, tags)
        if lines and kind:
            result.left_out.append(Omission(kind, event.line, " ".join(lines)))
            unspoken_styles.append(one_line(event.style or ""))
        elif lines:
            captions.append(Caption(event, tuple(lines)))
    if unspoken_styles:
        result.warnings.append(_styles_warning(unspoken_styles))
    strays = [Omission("text outside a cue", event.line, event.stray_text) for event in events if event.stray_text]
    if strays:
        result.left_out += strays
        result.warnings.append(
            f"Text after the cue of line {strays[0].line} is left out, because an empty line ends a WebVTT cue. "
            "Remove the empty line to have it spoken."
        )
    captions = said_once(sorted(captions, key=lambda caption: caption.event.start))
    paired = sum(first.event.start == second.event.start for first, second in pairwise(captions))
    if paired >= max(MIN_PAIRED_CUES, len(captions) / 3):
        result.warnings.append(
            "Most cues start together with another, and both are spoken. If the file has two languages, remove one."
        )
    return captions


def _styles_warning(styles: list[str]) -> str:
    names = list(dict.fromkeys(styles))
    listed = ", ".join(names[:MAX_NAMED_STYLES]) + (" and others" if len(names) > MAX_NAMED_STYLES else "")
    return (
        f"Signs and songs in the styles {listed} are left out. "
        "To have such a line spoken, give it the dialogue's style and no karaoke effect."
    )


def _speaker_keys(cues: list[Caption]) -> set[str]:
    """The keys of the names that stand before colons.

    A word such as "Problem:" has to be spoken. It counts as a name only if it is in capitals, if it comes again, or if
    most cues start with a name.
    """
    names = list(_capitalised_before_colons(cues))
    counts = Counter(map(name_key, names))
    if len(names) > max(1, len(cues) / 2):
        return set(counts)
    return {name_key(name) for name in names if name.isupper() or counts[name_key(name)] > 1}


def _capitalised_before_colons(captions: list[Caption]) -> Iterator[str]:
    for caption in captions:
        for line in caption.lines:
            name, _ = split_name(_without_dash(line), ())
            if name and not name[0].islower():
                yield name


def _spoken_parts(
    caption: Caption, speaker_keys: Collection[str], tags: Tags, left_out: list[Omission]
) -> list[tuple[str, str]]:
    """Each speaker of the caption with their words. Lyrics and sound captions go into `left_out`."""

    def leave_out(kind: str, match: re.Match[str]) -> str:
        if has_words(match[0]):
            left_out.append(Omission(kind, caption.event.line, match[0]))
        return ""

    def unless_spoken(kept: Tags, match: re.Match[str]) -> str:
        is_spoken = match[0] in kept or PAUSE.match(match[0]) or _is_aside(match)
        return match[0] if is_spoken else leave_out("sound caption", match)

    text = LYRICS.sub(lambda match: leave_out(SONG, match), "\n".join(caption.lines))
    parts = []
    for utterance in _utterances(text, caption.event.speaker, speaker_keys):
        lines = "\n".join(utterance.lines)
        # A tag without any words beside it, such as [music], is a caption for viewers.
        has_speech = tags and (has_words(SOUND_CAPTION.sub("", lines)) or tags.opens_with_spelled_word(lines))
        words = _one_line(SOUND_CAPTION.sub(partial(unless_spoken, tags if has_speech else NO_TAGS), lines))
        if has_words(PAUSE.sub("", words)):
            parts.append((utterance.speaker, words))
    return parts


def _is_aside(brackets: re.Match[str]) -> bool:
    """Whether these are round brackets around a phrase in the middle of a sentence. A caption is short, or apart."""
    before = brackets.string[max(0, brackets.start() - 2) : brackets.start()].rstrip()
    is_in_sentence = before[-1:].isalnum() or before.endswith(",")
    is_phrase = len(brackets[0].split()) >= MIN_ASIDE_WORDS and not brackets[0].isupper()
    return brackets[0].startswith("(") and is_in_sentence and is_phrase


def _utterances(text: str, speaker: str, speaker_keys: Collection[str]) -> list[Utterance]:
    """Split a cue where a name or a dash shows that the speaker changes."""
    utterances: list[Utterance] = []
    for line in filter(None, map(str.strip, text.split("\n"))):
        words = _without_dash(line)
        named = _named_utterance(words, speaker_keys)
        if named is not None:
            utterances.append(named)
        elif words != line or not utterances:
            utterances.append(Utterance(speaker, [words]))
        else:
            utterances[-1].lines.append(words)
    return utterances


def _without_dash(line: str) -> str:
    dash = SPEAKER_CHANGE.match(line)
    return line[dash.end() :] if dash else line


def _named_utterance(line: str, speaker_keys: Collection[str]) -> Utterance | None:
    """Read a line that opens with a voice tag, with a name in brackets, or with a name and a colon."""
    tagged = VOICE_MARK.match(line)
    if tagged:
        return Utterance(tagged[1], [_without_dash(tagged[2].strip())])
    bracketed = DIRECTION.match(line)
    if bracketed and name_key(bracketed[0][1:-1]) in speaker_keys:
        return Utterance(bracketed[0][1:-1].strip(), [line[bracketed.end() :].lstrip(":： ")])
    name, words = split_name(line, speaker_keys)
    if name and name_key(name) in speaker_keys:
        return Utterance(name, [words])
    return None


def _share_time(caption: Caption, parts: list[tuple[str, str]]) -> Iterator[Cue]:
    """Give each speaker's words a part of the caption's time, in proportion to their length."""
    start = caption.event.start
    remaining_characters = sum(len(words) for _, words in parts)
    for speaker, words in parts:
        share = len(words) / remaining_characters
        end = max(start, caption.event.end - (caption.event.end - start) * (1 - share))
        yield Cue(start, end, words, speaker)
        start = end
        remaining_characters -= len(words)


def _one_line(text: str) -> str:
    text = re.sub(f"(?<=[{CJK}])\n(?=[{CJK}])", "", text)
    return one_line(text)
