"""The ways in which the numerals among some words can be read aloud."""

import functools
from itertools import chain, islice, product

from ..text.numbers.words import digit_by_digit, is_code, spellings
from .words import Word, read_words

MAX_READINGS = 64  # of several numerals together
MAX_YEAR_DIGITS = 4


def readings(words: list[Word], language: str) -> list[list[Word]]:
    """The words with each numeral spelled as an amount, a year, an ordinal or single digits, in every combination."""
    choices = [_numeral_readings(word.letters, language) if word.letters.isdecimal() else [[word]] for word in words]
    return [list(chain.from_iterable(choice)) for choice in islice(product(*choices), MAX_READINGS)]


@functools.lru_cache(maxsize=1024)
def _numeral_readings(digits: str, language: str) -> list[list[Word]]:
    texts = [digit_by_digit(digits, language)]
    significant = digits.lstrip("0") or "0"
    if not is_code(significant):
        value = int(significant)
        years = spellings(value, language, "YEAR")[:1] if len(digits) == MAX_YEAR_DIGITS else ()
        texts = [*spellings(value, language, "CARDINAL"), *years, *spellings(value, language, "ORDINAL"), *texts]
    spelled = (read_words(text, language) for text in dict.fromkeys(texts))
    return [[Word(word.text, word.letters, word.role) for word in words] for words in spelled]
