"""Compares what was heard with what was meant. Case, punctuation, accents and the spelling of numbers do not count."""

import functools
import re
import unicodedata
from difflib import SequenceMatcher
from itertools import product
from typing import Any

from ..core.errors import require_package

MAX_ERROR_RATE = 0.15
MAX_WRONG_RUN_LETTERS = 16  # more in a row are a phrase that was skipped or made up
PHONETIC = re.compile(r"/[^/\s][^/]*/|\b[a-zü]+[1-5]\b")  # IPA and pinyin, which Whisper writes as ordinary words
LETTERS_PER_PHONETIC_CHARACTER = 1.5
MARK = re.compile(r"\[[^\]]*\]")  # such as [laugh]
NUMBER = re.compile(r"(?P<whole>\d{1,3}(?:[,\u202f]\d{3})+|\d+)(?:[.,](?P<fraction>\d+))?(?P<ordinal>st|nd|rd|th)?")
NUMBER_READINGS = ("amount", "year", "digits")  # "1984" may be spoken as any of these
MAX_AMOUNT_DIGITS = 15
CURRENCY_BEFORE_AMOUNT = re.compile(r"([$€£])(\d[\d,.]*\d|\d)")
ENGLISH_SYMBOLS = str.maketrans({"%": "percent", "&": "and", "+": "plus", "$": "dollars", "€": "euros", "£": "pounds"})
HAN = re.compile("[\u3400-\u9fff]")
CLDR_CODES = {"tl": "fil"}  # where unicode-rbnf's code for a language is not Whisper's


def char_error_rate(meant: str, heard: str, language: str) -> float:
    """The share of wrong letters, or 0 if the take is close enough to pass. `language` is a code such as `en`."""
    phonetic_characters = sum(map(len, PHONETIC.findall(meant)))
    excused_letters = int(phonetic_characters * LETTERS_PER_PHONETIC_CHARACTER)
    meant = PHONETIC.sub(" ", meant)
    meant = MARK.sub(" ", meant)
    pairs = product(_spellings(meant, language), _spellings(heard, language))
    return min(_error_rate(meant_letters, heard_letters, excused_letters) for meant_letters, heard_letters in pairs)


def _error_rate(meant: str, heard: str, excused_letters: int) -> float:
    wrong_runs = []
    matcher = SequenceMatcher(None, meant, heard, autojunk=False)
    for kind, meant_start, meant_end, heard_start, heard_end in matcher.get_opcodes():
        if kind != "equal":
            wrong_runs.append(max(meant_end - meant_start, heard_end - heard_start))
    wrong_letters = sum(wrong_runs) - excused_letters
    longest_run = max(wrong_runs, default=0) - excused_letters
    allowed_letters = max(1, MAX_ERROR_RATE * len(meant))
    if wrong_letters <= allowed_letters and longest_run <= MAX_WRONG_RUN_LETTERS:
        return 0.0
    return min(1.0, wrong_letters / max(len(meant), 1))


def _spellings(text: str, language: str) -> set[str]:
    return {_letters(text, language, reading) for reading in NUMBER_READINGS}


def _letters(text: str, language: str, reading: str) -> str:
    """The text as bare lower-case letters, with its numbers spelt out in one of the ways to read them."""
    text = unicodedata.normalize("NFKC", text)
    text = CURRENCY_BEFORE_AMOUNT.sub(r"\2\1", text)  # "$5" is spoken as "five dollars"
    text = NUMBER.sub(lambda number: _in_words(number, language, reading), text)
    if language == "en":
        text = text.translate(ENGLISH_SYMBOLS)
    if HAN.search(text):
        # Chinese is compared by sound, since Whisper may choose another character, or a traditional one.
        text = "".join(require_package("pypinyin", "pypinyin").lazy_pinyin(text))
    decomposed = unicodedata.normalize("NFD", text.casefold())
    return "".join(filter(str.isalnum, decomposed))


def _in_words(number: re.Match[str], language: str, reading: str) -> str:
    speller = _number_speller(language)
    if speller is None:
        return number[0]
    purpose = _format_purpose(number, reading)
    try:
        return " ".join(speller.format_number(value, purpose).text for value in _spoken_values(number, reading))
    except Exception:  # a language may lack rules for ordinals, years or fractions, and the library raises anything
        return number[0]


def _spoken_values(number: re.Match[str], reading: str) -> list[int | str]:
    """The values that are spelt one after the other. unicode-rbnf takes a decimal number as a string."""
    digits = re.sub(r"\D", "", number["whole"])
    if reading == "digits" or len(digits) > MAX_AMOUNT_DIGITS:
        return list(map(int, digits))
    if number["fraction"]:
        return [f"{digits}.{number['fraction']}"]
    return [int(digits)]


def _format_purpose(number: re.Match[str], reading: str) -> Any:
    purposes = require_package("unicode_rbnf", "unicode-rbnf").FormatPurpose
    if number["ordinal"]:
        return purposes.ORDINAL
    if reading == "year":
        return purposes.YEAR
    return purposes.CARDINAL


@functools.cache
def _number_speller(language: str) -> Any:
    """unicode-rbnf's engine for the language, or None if it has none."""
    engine_class = require_package("unicode_rbnf", "unicode-rbnf").RbnfEngine
    code = CLDR_CODES.get(language, language)
    if code not in engine_class.get_supported_languages():
        return None
    return engine_class.for_language(code)
