"""The user's list of words that the model should say differently."""

import re
import unicodedata

from ..core.errors import InputError
from ..core.messages import Message
from .split import UNSPACED

# A letter of a writing system that puts spaces between words. `\w` lacks the accents and the Indic vowel signs.
SPACED_LETTER = rf"(?:[^\W{UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0981-\u0dff])"
MATCHES_NOTHING = "(?!)"


class Pronunciations:
    """Lines of `word = how to say it`. A word matches in any case, and never inside another word."""

    def __init__(self, lines: str = "") -> None:
        self._sayings = _read_sayings(lines)
        self._sayings_in_any_case = {word.casefold(): saying for word, saying in self._sayings.items()}
        # The first alternative that matches wins, so "New York" has to come before "New".
        longest_first = sorted(self._sayings, key=len, reverse=True)
        alternatives = "|".join(map(_whole_word_pattern, longest_first))
        self._pattern = re.compile(alternatives or MATCHES_NOTHING, re.IGNORECASE)

    def apply(self, text: str) -> str:
        """Replace each listed word. A replacement is not searched again."""
        return self._pattern.sub(self._saying_for, text)

    def _saying_for(self, match: re.Match[str]) -> str:
        word = match[0]
        if word in self._sayings:
            return self._sayings[word]
        return self._sayings_in_any_case.get(word.casefold(), word)


def _read_sayings(lines: str) -> dict[str, str]:
    lines = unicodedata.normalize("NFC", lines).lstrip("\ufeff")
    sayings = {}
    for number, line in enumerate(lines.splitlines(), 1):
        word, _, saying = line.replace("＝", "=").partition("=")
        word = " ".join(word.split())
        saying = " ".join(saying.split())
        if word and saying:
            sayings[word] = saying
        elif line.strip() and not line.lstrip().startswith("#"):
            raise InputError(
                Message(
                    "{pronunciations}, line {number}: {line!r} is not `word = how to say it`.",
                    number=number,
                    line=line.strip(),
                )
            )
    return sayings


def _whole_word_pattern(word: str) -> str:
    word = word.replace("’", "'")  # as in the tidied text that it has to match
    pattern = re.escape(word)
    if re.match(SPACED_LETTER, word[0]):
        pattern = f"(?<!{SPACED_LETTER}){pattern}"
    if re.match(SPACED_LETTER, word[-1]):
        pattern = f"{pattern}(?!{SPACED_LETTER})"
    return pattern
