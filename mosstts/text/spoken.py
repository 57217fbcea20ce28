"""Turns what a user wrote into the words and pauses that are spoken in `auto`.

Unlike the official normalisers, this never changes the meaning. Stored takes are found by the resulting text, so a rule
that changes a clean text has all of its takes made again.
"""

import re
from collections.abc import Iterator

from ..core.errors import InputError, require_package
from .composing import composed
from .hyphens import join_hyphenated
from .marks import DOUBLE_HYPHENS, EMPHASIS, MARKDOWN, RUBY
from .numbers.speller import NumberSpeller
from .pronunciations import Pronunciations
from .rules import Rules, apply_rules
from .split import CJK
from .tags import NO_TAGS, Tags

MAX_PAUSE_SECONDS = 600
MAX_TOTAL_PAUSE_HOURS = 24  # of one render
DEFAULT_PAUSE_SECONDS = 1.0
PAUSE = re.compile(
    r"[\[［【]\s*pause\s*(?:[:=]\s*)?"
    r"(?:(?P<amount>\d{1,9}(?:[.,]\d+)?|\.\d+)\s*(?:(?P<unit>ms|s|secs?|seconds?|秒)\s*)?)?"
    r"[\]］】]",
    re.IGNORECASE,
)
LIKE_PAUSE = re.compile(r"\[\s*pause\b[^\]\n]{0,30}\]", re.IGNORECASE)

# The repairs of ftfy that would also change a clean text are turned off.
FTFY_OPTIONS = {
    "uncurl_quotes": False,
    "fix_character_width": False,  # Chinese and Japanese punctuation is meant to be wide
    "unescape_html": False,  # the file readers have done that, and a typed "&amp;" is the user's text
    "fix_line_breaks": False,
    "normalization": None,  # `composed` does it
    # These two guess at damage within a line, and take Portuguese such as "IRMÃ e" for it.
    "restore_byte_a0": False,
    "decode_inconsistent_utf8": False,
    "explain": True,  # without it, ftfy 6.3 ignores those two
}
# ftfy takes these two line breaks for damage, and would join the words around them. It leaves a form feed alone.
RARE_LINE_BREAKS = str.maketrans("\v\x85", "\f\f")
TIDYING: Rules = (
    ("[\xad\ufffe\u200b\u2060]", ""),  # invisible hints on where a line may break
    *MARKDOWN,
    *EMPHASIS,
    *DOUBLE_HYPHENS,
    *RUBY,
    (rf"(?<=[{CJK}])\r?\n(?=[{CJK}])", ""),  # a wrapped line of Chinese or Japanese
    (r"\s+", " "),
    (r"([!?！？。，,])\1+", r"\1"),
    ("’", "'"),
)
# The part of MOSS-TTSD's normaliser that changes no meaning. The model was trained on text in this form.
DIALOGUE_TIDYING: Rules = (
    (r'[《》『』「」“”]|(?<!\d)"', ""),  # a quote after a digit means inches
    ("哈{2,}", "[笑]"),
    (r"(?i)\bha(?: ?ha)+\b", "[laugh]"),
    (r"[;:](?= )", ","),
    (r"；|(?<!\d)：|：(?!\d)", "，"),  # a colon between digits is part of a time
)


def spoken(
    text: str,
    pronunciations: Pronunciations,
    as_dialogue: bool = False,
    numbers: NumberSpeller | None = None,
    tags: Tags = NO_TAGS,
) -> str:
    """The text that the model reads: repaired, without markup, on one line, and with the user's pronunciations."""
    ftfy = require_package("ftfy", "ftfy", "Tidying text")
    text = composed(ftfy.fix_text(text.translate(RARE_LINE_BREAKS), **FTFY_OPTIONS))
    text = apply_rules(TIDYING, join_hyphenated(text))
    text = tags.around(pronunciations.apply, text)
    if numbers:
        text = numbers.apply(text.strip())
    if as_dialogue and not tags:  # these rules write MOSS-TTSD's own tags
        text = apply_rules(DIALOGUE_TIDYING, text)
    return text.strip()


def has_words(text: str) -> bool:
    """Whether the text holds a letter or a digit."""
    return any(character.isalnum() for character in text)


def around_pauses(text: str) -> Iterator[tuple[str, float | None]]:
    """Each stretch of text, with the seconds of the `[pause 2s]` that ends it. The last stretch has None."""
    unreadable = LIKE_PAUSE.search(PAUSE.sub("", text))
    if unreadable:
        raise InputError(f"{unreadable[0]} is not a pause that can be read. Write it as [pause 1.5s] or [pause 300ms].")
    start = 0
    for mark in PAUSE.finditer(text):
        yield text[start : mark.start()], _pause_seconds(mark)
        start = mark.end()
    yield text[start:], None


def total_pause_seconds(text: str) -> float:
    """The sum of the text's pause marks."""
    return sum(map(_pause_seconds, PAUSE.finditer(text)))


def require_bounded_pauses(text: str) -> None:
    """Refuse pause marks whose silence would fill the disk."""
    hours = total_pause_seconds(text) / 3600
    if hours > MAX_TOTAL_PAUSE_HOURS:
        raise InputError(
            f"The pauses add up to {hours:,.1f} hours, and the limit is {MAX_TOTAL_PAUSE_HOURS}. Remove some of them."
        )


def _pause_seconds(mark: re.Match[str]) -> float:
    if mark["amount"] is None:
        return DEFAULT_PAUSE_SECONDS
    seconds = float(mark["amount"].replace(",", "."))
    if (mark["unit"] or "").lower() == "ms":
        seconds /= 1000
    if seconds > MAX_PAUSE_SECONDS:
        raise InputError(f"{mark[0]} is too long. The longest is [pause {MAX_PAUSE_SECONDS}s].")
    return seconds
