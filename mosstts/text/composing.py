"""Unicode's composed form, NFC, in which a letter and its accents are one character where that exists."""

import re
import unicodedata

# Python sorts a letter's accents in quadratic time. No script stacks this many, and accents are not `\w`.
LONG_RUN_OF_MARKS = re.compile(r"([^\w\s\x00-\u02ff]{32})")


def composed(text: str) -> str:
    if text.isascii():
        return text
    return "".join(unicodedata.normalize("NFC", piece) for piece in LONG_RUN_OF_MARKS.split(text))
