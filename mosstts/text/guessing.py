"""Tells English and Chinese from other languages, for a text whose language the user did not name."""

import re
from typing import NamedTuple

from .languages import CODES

EXAMINED_CHARACTERS = 20_000
HAN = re.compile("[\u3400-\u9fff]")
KANA_OR_HANGUL = re.compile("[\u3040-\u30ff\uac00-\ud7a3]")
WORD = re.compile(r"[^\W\d_]+")
MIN_ENGLISH_SHARE = 0.25  # English prose has about twice this share of `ENGLISH_WORDS`, and Dutch under half of it
ENGLISH_WORDS = frozenset(
    """
    the and of that it is was you she they we his her him their them your our its this these those with for from at by
    about into out up over after before but not or if than then there here when where what which who why how are were be
    been have has had would could should can did does got get said says all some any more only just now very my please
    thank thanks hello yes good new one two three first last next each every year years day days time hours minutes
    miles people dollars percent costs price number page room chapter book
    """.split()  # noqa: SIM905
)
# These are as common in other languages, or are left over from a number or a contraction, so they do not count.
NEUTRAL_WORDS = frozenset("a i in on to no me he so do as an am pm s t d m ll re ve st nd rd th".split())  # noqa: SIM905


def guess_language(text: str) -> str | None:
    """`en`, `zh`, or None for any other language and for a text that is too short to tell."""
    text = text[:EXAMINED_CHARACTERS]
    if KANA_OR_HANGUL.search(text):
        return None
    words = [word for word in WORD.findall(HAN.sub(" ", text).lower()) if word not in NEUTRAL_WORDS]
    if len(HAN.findall(text)) > len(words):
        return "zh"
    english_words = sum(word in ENGLISH_WORDS for word in words)
    return "en" if words and english_words >= MIN_ENGLISH_SHARE * len(words) else None


class TextLanguage(NamedTuple):
    """What is known of the language of a whole text, as codes such as `en`."""

    named: str | None = None  # by the user
    usual: str | None = None  # as it was guessed from the whole text

    def of(self, piece: str) -> str | None:
        """A piece of an English text may be Chinese, and the other way round. Other texts' pieces are not guessed."""
        if self.named or not self.usual:
            return self.named
        return guess_language(piece) or self.usual


def text_language(text: str, name: str | None) -> TextLanguage:
    """`name` is the language that the user named, such as French."""
    return TextLanguage(CODES.get(name or ""), guess_language(text))
