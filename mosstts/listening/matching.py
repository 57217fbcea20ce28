"""Compares what was heard with what was meant. Case, punctuation, accents and the spelling of numbers do not count."""

import functools
import re
import unicodedata
from difflib import SequenceMatcher
from typing import Any

from ..core.errors import require_package

WRONG_SHARE = 0.15
LONGEST_SLIP = 16  # letters in a row; more is a phrase that was skipped or made up
UNCHECKABLE = re.compile(r"/[^/\s][^/]*/|\b[a-zü]+[1-5]\b")  # IPA and pinyin
NUMBER = re.compile(r"(\d{1,3}(?:[,\u202f]\d{3})+|\d+)(?:[.,](\d+))?(st|nd|rd|th)?")
HAN = re.compile("[\u3400-\u9fff]")
SYMBOLS = {"%": "percent", "&": "and", "+": "plus", "$": "dollars", "€": "euros", "£": "pounds"}
LONGEST_NUMBER = 15


def char_error_rate(meant: str, heard: str, language: str) -> float:
    """The share of wrong letters, or 0 where the take passes. `language` is a code such as `en`."""
    excuse = sum(len(span) for span in UNCHECKABLE.findall(meant)) * 3 // 2
    meant = re.sub(r"\[[^\]]*\]", " ", UNCHECKABLE.sub(" ", meant))
    # "1984" may be an amount, a year or four digits.
    readings = [{_letters(text, language, way) for way in ("amount", "year", "digits")} for text in (meant, heard)]
    return min(_char_error_rate(a, b, excuse) for a in readings[0] for b in readings[1])


def _char_error_rate(meant: str, heard: str, excuse: int) -> float:
    changes = SequenceMatcher(None, meant, heard, autojunk=False).get_opcodes()
    slips = [max(a2 - a1, b2 - b1) for kind, a1, a2, b1, b2 in changes if kind != "equal"]
    wrong = sum(slips) - excuse
    passes = wrong <= max(1, WRONG_SHARE * len(meant)) and max(slips, default=0) - excuse <= LONGEST_SLIP
    return 0.0 if passes else min(1.0, wrong / max(len(meant), 1))


def _letters(text: str, language: str, way: str) -> str:
    text = re.sub(r"([$€£])(\d[\d,.]*\d|\d)", r"\2\1", unicodedata.normalize("NFKC", text))
    text = NUMBER.sub(lambda number: _in_words(number, language, way), text)
    if language == "en":
        text = re.sub("[%&+$€£]", lambda symbol: SYMBOLS[symbol[0]], text)
    if HAN.search(text):  # by sound, since Whisper may choose another character, or a traditional one
        text = "".join(require_package("pypinyin", "pypinyin").lazy_pinyin(text))
    return "".join(character for character in unicodedata.normalize("NFD", text.casefold()) if character.isalnum())


def _in_words(number: re.Match[str], language: str, way: str) -> str:
    digits, engine = re.sub(r"\D", "", number[1]), _number_engine(language)
    if engine is None:
        return number[0]
    purposes = require_package("unicode_rbnf", "unicode-rbnf").FormatPurpose
    purpose = purposes.ORDINAL if number[3] else purposes.YEAR if way == "year" else purposes.CARDINAL
    pieces = (
        digits if way == "digits" or len(digits) > LONGEST_NUMBER else [digits + (f".{number[2]}" * bool(number[2]))]
    )
    try:
        return " ".join(engine.format_number(piece if "." in piece else int(piece), purpose).text for piece in pieces)
    except Exception:  # a language may lack rules for ordinals, years or fractions, and the library raises anything
        return number[0]


@functools.cache
def _number_engine(language: str) -> Any:
    engine = require_package("unicode_rbnf", "unicode-rbnf").RbnfEngine
    language = {"tl": "fil"}.get(language, language)
    return engine.for_language(language) if language in engine.get_supported_languages() else None
