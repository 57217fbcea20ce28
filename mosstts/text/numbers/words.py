"""A number in the words of any of the models' languages, by the Unicode CLDR's rules."""

import functools
from typing import Any, Literal

from ...core.errors import require_package

Form = Literal["CARDINAL", "ORDINAL", "YEAR"]

MAX_AMOUNT_DIGITS = 15  # a longer number is read digit by digit
CLDR_CODES = {"tl": "fil"}  # where unicode-rbnf's code for a language is not ours
CHINESE_ZERO = str.maketrans("〇", "零")  # the CLDR has the zero of dates, which a model may not know


def in_words(value: int, language: str, form: Form = "CARDINAL") -> str:
    """The usual spelling. `language` is a code such as `en`."""
    return spellings(value, language, form)[0]


@functools.lru_cache(maxsize=4096)
def spellings(value: int, language: str, form: Form) -> tuple[str, ...]:
    """The usual spelling, then those in other genders and cases. A language without rules keeps the digits."""
    try:
        result = _engine(language).format_number(value, _library().FormatPurpose[form])
    except (ValueError, _library().engine.RbnfError):
        return (str(value),)
    texts = [result.text, *result.text_by_ruleset.values()]
    if language == "zh":
        texts = [text.translate(CHINESE_ZERO) for text in texts]
    return tuple(dict.fromkeys(texts))


def digit_by_digit(digits: str, language: str, separator: str = " ") -> str:
    return separator.join(in_words(int(digit), language) for digit in digits)


def is_code(digits: str) -> bool:
    """Whether the digits are no amount, as in 007 or a card's number."""
    return len(digits) > MAX_AMOUNT_DIGITS or (len(digits) > 1 and int(digits[0]) == 0)


def _library() -> Any:
    return require_package("unicode_rbnf", "unicode-rbnf", "Spelling numbers")


@functools.cache
def _engine(language: str) -> Any:
    return _library().RbnfEngine.for_language(CLDR_CODES.get(language, language))
