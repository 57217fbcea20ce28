"""Finds the Roman numerals of a heading, which a model would read as letters."""

import re
import unicodedata
from collections.abc import Callable

from ..headings import CHAPTER_WORDS, MAX_HEADING_CHARACTERS, PART_WORDS, is_title_case, numeral_value

# Beside the words for a chapter and a part. After any other word a numeral may be a king's, as in Henry VIII.
OTHER_LABELS = {"scene", "scène", "szene", "escena", "scena", "canto", "stave", "section", "adventure", "episode"}
LABELS = CHAPTER_WORDS | PART_WORDS | OTHER_LABELS
NUMERAL_SIGN = re.compile("[Ⅰ-Ⅻⅰ-ⅻ]")
# A heading may have several, as in "Act II, Scene IV". Its title starts with a mark or a capital letter.
LABELLED = re.compile(
    r"(?P<before>(?:^|(?<=[.,:—–] )|(?<=[—–]))(?P<label>[^\W\d]+)\.? )(?P<numeral>[IVXLC]+|[ivxlc]+)"
    r"(?=$|[.,:)—–]| [-—–(“\"]| (?P<initial>\w))"
)
BARE = re.compile(r"(?P<numeral>[IVXLC]+)(?P<mark>[.:)]| ?[—–]| -(?= ))?(?P<title>(?: |(?<=[—–])).+)?")
LONE_NUMERALS = ("I", "V", "X")  # L and C alone are letters far more often
INITIAL = re.compile(r" ?\w\.")


def spell_heading(line: str, spell: Callable[[int], str]) -> str:
    """The line with its Roman numerals as `spell` gives them, if it opens as a heading does."""
    if len(line) > MAX_HEADING_CHARACTERS:
        return line
    plain = NUMERAL_SIGN.sub(lambda sign: unicodedata.normalize("NFKC", sign[0]), line)

    def labelled(match: re.Match[str]) -> str:
        value = numeral_value(match["numeral"].upper())
        is_label = match["label"][0].isupper() and match["label"].casefold() in LABELS
        if value is None or not is_label or (match["initial"] or "").islower():
            return match[0]
        return match["before"] + spell(value)

    bare = BARE.fullmatch(plain)
    value = numeral_value(bare["numeral"]) if bare and _is_heading(bare) else None
    if bare and value:
        return spell(value) + plain[bare.end("numeral") :]
    spelled = LABELLED.sub(labelled, plain)
    return line if spelled == plain else spelled


def _is_heading(bare: re.Match[str]) -> bool:
    """Tells "IV. The Mail" from "I Am Legend", "V. S. Naipaul" and "I. I don't know."."""
    numeral, mark, title = bare["numeral"], bare["mark"], bare["title"]
    if len(numeral) > 1:
        return not title or bool(mark) or is_title_case(title)
    if numeral not in LONE_NUMERALS:
        return False
    if not title:
        return mark in (None, ".")
    if mark != ".":
        return bool(mark) and is_title_case(title) and not title.startswith(numeral)  # "I—I" is a stammer
    is_sentence = title.endswith((".", "?", "!", "…")) and not is_title_case(title)
    return not INITIAL.match(title) and not is_sentence and not title.lstrip()[:1].islower()
