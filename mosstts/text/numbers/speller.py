"""What the `numbers` option does to a text."""

import re
from dataclasses import dataclass

from ...core.messages import Message
from ..guessing import TextLanguage
from .chinese import spell_chinese
from .english import spell_english
from .roman import spell_heading
from .words import in_words, is_code

SPELLERS = {"en": spell_english, "zh": spell_chinese}
DIGIT = re.compile(r"[\d¼-¾⅓-⅞]")
# Marks such as [S1], and addresses, keep their digits.
VERBATIM = re.compile(r"(\[[^\[\]]{0,40}\]|\b(?:https?://|www\.)[!-~]+|(?<![!-~])[!-?A-~]+@[!-~]+)")
# In other languages the reading of 1.000, 3. or 7:30 differs, so only a whole number that stands alone is spelled.
WHOLE_NUMBER = re.compile(r"(?<![\w.,:/-])(?<!\d )\d+(?![\w%]|[.,:/ -]\d|\. \w)")


@dataclass(frozen=True)
class NumberSpeller:
    mode: str  # auto, spell or keep
    language: TextLanguage
    model_needs_words: bool = False  # its makers spell numbers before it reads them

    def warnings(self, text: str) -> list[str]:
        if self.mode != "spell" or self.language.named or self.language.usual or not DIGIT.search(text):
            return []
        return [Message("{numbers} kept the digits, because the text's language is not clear. Set {language}.")]

    def apply(self, text: str) -> str:
        """The text, which is on one line, with those numbers in words that the mode asks for."""
        if self.mode == "keep":
            return text
        text = spell_heading(text, lambda value: self._heading_number(value, text))
        if not DIGIT.search(text) or not (self.mode == "spell" or self.model_needs_words):
            return text
        language = self.language.of(text)
        if language is None or (language not in SPELLERS and self.mode == "auto"):
            return text
        pieces = VERBATIM.split(text)
        pieces[::2] = [_spelled(piece, language) for piece in pieces[::2]]
        return "".join(pieces)

    def _heading_number(self, value: int, text: str) -> str:
        """Other languages may want an ordinal here, so they get digits and the model decides."""
        return in_words(value, "en").title() if self.language.of(text) == "en" else str(value)


def _spelled(text: str, language: str) -> str:
    if language in SPELLERS:
        return SPELLERS[language](text)
    return WHOLE_NUMBER.sub(lambda match: match[0] if is_code(match[0]) else in_words(int(match[0]), language), text)
