"""Mends the words that a line end cut in two."""

import re
from collections import Counter

from .split import HYPHENS, SOFT_HYPHENS

MAX_WORD_LETTERS = 60
MIN_WORDS_FOR_HABIT = 2000
MIN_HYPHENS_FOR_HABIT = 5
MIN_KNOWN_SHARE = 0.1  # of the broken words, which a text that is hyphenated also has whole
WORD = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)*")
LAST_WORD = re.compile(r"(?:[^\W\d_]+-)?[^\W\d_]+$")
HYPHEN_AT_LINE_END = re.compile(rf"(?<=\w)(?P<hyphen>[{HYPHENS}])[ \t]*\r?\n[ \t]*(?=\w)")
# After these, a hyphen belongs to the word.
COMPOUND_STARTS = frozenset(
    "well self half ill non twenty thirty forty fifty sixty seventy eighty ninety".split()  # noqa: SIM905
)
# Before these, a hyphen stands for the end of a later word, as in "pre- and post-war".
CONJUNCTIONS = frozenset(("and", "or", "und", "oder", "bzw", "och", "og", "eller"))


class Vocabulary:
    """How often a document has each word. That tells its own hyphens from those that only broke a line."""

    def __init__(self, text: str = "") -> None:
        whole_words = HYPHEN_AT_LINE_END.sub("\u02bc", text)  # a letter that no word has, so that halves do not count
        self._counts = Counter(map(re.Match.group, WORD.finditer(whole_words.lower())))
        self._hyphens_are_typed = self._breaks_only_compounds(text)

    def has_first_word(self, text: str) -> bool:
        word = WORD.search(text)
        return word is not None and word[0].lower() in self._counts

    def _breaks_only_compounds(self, text: str) -> bool:
        """Word processors break a line only at a typed hyphen. The joined halves are then found nowhere else."""
        if self._counts.total() < MIN_WORDS_FOR_HABIT:
            return False
        joined = ["".join(_halves(line_end)).lower() for line_end in HYPHEN_AT_LINE_END.finditer(text)]
        known = sum(word in self._counts for word in joined)
        return len(joined) >= MIN_HYPHENS_FOR_HABIT and known < MIN_KNOWN_SHARE * len(joined)

    def joint(self, start: str, end: str) -> str:
        """What belongs between two halves that had a hyphen and a line end between them."""
        if not start or not end or (end[0].isupper() and not start.isupper()):
            return "-"  # a number, or a name such as Anglo-Saxon
        start, end = start.lower(), end.lower()
        as_one = self._counts[start + end]
        as_compound = self._counts[f"{start}-{end}"]
        if as_one or as_compound:
            return "" if as_one >= as_compound else "-"
        if end in CONJUNCTIONS:
            return "- "
        are_words = all(len(half) > 2 and self._counts[half] for half in (start, end))
        is_compound = "-" in start + end or start in COMPOUND_STARTS or len(start) == 1
        return "-" if are_words or is_compound or self._hyphens_are_typed else ""


def _halves(line_end: re.Match[str]) -> tuple[str, str]:
    text = line_end.string
    start = LAST_WORD.search(text[max(0, line_end.start() - MAX_WORD_LETTERS) : line_end.start()])
    end = WORD.match(text, line_end.end(), line_end.end() + MAX_WORD_LETTERS)
    return start[0] if start else "", end[0] if end else ""


NO_VOCABULARY = Vocabulary()


def join_hyphenated(text: str, vocabulary: Vocabulary = NO_VOCABULARY) -> str:
    """The text without the line ends that follow a hyphen, and without the hyphens that are not part of a word."""

    def joint(line_end: re.Match[str]) -> str:
        if line_end["hyphen"] in SOFT_HYPHENS:
            return ""
        return vocabulary.joint(*_halves(line_end))

    return HYPHEN_AT_LINE_END.sub(joint, text)
