"""From what a user wrote to what the model reads, in `auto`. Unlike the official clean-ups, it keeps the meaning."""

import re
import unicodedata
from collections.abc import Iterator

from ..core.errors import InputError
from .split import CJK, UNSPACED

LONGEST_PAUSE = 600
PAUSE = re.compile(
    r"[\[［【]\s*pause\s*[:=]?\s*(?:(\d{1,9}(?:[.,]\d+)?|\.\d+)\s*(ms|s|secs?|seconds?|秒)?)?\s*[\]］】]", re.IGNORECASE
)
BROKEN_PAUSE = re.compile(r"\[\s*pause\b[^\]\n]{0,30}\]", re.IGNORECASE)
PLAIN_PAUSE = 1.0
SPACED_LETTER = rf"(?:[^\W{UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0981-\u0dff])"  # with Indic vowel signs

TIDYING = (
    (re.compile("\x1b\\[[0-9;]*m|[\x00-\x08\x0e-\x1f\x7f\xad\u200b\u2060\ufeff]"), ""),
    (re.compile(r"\[([^\[\]\n]+)\]\(https?://[^)\s]+\)"), r"\1"),
    (re.compile(r"^[ \t]*(?:#{1,6}|>|[*•])[ \t]+|^[ \t]*-[ \t]+(?!\d)", re.MULTILINE), ""),
    (re.compile(r"(?<![\w*])(\*{1,3})([^*\s](?:[^*]{0,200}[^*\s])?)\1(?![\w*])"), r"\2"),
    (re.compile(rf"(?<=[{CJK}])\r?\n(?=[{CJK}])"), ""),
    (re.compile(r"\s+"), " "),
    (re.compile(r"([!?！？。，,])\1+"), r"\1"),
)
# What MOSS-TTSD was trained on, as far as that changes no meaning.
DIALOGUE_TIDYING = (
    (re.compile('[《》『』「」“”]|(?<!\\d)"'), ""),
    (re.compile("哈{2,}"), "[笑]"),
    (re.compile(r"\bha(?: ?ha)+\b", re.IGNORECASE), "[laugh]"),
    (re.compile(r"[;:](?= )"), ","),
    (re.compile(r"；|(?<!\d)：|：(?!\d)"), "，"),
)


class Pronunciations:
    """Lines of `word = how to say it`. A word matches in any case, and never inside another word."""

    def __init__(self, lines: str = "") -> None:
        self._sayings: dict[str, str] = {}
        for number, line in enumerate(unicodedata.normalize("NFC", lines).lstrip("\ufeff").splitlines(), 1):
            word, _, saying = (" ".join(part.split()) for part in line.replace("＝", "=").partition("="))
            if word and saying:
                self._sayings[word] = saying
            elif line.strip() and not line.lstrip().startswith("#"):
                raise InputError(f"pronunciations, line {number}: {line.strip()!r} is not `word = how to say it`.")
        self._in_any_case = {word.casefold(): saying for word, saying in self._sayings.items()}
        words = sorted(self._sayings, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(_whole_word, words)) or "(?!)", re.IGNORECASE)

    def apply(self, text: str) -> str:
        return self._pattern.sub(
            lambda m: self._sayings.get(m[0]) or self._in_any_case.get(m[0].casefold(), m[0]), text
        )


def spoken(text: str, pronunciations: Pronunciations, as_dialogue: bool = False) -> str:
    text = pronunciations.apply(_apply(TIDYING, unicodedata.normalize("NFC", text)).replace("’", "'"))
    return _apply(DIALOGUE_TIDYING if as_dialogue else (), text).strip()


def around_pauses(text: str) -> Iterator[tuple[str, float | None]]:
    """Each stretch of text, with the seconds of the `[pause 2s]` that ends it."""
    if broken := BROKEN_PAUSE.search(PAUSE.sub("", text)):
        raise InputError(f"{broken[0]} is not a pause that can be read. Write it as [pause 1.5s] or [pause 300ms].")
    start = 0
    for mark in PAUSE.finditer(text):
        seconds = float((mark[1] or str(PLAIN_PAUSE)).replace(",", ".")) / (
            1000 if (mark[2] or "").lower() == "ms" else 1
        )
        if seconds > LONGEST_PAUSE:
            raise InputError(f"{mark[0]} is too long. The longest is [pause {LONGEST_PAUSE}s].")
        yield text[start : mark.start()], seconds
        start = mark.end()
    yield text[start:], None


def has_words(text: str) -> bool:
    return any(character.isalnum() for character in text)


def _whole_word(word: str) -> str:
    word = word.replace("’", "'")
    before = f"(?<!{SPACED_LETTER})" if re.match(SPACED_LETTER, word[0]) else ""
    after = f"(?!{SPACED_LETTER})" if re.match(SPACED_LETTER, word[-1]) else ""
    return before + re.escape(word) + after


def _apply(rules: tuple[tuple[re.Pattern[str], str], ...], text: str) -> str:
    for pattern, replacement in rules:
        text = pattern.sub(replacement, text)
    return text
