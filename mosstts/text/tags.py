"""Finds a model's tags in a text, so that they are neither cut, nor tidied away, nor measured as words."""

import re
from collections.abc import Callable, Iterable
from itertools import accumulate, pairwise

from .model_tags import COSYVOICE_PHONEMES, COSYVOICE_PINYIN

TAG_SHAPE = re.compile(r"(\[[^\[\]\n]{1,30}\]|</?[a-z]{1,20}>)")
SPELLING_TAGS = frozenset((*COSYVOICE_PHONEMES, *COSYVOICE_PINYIN))  # together they spell one word
SPELLED_WORD = re.compile(r"(?:\[\w{1,5}\]){2,30}")
TAGGED_PHRASE = re.compile(r"<([a-z]{1,20})>[^<>]{0,200}</\1>")
# What stands for a tag when a text's length is estimated. Plain letters take 70 ms each.
AS_LONG_AS_PHONEME = "xx"
AS_LONG_AS_SOUND = "x" * 12


class Tags:
    """The tags that one model knows. Most models know none, and all these methods then change nothing."""

    def __init__(self, known: Iterable[str] = ()) -> None:
        self._known = frozenset(known)

    def __bool__(self) -> bool:
        return bool(self._known)

    def __contains__(self, text: str) -> bool:
        return text in self._known

    def unknown(self, text: str) -> list[str]:
        """All that looks like a tag and is none, each once."""
        return [tag for tag in dict.fromkeys(TAG_SHAPE.findall(text)) if tag not in self]

    def removed(self, text: str) -> str:
        return self._replaced(text, lambda tag: "")

    def as_letters(self, text: str) -> str:
        """A text that takes about as long to say, without tags."""
        return self._replaced(text, _letters_for)

    def around(self, change: Callable[[str], str], text: str) -> str:
        """The text with `change` applied to each stretch between the tags."""
        pieces = []
        start = 0
        for tag in TAG_SHAPE.finditer(text) if self else ():
            if tag[0] in self:
                pieces += [change(text[start : tag.start()]), tag[0]]
                start = tag.end()
        return "".join([*pieces, change(text[start:])])

    def opens_with_spelled_word(self, text: str) -> bool:
        """As in "[M][AY0] turn", where [M] is no speaker."""
        word = SPELLED_WORD.match(text.lstrip("-*_ "))
        return word is not None and not self.removed(word[0])

    def recut(self, pieces: list[str]) -> list[str]:
        """Moves each cut out of a spelled word, or a phrase such as <strong>this one</strong>, to the end of it."""
        if not self or len(pieces) < 2:
            return pieces
        text = "".join(pieces)
        end_from: dict[int, int] = {}
        for pattern in (TAG_SHAPE, SPELLED_WORD, TAGGED_PHRASE):  # each may lie inside the next
            for whole in pattern.finditer(text):
                if self.removed(whole[0]) != whole[0]:
                    end_from |= dict.fromkeys(range(whole.start() + 1, whole.end()), whole.end())
        cuts = {end_from.get(cut, cut) for cut in accumulate(map(len, pieces), initial=0)}
        return [text[start:end] for start, end in pairwise(sorted(cuts))]

    def _replaced(self, text: str, replacement: Callable[[str], str]) -> str:
        if not self:
            return text
        return TAG_SHAPE.sub(lambda tag: replacement(tag[0]) if tag[0] in self else tag[0], text)


NO_TAGS = Tags()


def _letters_for(tag: str) -> str:
    if tag.startswith("<"):
        return ""
    return AS_LONG_AS_PHONEME if tag in SPELLING_TAGS else AS_LONG_AS_SOUND


def spelled_words_as_phonetic(text: str) -> str:
    """Writes [M][AY0] as /may/, which the listener lets any word of about that length stand for."""

    def between_slashes(word: re.Match[str]) -> str:
        if not SPELLING_TAGS.issuperset(TAG_SHAPE.findall(word[0])):
            return word[0]
        return f" /{''.join(filter(str.isalpha, word[0])).lower()}/ "

    return SPELLED_WORD.sub(between_slashes, text)
