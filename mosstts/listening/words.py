"""Cuts a text into the words that are compared, and finds how each sounds and how much it matters."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto

from ..core.errors import require_package
from ..text.numbers.english import spell_units
from ..text.numbers.roman import spell_heading
from ..text.rules import apply_rules
from ..text.split import SOUTHEAST_ASIAN, ends_sentence
from ..text.tags import spelled_words_as_phonetic
from . import lexicon

HAN = "\u3400-\u9fff〇"
SYLLABIC = f"{HAN}\u3040-\u30ff{SOUTHEAST_ASIAN}"  # scripts without spaces are compared character by character
LETTER = rf"(?:[^\W\d_{SYLLABIC}]|[\u0300-\u036f\u064b-\u065f\u0591-\u05c7\u0900-\u0963])"
TOKEN = re.compile(
    r"(?P<phonetic>(?<![\w/])/[^/\s\d][^/]{0,80}/|(?<![A-Za-z])[a-zü]{1,6}[1-5](?!\d))"  # IPA and pinyin
    r"|(?P<digits>\d{1,3}(?:[,\u202f]\d{3})+(?!\d)|\d+)(?:(?:st|nd|rd|th|'?s)\b)?"
    rf"|[{SYLLABIC}]|{LETTER}+(?:'{LETTER}+)*"
)
MARK = re.compile(r"\[[^\[\]]*\]|</?(?:strong|laughter)>")  # such as [laugh]
HAN_RUN = re.compile(f"[{HAN}]+")


class Role(Enum):
    LIGHT = auto()  # such as "the". Speakers swallow these, and Whisper guesses them
    CONTENT = auto()
    NAME = auto()
    NEGATION = auto()
    NUMBER = auto()
    PHONETIC = auto()  # IPA or pinyin, which Whisper writes as ordinary words


@dataclass(frozen=True)
class Word:
    text: str  # as it is written
    letters: str  # in lower case and without accents. For a Chinese character its pinyin, and for a numeral its digits
    role: Role
    opens_sentence: bool = False
    closes_sentence: bool = False


def read_words(text: str, language: str) -> list[Word]:
    """The words of a text. `language` is a code such as `en`."""
    words = []
    for line in text.splitlines():
        for sentence in _sentences(_tidied(line, language), language):
            if any(word.letters not in lexicon.FILLERS for word in sentence):
                sentence[0] = replace(sentence[0], opens_sentence=True)
                sentence[-1] = replace(sentence[-1], closes_sentence=True)
            words += sentence
    return words


def sound(words: list[Word], language: str) -> str:
    """A key that is the same for words that sound alike, however they are spelled and spaced."""
    keys = [word.letters for word in words]
    if language == "en":
        metaphone = require_package("jellyfish", "jellyfish").metaphone
        keys = [metaphone(lexicon.ENGLISH_RESPELLINGS.get(key, key)) for key in keys]
    joined = "".join(keys)
    return apply_rules(lexicon.SOUND_RULES.get(language, lexicon.DOUBLED_LETTERS), joined)


def _tidied(line: str, language: str) -> str:
    line = spell_heading(MARK.sub(" ", spelled_words_as_phonetic(line)).strip(), str)
    line = unicodedata.normalize("NFKC", line).replace("’", "'")
    if language == "en":
        line = spell_units(line)
    return apply_rules(lexicon.SPOKEN_FORMS.get(language, ()), line)


def _sentences(line: str, language: str) -> Iterator[list[Word]]:
    syllables = _pinyin_by_position(line)
    sentence: list[Word] = []
    last = None
    for token in TOKEN.finditer(line):
        if last and _ends_sentence_between(last, token):
            yield sentence
            sentence = []
        letters = syllables.get(token.start()) or _bare_letters(token["digits"] or token[0])
        if letters:
            sentence.append(Word(token[0], letters, _role(token, letters, language, is_first=not sentence)))
        last = token
    yield sentence


def _ends_sentence_between(last: re.Match[str], token: re.Match[str]) -> bool:
    is_initial = len(last[0]) == 1 and last[0].isascii() and last[0].isalpha()
    ending = last.string[last.start() : token.start()].rstrip(" \"'“‘«„「(¿¡-—")
    return ends_sentence(ending) and not is_initial and not token[0][0].islower() and not token["digits"]


def _pinyin_by_position(line: str) -> dict[int, str]:
    """Chinese is compared in pinyin, since Whisper may choose another character, or a traditional one."""
    syllables: dict[int, str] = {}
    for run in HAN_RUN.finditer(line):
        pinyin = require_package("pypinyin", "pypinyin").lazy_pinyin(run[0], errors=list)
        syllables.update(enumerate(pinyin, run.start()))
    return syllables


def _bare_letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFD", text.casefold())))


def _role(token: re.Match[str], letters: str, language: str, is_first: bool) -> Role:
    written = token[0].casefold()
    if token["phonetic"]:
        return Role.PHONETIC
    if written in lexicon.NEGATIONS.get(language, ()):
        return Role.NEGATION
    if token["digits"] or written in lexicon.number_words(language):
        return Role.NUMBER
    if written in lexicon.LIGHT_WORDS.get(language, ()) or letters in lexicon.FILLERS:
        return Role.LIGHT
    return Role.NAME if token[0][0].isupper() and not is_first and language != "de" else Role.CONTENT
