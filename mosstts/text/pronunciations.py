"""The user's list of words that the model should say differently."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from ..core.errors import InputError
from ..core.messages import Message
from .composing import composed
from .split import UNSPACED

MAX_LIST_CHARACTERS = 2_000_000
MAX_WORD_CHARACTERS = 200
MAX_SAYING_CHARACTERS = 1000
MAX_GROWTH = 10  # times its length, to which the sayings may bring all the text that they are applied to
SPARE_CHARACTERS = 1_000_000  # beyond that, so that a short text may have long sayings
QUOTED_CHARACTERS = 60  # of a line, in a message

# A letter of a writing system that puts spaces between words. `\w` lacks the accents and the Indic vowel signs.
SPACED_LETTER = rf"(?:[^\W{UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0981-\u0dff])"
# Entries are matched token by token, so none matches inside a word.
TOKEN = re.compile(f"{SPACED_LETTER}+|.", re.DOTALL)

EXACT_CASE_SIGN = "=="
EQUALS_SIGN = re.compile("==?>?")
OTHER_SIGN = re.compile("--?>|[→⇒⟶]|\t")  # a tab is what a spreadsheet's two columns are pasted with
BULLET = re.compile(r"[-*•][ \t]+(?![=\s])")
COMMENT = re.compile(r"\s#\s.*")
IN_DOUBLE_QUOTES = re.compile(r'["“”„«「`](?P<inner>[^"“”„«»「」`]+)["“”»」`][,;]?')
IN_SINGLE_QUOTES = re.compile(r"['‘](?P<inner>.+)['’][,;]?")


class Entry(NamedTuple):
    word: str
    saying: str
    needs_exact_case: bool


@dataclass(slots=True)
class TrieNode:
    """The entries whose words are the tokens that lead here, in any case."""

    children: dict[str, "TrieNode"] = field(default_factory=dict)
    sayings: dict[str, str] = field(default_factory=dict)  # by the word as the entry spells it
    saying_in_any_case: str | None = None


class Pronunciations:
    """Lines of `word = how to say it`. A word matches whole and in any case, or with `==` only as it is written."""

    def __init__(self, lines: str = "") -> None:
        self._root = TrieNode()
        self._spare_characters = SPARE_CHARACTERS
        for entry in _read_entries(lines):
            self._add(entry)

    def apply(self, text: str) -> str:
        """Replace each listed word. The longest entry wins, and a replacement is not searched again."""
        if not self._root.children:
            return text
        tokens = TOKEN.findall(text)
        keys = list(map(_without_case, tokens))
        pieces = []
        self._spare_characters += MAX_GROWTH * len(text)
        start = 0
        while start < len(tokens):
            start, piece = self._longest_match(tokens, keys, start)
            pieces.append(piece)
            self._spare_characters -= len(piece)
        if self._spare_characters < 0:
            template = "{pronunciations} would make the text over {limit} times as long. Shorten the longest entries."
            raise InputError(Message(template, limit=MAX_GROWTH))
        return "".join(pieces)

    def _add(self, entry: Entry) -> None:
        node = self._root
        for key in map(_without_case, TOKEN.findall(entry.word)):
            if key not in node.children:
                node.children[key] = TrieNode()
            node = node.children[key]
        node.sayings[entry.word] = entry.saying
        if not entry.needs_exact_case:
            node.saying_in_any_case = entry.saying

    def _longest_match(self, tokens: list[str], keys: list[str], start: int) -> tuple[int, str]:
        """Where the longest entry at `start` ends, and its saying. Without an entry, the one token stays as it is."""
        found = (start + 1, tokens[start])
        node = self._root
        end = start
        while end < len(keys) and keys[end] in node.children:
            node = node.children[keys[end]]
            end += 1
            if node.sayings:
                saying = node.sayings.get("".join(tokens[start:end]), node.saying_in_any_case)
                if saying is not None:
                    found = (end, saying)
        return found


def _without_case(token: str) -> str:
    return token.replace("İ", "i").casefold()  # `casefold` leaves the Turkish İ a second dot


def _read_entries(lines: str) -> list[Entry]:
    if len(lines) > MAX_LIST_CHARACTERS:
        raise InputError(
            Message("{pronunciations} has over {limit:,} characters. Shorten it.", limit=MAX_LIST_CHARACTERS)
        )
    lines = composed(lines).lstrip("\ufeff")
    entries = []
    for number, line in enumerate(map(str.strip, lines.splitlines()), 1):
        entry = _read_entry(line)
        if entry is None:
            if line and not line.startswith("#"):
                raise _refusal(number, line, "is not `word = how to say it`")
        elif len(entry.word) > MAX_WORD_CHARACTERS or len(entry.saying) > MAX_SAYING_CHARACTERS:
            limits = f"{MAX_WORD_CHARACTERS} characters before the = and {MAX_SAYING_CHARACTERS:,} after it"
            raise _refusal(number, line, f"is too long. Keep to {limits}")
        else:
            entries.append(entry)
    return entries


def _read_entry(line: str) -> Entry | None:
    line = line.replace("＝", "=")
    if bullet := BULLET.match(line):
        line = line[bullet.end() :]
    line = _without_double_quotes(line)  # as a spreadsheet saves a cell
    quoted_word = IN_DOUBLE_QUOTES.match(line)
    after_word = quoted_word.end() if quoted_word else 0
    sign = EQUALS_SIGN.search(line, after_word) or OTHER_SIGN.search(line, after_word)
    if sign is None:
        return None
    word = " ".join(line[: sign.start()].split())
    saying = COMMENT.sub("", " ".join(line[sign.end() :].split()))
    word, saying = _without_quotes(word, saying)
    if not word or not saying:
        return None
    word = word.replace("’", "'")  # as in the tidied text that it has to match
    return Entry(word, saying, needs_exact_case=sign[0] == EXACT_CASE_SIGN)


def _without_quotes(word: str, saying: str) -> tuple[str, str]:
    """Single quotes count only around both sides, since those of rock 'n' roll belong to the word."""
    quoted_word = IN_SINGLE_QUOTES.fullmatch(word)
    quoted_saying = IN_SINGLE_QUOTES.fullmatch(saying)
    if quoted_word and quoted_saying:
        return quoted_word["inner"].strip(), quoted_saying["inner"].strip()
    return _without_double_quotes(word), _without_double_quotes(saying)


def _without_double_quotes(text: str) -> str:
    quoted = IN_DOUBLE_QUOTES.fullmatch(text)
    return quoted["inner"].strip() if quoted else text


def _refusal(number: int, line: str, problem: str) -> InputError:
    if len(line) > QUOTED_CHARACTERS:
        line = line[:QUOTED_CHARACTERS] + "…"
    template = "{pronunciations}, line {number}: {line!r} {problem}."
    return InputError(Message(template, number=number, line=line, problem=problem))
