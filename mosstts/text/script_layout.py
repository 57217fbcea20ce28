"""Finds out how a script writes its names, and reads them. The whole script decides, since one line can mean anything.

Besides `Ann: Hello`, a printed play has `Ann. Hello`, and a screenplay has ANN on a line of its own.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from .delivery import SPEED
from .dialogue import TYPED_TAG
from .names import DIRECTION, LEADING_MARKS, looks_like_name, name_key, split_name
from .screenplay import is_scene_heading, is_transition
from .spoken import PAUSE, has_words
from .tags import Tags

NAME_IN_BRACKETS = re.compile(
    rf"{LEADING_MARKS}[\[【［]\s*(?!\s)(?P<name>[^\[\]【】［］\n]{{1,40}}?)\s*[\]】］][*_]*(?P<words>.*)"
)
CLOCK = r"\d\d?:\d\d(?::\d\d)?(?:[.,]\d{1,3})?"
# A direction, a time or a line's number before the name.
LEAD_IN = re.compile(rf"(?:{DIRECTION.pattern}|{CLOCK}(?: ?[-–—])?|\d{{1,5}}[.)、]|\d{{1,5}}(?=\s))\s*")
TITLE = r"(?i:mrs?|ms|dr|st|rev|prof|capt|col|gen|lt|sgt|hon|mme|mlle|sra?)\. "
PLAY_NAME = rf"[*_]{{0,3}}(?P<name>(?:{TITLE}){{0,2}}(?!{TITLE})[^\W\d_][^.:：!?,;()\[\]*_]{{0,38}}?)[*_]{{0,3}}"
# "Ann. Hello", "Ann (softly). Hello", or without the stop "ANN [softly] Hello".
NAME_AND_STOP = re.compile(
    rf"{PLAY_NAME}(?: ?(?P<direction>{DIRECTION.pattern})[.:]?|\.(?!\s?\.))[*_]{{0,3}}(?:\s+|$)(?P<words>.*)"
)
# A name on a line of its own, with extensions such as (V.O.), Fountain's marks, or a transcript's time.
NAME_ALONE = re.compile(rf"(?P<forced>@)?{PLAY_NAME}(?:\s*\([^()]*\))*(?:\s*\^|\s+(?P<time>{CLOCK}))?[*_]{{0,3}}")
MAX_NAME_LINE_CHARACTERS = 100
MIN_PLAY_SHARE = 0.3  # of the paragraphs open with a name that comes again, if the text is a play


class Row(NamedTuple):
    """A line of the file without the spaces around it."""

    number: int
    text: str
    indent: int = 0


class Layout:
    """The names of a script's rows."""

    def __init__(self, rows: Sequence[Row], known: Collection[str], tags: Tags) -> None:
        """`known` has the keys of the names that have a voice."""
        self._texts = [row.text for row in rows]
        may_be_named = {index: text for index, text in enumerate(self._texts) if not tags.opens_with_spelled_word(text)}
        marked = _MarkedNames(may_be_named.values(), known)
        self._turns = {index: turn for index, text in may_be_named.items() if (turn := marked.split(text))}
        self.has_scenes = any(map(is_scene_heading, self._texts))
        alone = self._names_alone(known)
        with_stop = self._names_with_stop(known)
        self.is_screenplay = len(alone) > max(len(self._turns), len(with_stop))
        self.is_play = not self.is_screenplay and len(with_stop) > len(self._turns)
        if self.is_screenplay or self.is_play:
            own = {**alone, **with_stop} if self.is_play else alone
            # Here a colon mostly belongs to a sentence, a sign or the title page.
            speakers = {*known, *(name_key(name) for name, _ in own.values())}
            marked_turns = {index: turn for index, turn in self._turns.items() if name_key(turn[0]) in speakers}
            self._turns = {**marked_turns, **own}
        else:
            self._turns |= {index: turn for index, turn in alone.items() if name_key(turn[0]) in known}
        apart = sum(self._opens_paragraph(index) for index in self._turns if index > 0)
        self.has_turns_apart = apart > len(self._turns) / 2  # an empty line comes before each turn

    def turn(self, index: int) -> tuple[str, str] | None:
        """The name that opens a row and the words after it, or None."""
        return self._turns.get(index)

    def _opens_paragraph(self, index: int) -> bool:
        return index == 0 or not self._texts[index - 1]

    def _has_words_below(self, index: int) -> bool:
        below = index + 1
        return below < len(self._texts) and bool(self._texts[below]) and not is_scene_heading(self._texts[below])

    def _has_speech_after_gap(self, index: int) -> bool:
        """Scene headings, transitions and other names are in capitals, and speech seldom is."""
        gap, below = (*self._texts[index + 1 : index + 3], "", "")[:2]
        return not gap and bool(below) and not below.isupper() and not is_scene_heading(below)

    def _names_alone(self, known: Collection[str]) -> dict[int, tuple[str, str]]:
        candidates = {}
        for index, text in enumerate(self._texts):
            name = None if index in self._turns and not text[-1].isdigit() else _name_alone(text, known)
            if name and index + 1 not in self._turns:
                candidates[index] = name
        usual = {index for index in candidates if self._opens_paragraph(index) and self._has_words_below(index)}
        if len(usual) > 1 or (usual and self.has_scenes):
            speakers = {name_key(candidates[index]) for index in usual}
            names = {
                index: name
                for index, name in candidates.items()
                if self._has_words_below(index) and (index in usual or name_key(name) in speakers)
            }
        else:
            names = {}
        if len(names) < len(candidates) / 2:
            # Copying from a PDF drops all empty lines, and copying from a word processor adds one after each line.
            counts = Counter(map(name_key, candidates.values()))
            names |= {index: name for index, name in candidates.items() if counts[name_key(name)] > 1}
            if self.has_scenes and not usual:
                names |= {index: name for index, name in candidates.items() if self._has_speech_after_gap(index)}
        names |= {index: name for index, name in candidates.items() if name_key(name) in known}
        return {index: (name, "") for index, name in names.items()}

    def _names_with_stop(self, known: Collection[str]) -> dict[int, tuple[str, str]]:
        candidates = {}
        for index, text in enumerate(self._texts):
            turn = _name_with_stop(text, known)
            if turn and (turn[1] or self._has_words_below(index)):
                candidates[index] = turn
        openings = [index for index, text in enumerate(self._texts) if text and self._opens_paragraph(index)]
        if len(openings) > len(candidates) / 2:  # then a wrapped line that opens with "Ann." ends a sentence
            candidates = {index: turn for index, turn in candidates.items() if self._opens_paragraph(index)}
        counts = Counter(name_key(name) for name, _ in candidates.values())
        sure = {
            index: (name, words)
            for index, (name, words) in candidates.items()
            if name_key(name) in known or counts[name_key(name)] > 1 or name.isupper()
        }
        speakers = {name_key(name) for name, _ in sure.values()}
        if len(sure) < MIN_PLAY_SHARE * len(openings) or (len(speakers) < 2 and not speakers & set(known)):
            return {}
        return sure | {index: turn for index, turn in candidates.items() if self._opens_paragraph(index)}


def _name_alone(text: str, known: Collection[str]) -> str | None:
    match = NAME_ALONE.fullmatch(text) if len(text) <= MAX_NAME_LINE_CHARACTERS else None
    if match is None or is_scene_heading(text) or is_transition(text):
        return None
    name = " ".join(match["name"].split())
    if name_key(name) in known or match["forced"]:
        return name
    is_marked = name.isupper() or match["time"]
    return name if is_marked and looks_like_name(name) else None


def _name_with_stop(text: str, known: Collection[str]) -> tuple[str, str] | None:
    match = NAME_AND_STOP.match(text)
    if match is None or is_scene_heading(text):
        return None
    name = " ".join(match["name"].split())
    if name[0].islower() or not (name_key(name) in known or looks_like_name(name)):
        return None
    return name, f"{match['direction'] or ''} {match['words']}".strip() if match["words"] else ""


class _MarkedNames:
    """Reads the names that have a colon or brackets, and tells them from stage directions.

    An unknown word in brackets may be either. It is a name unless the script writes more of its names in another way.
    """

    def __init__(self, texts: Iterable[str], known: Collection[str]) -> None:
        self._known = set(known)
        with_colon = 0
        in_brackets = 0
        for text in texts:
            name, _ = split_name(text, known)
            if name:
                self._known.add(name_key(name))
                with_colon += 1
            match = NAME_IN_BRACKETS.match(text)
            if match and has_words(match["words"]) and _could_be_new_name(match["name"]):
                in_brackets += 1
        self._brackets_hold_names = with_colon == 0 or in_brackets > with_colon

    def split(self, text: str) -> tuple[str, str] | None:
        """The line's name and its words."""
        for form in (self._after_lead_in, self._before_colon, self._in_brackets):
            name, words = form(text)
            if name is not None:
                return name, words
        return None

    def _after_lead_in(self, text: str) -> tuple[str | None, str]:
        """As in "(softly) Ann: Hello", "7. Ann: Hello" or "00:12 Ann: Hello". A direction stays with the words."""
        match = LEAD_IN.match(text)
        if match is None or name_key(match[0].strip(" []【】［］")) in self._known:
            return None, text
        lead_in = match[0]
        name, words = split_name(text[match.end() :], self._known)
        if not name:
            return None, text
        if name_key(name) not in self._known and self._is_new_name(lead_in.strip()[1:-1]):
            return None, text  # the brackets hold the name, and the colon is part of the words
        if DIRECTION.match(text):
            words = f"{lead_in} {words}"
        return name, words

    def _before_colon(self, text: str) -> tuple[str | None, str]:
        return split_name(text, self._known)

    def _in_brackets(self, text: str) -> tuple[str | None, str]:
        match = NAME_IN_BRACKETS.match(text)
        if match is None or PAUSE.match(text) or SPEED.match(text):
            return None, text
        name = " ".join(match["name"].split())
        if name_key(name) in self._known or _is_speaker_tag(name) or self._is_new_name(name):
            return name, match["words"]
        return None, text

    def _is_new_name(self, bracketed: str) -> bool:
        return self._brackets_hold_names and _could_be_new_name(bracketed)


def _is_speaker_tag(bracketed: str) -> bool:
    return bool(TYPED_TAG.fullmatch(f"[{bracketed}]"))


def _could_be_new_name(bracketed: str) -> bool:
    if not looks_like_name(bracketed) or bracketed.endswith("."):  # "[Exit Tom.]" is a sentence
        return False
    return not bracketed[0].islower() and not _is_speaker_tag(bracketed)
