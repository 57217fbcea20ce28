"""Cuts a paragraph into sentences and pieces of a given size.

The pieces always add up to the text, character for character.
"""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from ..core.errors import require_package

# Ranges and sets for the character classes of regular expressions.
CJK = "\u2e80-\u9fff\uf900-\ufaff\uff00-\uffef"
SOUTHEAST_ASIAN = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
UNSPACED = CJK + SOUTHEAST_ASIAN  # the writing systems without spaces between words
SPACED_STOPS = ".!?…‼⁇⁈⁉؟۔\u037e։።"
UNSPACED_STOPS = "。．！？｡।॥។။"  # these end a sentence even when no space follows
STOPS = SPACED_STOPS + UNSPACED_STOPS
CLOSERS = "\"'”’»›)\\]}）】》」』*_"  # quotes, brackets and emphasis marks that may follow a stop
SOFT_HYPHENS = "\xad\ufffe"  # PDF readers copy a hyphen at the end of a line as the second
HYPHENS = "-\u2010" + SOFT_HYPHENS

CLAUSE_END = re.compile(rf"[,;:،؛][{CLOSERS}]*\s+|[，、；：][{CLOSERS}]*\s*|[—–]+\s*(?=\D)")
WORD_END = re.compile(r"[\s\u200b]+")
FINAL_STOP = re.compile(rf"[{STOPS}][{CLOSERS}\s]*$")
# A line or a cue that ends in one of these goes on in the next, which sentencex never sees.
TITLES = (
    "mr|mrs|ms|dr|prof|st|mt|sr|sra|jr|vs|fig|vol|nr|mme|mlle|hr|fr|bzw|ca|capt|lt|sgt|rev"
    "|vgl|abb|bzgl|ggf|inkl|evtl|srta|dra|lic|pág|dott|avv|dhr|mevr|bijv|skt|např|tzv|tzw"
)
FINAL_TITLE = re.compile(rf"(?:^|[\s(\"'“{CJK}])(?:{TITLES})\.$", re.IGNORECASE)
ENDING_CHARACTERS = 24  # enough to hold a title, or a stop and its closers
# A full stop after a number makes an ordinal in German and other languages. A noun then follows with a capital letter,
# so German is told by the article before the number, or the month after it.
NUMBER_BEFORE_STOP = re.compile(r"(?<![\w.,:])\d{1,3}$")
ARTICLE_AND_NUMBER = re.compile(
    r"(?i)(?<!\bI )\b(?:am|im|vom|zum|zur|beim|der|die|das|dem|den|des|(?:mein|dein|sein|ihr|unser|jede)e?[mnrs]?)"
    r"\s\d{1,3}$"
)
GERMAN_MONTH = re.compile(r"(?:Januar|Februar|März|April|Mai|Juni|Juli|August|September|Oktober|November|Dezember)\b")
ITEM_NUMBER = re.compile(r"\W{0,3}(?:\d{1,2}|[a-z])\.\)?\s*")  # a list's "1." is no sentence of its own
ITEM_NUMBER_CHARACTERS = 12
# What belongs to a sentence after its stop. German closes a quote with “ or «, and French with a space and ».
AFTER_STOP = re.compile(rf"[{STOPS}]*[{CLOSERS}]*(?:(?:[“‘«‹]|\s[»›])(?=\s|$))?\s*")

# sentencex never cuts inside quotes or brackets, but a long speech needs cuts and cues too. It therefore reads a copy
# of the same length with spaces in their place. It does not take an ellipsis for a stop, so that becomes one.
ENCLOSING_MARKS = '"“”„‟‘‚«»‹›()[]{}（）【】《》〈〉「」『』*_`'
FOR_SENTENCEX = str.maketrans(dict.fromkeys(ENCLOSING_MARKS, " ") | {"…": "!"})
DOTS = re.compile(r"\.{3,}")
# The wide full stop is also a decimal point, and ends an initial.
WIDE_FULL_STOP = re.compile(r"(?<![\dＡ-Ｚａ-ｚ])．|．(?![\dＡ-Ｚａ-ｚ])")
# A single quote, unlike an apostrophe, has no letter on one side. Rust's strings cannot hold a lone surrogate.
ALSO_HIDDEN = re.compile(r"(?<!\w)['’]|['’](?!\w)|[\ud800-\udfff]")
# sentencex takes these everyday words for abbreviations. Before a capital letter, their full stop ends a sentence.
FALSE_ABBREVIATION = re.compile(r"(?<![\w.])(a|etc|ill|may|me|miss|[Nn]o)\.(?=\s+[A-Z])")
# sentencex takes quadratic time on text without spaces, so it reads windows, with some context on either side.
WINDOW_CHARACTERS = 1000
CONTEXT_CHARACTERS = 100
# sentencex chooses its abbreviations by language. Most requests name none, so the alphabet decides.
ALPHABETS = {
    "ru": re.compile("[\u0400-\u04ff]"),
    "el": re.compile("[\u0370-\u03ff]"),
    "hi": re.compile("[\u0900-\u097f]"),
}

# A mark such as [laugh], or IPA between slashes. Half of one would be read aloud.
UNBREAKABLE = re.compile(r"\[[^\[\]\n]{1,60}\]|(?<![\w/])/[^/\s][^/\n]{0,200}/(?![\w/])")
# Thai and Lao vowels that are written before their consonant, the zero-width joiner, and Devanagari's virama.
JOINS_NEXT_LETTER = "เแโใไເແໂໃໄ\u200d\u094d"

Size = Callable[[str], float]


class Unit(NamedTuple):
    """A sentence, clause, word or letter that is packed into a piece whole."""

    text: str
    size: float


def sentences(text: str) -> list[str]:
    """Cut after each sentence, also inside quotes. Closing quotes and white space stay with the sentence before."""
    ends = [0]
    reached = 0
    for stop in _possible_stops(text):
        if stop < reached:
            continue  # one of a run of stops
        reached = _end_after(text, stop)
        is_item_number = stop - ends[-1] < ITEM_NUMBER_CHARACTERS and ITEM_NUMBER.fullmatch(text, ends[-1], reached)
        if not is_item_number and _is_sentence_end(text, stop, reached):
            ends.append(reached)
    return _cut_outside_marks(text, ends)


def ends_sentence(text: str) -> bool:
    """Whether the text ends in a stop that is not the full stop of a title such as "Mr."."""
    ending = text.rstrip()[-ENDING_CHARACTERS:]
    return bool(FINAL_STOP.search(ending)) and not FINAL_TITLE.search(ending)


def split(text: str, size: Size, limit: float) -> list[str]:
    """Cut into pieces of about equal size. None is above `limit`, unless it is a single character.

    Cuts fall between sentences. Only a sentence that is too large is cut at its clauses, and so on down to letters.
    """
    size = cache(size)  # words and letters repeat, and measuring one is slow
    return _split(text, size, limit, [sentences, _clauses, _words, _letters, list])


def _split(text: str, size: Size, limit: float, cutters: list[Callable[[str], list[str]]]) -> list[str]:
    if not cutters or size(text) <= limit:
        return [text]
    cut, *finer_cutters = cutters
    pieces: list[str] = []
    waiting: list[Unit] = []
    for part in cut(text):
        unit = Unit(part, size(part))
        if unit.size <= limit:
            waiting.append(unit)
            continue
        pieces += _pack(waiting, limit)
        pieces += _split(part, size, limit, finer_cutters)
        waiting = []
    return pieces + _pack(waiting, limit)


def _pack(units: list[Unit], limit: float) -> list[str]:
    """Join neighbouring units. Each piece aims at an equal share of what remains, so that the last is not tiny."""
    pieces: list[list[str]] = []
    remaining = sum(unit.size for unit in units)
    filled = 0.0
    share = 0.0
    for unit in units:
        is_full = filled + unit.size > limit or filled + unit.size / 2 > share
        if not pieces or (is_full and unit.size > 0):
            pieces.append([])
            filled = 0.0
            share = remaining / max(1, math.ceil(remaining / limit))
        pieces[-1].append(unit.text)
        filled += unit.size
        remaining -= unit.size
    return ["".join(piece) for piece in pieces]


def _possible_stops(text: str) -> Iterator[int]:
    """The index of the last character of each sentence that sentencex finds."""
    sentencex = require_package("sentencex", "sentencex", "Splitting sentences")
    language = _language_of(text)
    plain = ALSO_HIDDEN.sub(" ", text).translate(FOR_SENTENCEX)
    plain = FALSE_ABBREVIATION.sub(r"\1!", plain)
    plain = DOTS.sub(lambda dots: "!".rjust(len(dots[0])), plain)
    plain = WIDE_FULL_STOP.sub("。", plain).replace("．", ",")
    for start in range(0, len(plain), WINDOW_CHARACTERS):
        end = start + WINDOW_CHARACTERS
        index = max(0, start - CONTEXT_CHARACTERS)
        for sentence in sentencex.segment(language, plain[index : end + CONTEXT_CHARACTERS]):
            words = sentence.strip()
            index = plain.index(words, index) + len(words)
            if words and start < index <= end:
                yield index - 1


def _language_of(text: str) -> str:
    for language, letter in ALPHABETS.items():
        if len(letter.findall(text)) > len(text) / 3:
            return language
    return "en"


def _end_after(text: str, stop: int) -> int:
    """Where the sentence ends whose stop is at that index."""
    rest = AFTER_STOP.match(text, stop + 1)
    assert rest is not None  # the pattern also matches the empty string
    return rest.end()


def _is_sentence_end(text: str, stop: int, end: int) -> bool:
    """Whether a pause belongs at a stop that sentencex found."""
    before = text[max(0, stop - ENDING_CHARACTERS) : stop]
    if text[stop] == ";":
        return bool(ALPHABETS["el"].match(before[-1:]))  # the Greek question mark
    if not ends_sentence(before + text[stop]):
        return False
    if text[stop:end].strip() == "." and _is_ordinal(before, text[end : end + ENDING_CHARACTERS]):
        return False
    ending = text[stop:end]
    following = text[end : end + 1]
    if following.islower() and ending.strip() != ".":
        return False  # as in: "Stop!" she said
    if text[stop] in UNSPACED_STOPS or ending[-1].isspace():
        return True
    return bool(re.match(f"[{CJK}]", following))  # otherwise the stop is inside a word, as in Example.Com


def _is_ordinal(before: str, after: str) -> bool:
    """Whether the full stop between these two stretches is that of an ordinal number, as in "am 3. Mai"."""
    if not NUMBER_BEFORE_STOP.search(before):
        return False
    return after[:1].islower() or bool(ARTICLE_AND_NUMBER.search(before) or GERMAN_MONTH.match(after))


def _clauses(text: str) -> list[str]:
    return _cut_outside_marks(text, (match.end() for match in CLAUSE_END.finditer(text)))


def _words(text: str) -> list[str]:
    """Cut after each word, but not where a line ends inside one."""
    gaps = WORD_END.finditer(text)
    return _cut_outside_marks(text, (gap.end() for gap in gaps if not _follows_hyphen(text, gap)))


def _follows_hyphen(text: str, gap: re.Match[str]) -> bool:
    return "\n" in gap[0] and text.endswith(tuple(HYPHENS), 0, gap.start())


def _letters(text: str) -> list[str]:
    """Cut before each letter or digit, so that accents and vowel signs stay with theirs."""
    starts = []
    for index in range(1, len(text)):
        is_letter = unicodedata.category(text[index])[0] in "LN"
        if is_letter and text[index - 1] not in JOINS_NEXT_LETTER:
            starts.append(index)
    return _cut(text, starts)


def _cut_outside_marks(text: str, indices: Iterable[int]) -> list[str]:
    inside_marks: set[int] = set()
    for mark in UNBREAKABLE.finditer(text):
        inside_marks.update(range(mark.start() + 1, mark.end()))
    return _cut(text, (index for index in indices if index not in inside_marks))


def _cut(text: str, indices: Iterable[int]) -> list[str]:
    inner = [index for index in indices if 0 < index < len(text)]
    return [text[start:end] for start, end in pairwise([0, *inner, len(text)])]
