"""The ways in which the numerals among some words can be read aloud."""

import functools
import re
from itertools import chain, islice, product

from ..text.headings import numeral_value
from ..text.numbers.words import digit_by_digit, is_code, spellings
from .words import Word, read_words

MAX_READINGS = 64  # of several numerals together
MAX_YEAR_DIGITS = 4
ROMAN_NUMERAL = re.compile("[IVXLC]{2,}|[VX]")  # outside a heading it may be a word, too


def readings(words: list[Word], language: str) -> list[list[Word]]:
    """The words with each numeral spelled as an amount, a year, an ordinal or single digits, in every combination."""
    choices = [_word_readings(word, language) for word in words]
    return [list(chain.from_iterable(choice)) for choice in islice(product(*choices), MAX_READINGS)]


def _word_readings(word: Word, language: str) -> list[list[Word]]:
    if word.letters.isdecimal():
        return _numeral_readings(word.letters, word.text, language)
    value = numeral_value(word.text) if ROMAN_NUMERAL.fullmatch(word.text) else None
    return [[word], *(_numeral_readings(str(value), word.text, language) if value else ())]


@functools.lru_cache(maxsize=1024)
def _numeral_readings(digits: str, written: str, language: str) -> list[list[Word]]:
    """A reading's first word keeps the numeral as it is written, for messages."""
    texts = [digit_by_digit(digits, language)]
    significant = digits.lstrip("0") or "0"
    if not is_code(significant):
        value = int(significant)
        years = spellings(value, language, "YEAR")[:1] if len(digits) == MAX_YEAR_DIGITS else ()
        texts = [*spellings(value, language, "CARDINAL"), *years, *spellings(value, language, "ORDINAL"), *texts]
    spelled = (read_words(text, language) for text in dict.fromkeys(texts))
    return [
        [Word("" if index else written, word.letters, word.role) for index, word in enumerate(words)]
        for words in spelled
    ]
