"""Compares what was heard with what was meant. Words are compared by their sound, and weighed by their meaning.

Whisper mishears too, so a difference counts only if it changes the meaning, or is too large to be a slip of the ear.
`benchmarks/listener.py` measures these rules.
"""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import product
from typing import NamedTuple

from ..core.errors import require_package
from ..text.numbers.speller import SPELLERS
from ..text.split import UNSPACED
from .lexicon import NEGATING_PREFIXES
from .readings import readings
from .words import Role, Word, read_words, sound

# A distance is the share of sounds that have to change, so 0 is the same sound and 1 has nothing in common.
MAX_NUMBER_DISTANCE = 0.34  # between a number and a word that is none
MAX_WORD_DISTANCE = 0.7
MAX_SLURRED_DISTANCE = {"en": 0.5}
MAX_NAME_DISTANCE = 0.75  # Whisper cannot know how a name is spelled
MAX_TAKE_DISTANCE = 0.25  # of all the slips together
MIN_TAKE_SOUNDS = 16  # a shorter take may have as many slips as one of this length
MIN_WRONG_SOUNDS = {"en": 3}  # in a wrong word. English sounds are consonants alone
MIN_WRONG_LETTERS = 8  # the same for the other languages, which Whisper knows less well
MIN_STEM_LETTERS = 4  # after a negating prefix
LETTERS_PER_PHONETIC_CHARACTER = 2
BETWEEN_UNSPACED = re.compile(f"(?<=[{UNSPACED}]) (?=[{UNSPACED}])")


class Difference(NamedTuple):
    """A stretch where the texts differ. One side is empty where words are missing or added."""

    meant: list[Word]
    heard: list[Word]

    def __str__(self) -> str:
        meant, heard = (_joined(words) for words in self)
        if not heard:
            return f"“{meant}” is missing"
        return f"“{meant}” became “{heard}”" if meant else f"“{heard}” was added"


class Comparison(NamedTuple):
    mistakes: list[Difference]  # the differences that matter
    error_rate: float  # their share of the words, from 0 to 1


def compare(meant: str, heard: str, language: str) -> Comparison:
    """`language` is a code such as `en`."""
    as_written = _compare(meant, heard, language)
    spell = SPELLERS.get(language)
    if not as_written.mistakes or spell is None:
        return as_written
    # A date, a price or a fraction is not read numeral by numeral.
    return min(as_written, _compare(spell(meant), spell(heard), language), key=lambda each: len(each.mistakes))


def _compare(meant: str, heard: str, language: str) -> Comparison:
    meant_words = read_words(meant, language)
    differences = list(_differences(meant_words, read_words(heard, language), language))
    mistakes = [difference for difference in differences if _matters(difference, language)]
    if not mistakes:
        slips = sum(_weighty_edits(difference, language) for difference in differences)
        if slips > MAX_TAKE_DISTANCE * max(len(sound(meant_words, language)), MIN_TAKE_SOUNDS):
            mistakes = differences
    wrong_words = sum(max(map(len, mistake)) for mistake in mistakes)
    return Comparison(mistakes, min(1.0, wrong_words / max(len(meant_words), 1)))


def _differences(meant: list[Word], heard: list[Word], language: str) -> Iterator[Difference]:
    """Each stretch that is spelled differently, with its numerals in the reading that fits best."""
    for meant_span, heard_span in _unequal_spans(meant, heard):
        sides = (meant[meant_span], heard[heard_span])
        if not all(sides):
            yield Difference(*sides)
            continue
        pairs = product(*(readings(side, language) for side in sides))
        yield min(
            (Difference(*pair) for pair in pairs), key=lambda pair: (_numbers_differ(pair), _edits(pair, language))
        )


def _unequal_spans(meant: list[Word], heard: list[Word]) -> list[tuple[slice, slice]]:
    """Where the words differ. One light word between two replacements may match by chance, so it joins them."""
    spans: list[tuple[slice, slice]] = []
    last_kind = None
    matcher = SequenceMatcher(None, _letters(meant), _letters(heard), autojunk=False)
    for kind, meant_start, meant_end, heard_start, heard_end in matcher.get_opcodes():
        if kind == "equal":
            continue
        between: list[Word] = meant[spans[-1][0].stop : meant_start] if kind == last_kind == "replace" else []
        if [word.role for word in between] == [Role.LIGHT]:
            meant_start, heard_start = (span.start for span in spans.pop())
        spans.append((slice(meant_start, meant_end), slice(heard_start, heard_end)))
        last_kind = kind
    return spans


def _matters(difference: Difference, language: str) -> bool:
    meant, heard = difference
    if _with_role(meant, Role.PHONETIC):
        return not heard or _edits(difference, language) > 0
    if _drops_or_adds_sentence(difference, language) or _changes_prefix(difference, language):
        return True
    if _is_slurred(difference, language):
        return False
    return (
        _changes_negation(difference, language)
        or _changes_number(difference, language)
        or _drops_or_adds_words(difference, language)
        or _changes_word(difference, language)
    )


def _changes_negation(difference: Difference, language: str) -> bool:
    """One that only sounds the same, as "know" does, is no change."""
    meant, heard = (len(_with_role(words, Role.NEGATION)) for words in difference)
    return meant != heard and _edits(difference, language) > 0


def _changes_prefix(difference: Difference, language: str) -> bool:
    """Whether a word became its opposite, as "unsafe" does when it is heard as "safe"."""
    if any(len(words) != 1 for words in difference):
        return False
    stem, word = sorted((words[0].letters for words in difference), key=len)
    return len(stem) >= MIN_STEM_LETTERS and any(
        word == prefix + stem for prefix in NEGATING_PREFIXES.get(language, ())
    )


def _changes_number(difference: Difference, language: str) -> bool:
    if not _numbers_differ(difference):
        return False
    if all(_with_role(words, Role.NUMBER) for words in difference):
        return _edits(difference, language) > 0 or len(difference.meant) == len(difference.heard) == 1
    if not all(difference):
        return True
    return _edits(difference, language) > 1 and _distance(difference, language) > MAX_NUMBER_DISTANCE


def _numbers_differ(difference: Difference) -> bool:
    meant, heard = ("".join(_letters(_with_role(words, Role.NUMBER))) for words in difference)
    is_respaced = len({"".join(_letters(words)) for words in difference}) == 1
    return meant != heard and not is_respaced


def _drops_or_adds_sentence(difference: Difference, language: str) -> bool:
    """Whether one side holds a whole sentence, however short, and the other has too little sound for it."""
    shorter, longer = sorted(difference, key=lambda words: (len(sound(words, language)), len(words)))
    if not shorter:
        # Of "I do. I really do.", the words that are found missing may be "do. I".
        return any(word.opens_sentence for word in longer) and any(word.closes_sentence for word in longer)
    sentence = _first_whole_sentence(longer)
    if not sentence:
        return False
    lost_sounds = len(sound(longer, language)) - len(sound(shorter, language))
    has_lost_most = lost_sounds > len(sound(sentence, language)) / 2
    return has_lost_most and _weighty_edits(difference, language) > 1


def _first_whole_sentence(words: list[Word]) -> list[Word]:
    start = None
    for index, word in enumerate(words):
        if word.opens_sentence:
            start = index
        if word.closes_sentence and start is not None:
            return words[start : index + 1]
    return []


def _drops_or_adds_words(difference: Difference, language: str) -> bool:
    if all(difference):
        return False
    words = difference.meant or difference.heard
    if language == "en":
        return bool(_weighty(words)) or len(words) > 2
    return len(sound(_weighty(words), language)) >= MIN_WRONG_LETTERS


def _changes_word(difference: Difference, language: str) -> bool:
    """Light words may be what the others were misheard as, or may have come and gone beside them."""
    return _sounds_unlike(difference, language) and _sounds_unlike(_without_light_words(difference), language)


def _sounds_unlike(difference: Difference, language: str) -> bool:
    has_name = any(_with_role(words, Role.NAME) for words in difference)
    max_distance = MAX_NAME_DISTANCE if has_name else MAX_WORD_DISTANCE
    is_long_enough = _edits(difference, language) >= MIN_WRONG_SOUNDS.get(language, MIN_WRONG_LETTERS)
    return is_long_enough and _distance(difference, language) > max_distance


def _is_slurred(difference: Difference, language: str) -> bool:
    """Whether several words were heard as other words that sound much the same, as "in doubt" is as "not out"."""
    if min(map(len, difference)) < 2 or all(_with_role(words, Role.NUMBER) for words in difference):
        return False
    return _distance(difference, language) <= MAX_SLURRED_DISTANCE.get(language, 0)


def _edits(difference: Difference, language: str) -> int:
    """How many sounds have to change. Phonetic spelling stands for any sounds of about its length."""
    phonetic = _with_role(difference.meant, Role.PHONETIC)
    meant = sound([word for word in difference.meant if word.role is not Role.PHONETIC], language)
    edits = require_package("jellyfish", "jellyfish").levenshtein_distance(meant, sound(difference.heard, language))
    return max(0, edits - LETTERS_PER_PHONETIC_CHARACTER * sum(len(word.letters) for word in phonetic))


def _weighty_edits(difference: Difference, language: str) -> int:
    """The edits that remain when light words may come and go."""
    return min(_edits(difference, language), _edits(_without_light_words(difference), language))


def _without_light_words(difference: Difference) -> Difference:
    return Difference(_weighty(difference.meant), _weighty(difference.heard))


def _distance(difference: Difference, language: str) -> float:
    return _edits(difference, language) / max(1, *(len(sound(words, language)) for words in difference))


def _with_role(words: list[Word], role: Role) -> list[Word]:
    return [word for word in words if word.role is role]


def _weighty(words: list[Word]) -> list[Word]:
    return [word for word in words if word.role is not Role.LIGHT]


def _letters(words: list[Word]) -> list[str]:
    return [word.letters for word in words]


def _joined(words: list[Word]) -> str:
    return BETWEEN_UNSPACED.sub("", " ".join(word.text for word in words if word.text))
