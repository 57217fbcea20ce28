"""Writes the number of a list item or a heading as the document shows it."""

import re

MAX_LETTERED = 26
MAX_ROMAN = 3999
ROMAN_DIGITS = (
    *((1000, "M"), (900, "CM"), (500, "D"), (400, "CD"), (100, "C"), (90, "XC")),
    *((50, "L"), (40, "XL"), (10, "X"), (9, "IX"), (5, "V"), (4, "IV"), (1, "I")),
)


def numeral(number: int, style: str) -> str:
    """`style` is as in HTML: a or A for letters, i or I for Roman numerals, and anything else for digits."""
    if style in ("a", "A") and 0 < number <= MAX_LETTERED:
        return chr(ord(style) + number - 1)
    if style in ("i", "I") and 0 < number <= MAX_ROMAN:
        roman = ""
        for value, digits in ROMAN_DIGITS:
            count, number = divmod(number, value)
            roman += digits * count
        return roman if style == "I" else roman.lower()
    return str(number)


def whole_number(text: str | None, default: int) -> int:
    """The number in an attribute, which may hold anything."""
    return int(text) if text and re.fullmatch(r"-?[0-9]{1,9}", text) else default
