"""Reads a script of named lines, as people type them."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from ..core.errors import InputError
from ..core.messages import Message
from .dialogue import TYPED_TAG, tidy_tags
from .names import DIRECTION, LEADING_MARKS, is_one_slip_from, looks_like_name, name_key, split_name
from .spoken import PAUSE, has_words

NARRATOR = "Narrator"
NAME_IN_BRACKETS = re.compile(
    rf"{LEADING_MARKS}[\[【［]\s*(?!\s)(?P<name>[^\[\]【】［］\n]{{1,40}}?)\s*[\]】］][*_]*(?P<words>.*)"
)
SQUARE_DIRECTION = re.compile(r"\[[^\[\]]*\]|【[^【】]*】|［[^［］]*］")
LEAD_IN = re.compile(rf"(?:{DIRECTION.pattern}|\d\d?:\d\d(?::\d\d)?)\s*")  # a direction or a time before the name
BEFORE_INNER_TAG = re.compile(r"(?<=[^*_\s])\s*(?=\[S\d+\])")  # a tag such as [S2] in the middle of a line
MAX_SHORT_NAME_CHARACTERS = 4  # names such as Tim and Tom often differ by one letter on purpose
MAX_LINES_OF_A_SLIP = 2  # a name that has more lines is meant


@dataclass(frozen=True)
class Line:
    """What one speaker says in one line of the script."""

    number: int
    name: str  # as it was first spelt
    words: str  # without stage directions; it may be nothing but a pause


def read_script(script: str, cast: Collection[str] = (), library: Collection[str] = ()) -> list[Line]:
    """The lines that are spoken. `cast` and `library` are the names that have a voice."""
    numbered_texts = _numbered_texts(script)
    spellings = {name_key(name): name for name in (NARRATOR, *library, *cast)}
    narrator = spellings[name_key(NARRATOR)]
    finder = NameFinder([text for _, text in numbered_texts], spellings)
    lines = []
    announced = None  # a name on a line of its own speaks until the next empty line
    for number, text in numbered_texts:
        name, words = finder.split(text)
        if name is not None:
            name = spellings.setdefault(name_key(name), name)
        speaker = name or announced
        # Round brackets in the narrator's prose are asides, unless they fill the line.
        is_prose = not speaker and not DIRECTION.fullmatch(text.strip("*_"))
        words = _without_directions(words, SQUARE_DIRECTION if is_prose else DIRECTION)
        if name or not text:
            announced = None if has_words(words) else name
        if has_words(words):
            lines.append(Line(number, speaker or narrator, words))
    _refuse_slips(lines, set(map(name_key, cast)), set(map(name_key, library)), spellings)
    return lines


class NameFinder:
    """Tells the name at the start of a line from a stage direction.

    An unknown word in brackets may be either. It is a name unless the script writes more of its names with colons.
    """

    def __init__(self, texts: list[str], known: Collection[str]) -> None:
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

    def split(self, text: str) -> tuple[str | None, str]:
        """The line's name and its words, or None and the whole line."""
        for form in (self._after_lead_in, self._before_colon, self._in_brackets):
            name, words = form(text)
            if name is not None:
                return name, words
        return None, text

    def _after_lead_in(self, text: str) -> tuple[str | None, str]:
        """As in "(softly) Ann: Hello" or "00:12 Ann: Hello". A pause before the name is kept."""
        match = LEAD_IN.match(text)
        if match is None or name_key(match[0].strip(" []【】［］")) in self._known:
            return None, text
        lead_in = match[0]
        name, words = split_name(text[match.end() :], self._known)
        if not name:
            return None, text
        if name_key(name) not in self._known and self._is_new_name(lead_in.strip()[1:-1]):
            return None, text  # the brackets hold the name, and the colon is part of the words
        if PAUSE.match(text):
            words = f"{lead_in} {words}"
        return name, words

    def _before_colon(self, text: str) -> tuple[str | None, str]:
        return split_name(text, self._known)

    def _in_brackets(self, text: str) -> tuple[str | None, str]:
        match = NAME_IN_BRACKETS.match(text)
        if match is None or PAUSE.match(text):
            return None, text
        name = " ".join(match["name"].split())
        if name_key(name) in self._known or _is_speaker_tag(name) or self._is_new_name(name):
            return name, match["words"]
        return None, text

    def _is_new_name(self, bracketed: str) -> bool:
        return self._brackets_hold_names and _could_be_new_name(bracketed)


def _numbered_texts(script: str) -> list[tuple[int, str]]:
    """Each line with its number. A line with several speaker tags gives one text for each."""
    texts = []
    for number, line in enumerate(script.lstrip("\ufeff").splitlines(), 1):
        for text in BEFORE_INNER_TAG.split(tidy_tags(line)):
            texts.append((number, text.strip()))
    return texts


def _is_speaker_tag(bracketed: str) -> bool:
    return bool(TYPED_TAG.fullmatch(f"[{bracketed}]"))


def _could_be_new_name(bracketed: str) -> bool:
    return looks_like_name(bracketed) and not bracketed[0].islower() and not _is_speaker_tag(bracketed)


def _without_directions(words: str, direction: re.Pattern[str]) -> str:
    words = direction.sub(_space_unless_pause, words)
    words = " ".join(words.split())
    return re.sub(r" (?=[,.](?: |$))", "", words)  # the space that a direction left before a comma or a full stop


def _space_unless_pause(direction: re.Match[str]) -> str:
    return direction[0] if PAUSE.fullmatch(direction[0]) else " "


def _refuse_slips(lines: list[Line], cast: set[str], library: set[str], spellings: dict[str, str]) -> None:
    """Refuse a mistyped name, which would otherwise get a voice of its own."""
    counts = Counter(name_key(line.name) for line in lines)
    has_voice = cast | library
    for line in lines:
        typed = name_key(line.name)
        if typed in has_voice or counts[typed] > MAX_LINES_OF_A_SLIP:
            continue
        meant = _meant_name(typed, counts, cast, library)
        if meant is not None:
            raise InputError(
                Message(
                    "{script}, line {number}: {typed} looks like a slip for {meant}. Correct it, or give {typed} a "
                    "voice in the cast or the library.",
                    number=line.number,
                    typed=line.name,
                    meant=spellings[meant],
                )
            )


def _meant_name(typed: str, counts: Counter[str], cast: set[str], library: set[str]) -> str | None:
    """The name that `typed` is probably a slip for. `counts` has the number of lines of each name."""
    for meant in (*cast, *counts):
        if not is_one_slip_from(typed, meant):
            continue
        if meant in cast:
            return meant
        is_likelier = meant in library or counts[meant] > counts[typed] == 1
        if is_likelier and not _could_be_two_short_names(typed, meant):
            return meant
    return None


def _could_be_two_short_names(typed: str, meant: str) -> bool:
    has_swapped_letters = sorted(typed) == sorted(meant)
    return len(typed) == len(meant) <= MAX_SHORT_NAME_CHARACTERS and not has_swapped_letters
