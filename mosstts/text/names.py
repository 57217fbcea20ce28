"""Characters' names as people type them before a line."""

import re
import unicodedata
from collections.abc import Container

from .split import UNSPACED

DIRECTION = re.compile(r"\([^()]*\)|（[^（）]*）|\[[^\[\]]*\]|【[^【】]*】|［[^［］]*］")
WITH_COLON = re.compile(
    r"[-*_\s]*[\[【［]?(?P<name>[^\[\]【】［］()（）:：*\n]{1,40})[\]】］]?[*_\s]*(?:[(（\[][^)）\]\n]*[)）\]][*_\s]*)?"
    r"[:：](?!//)(?:[*_]+(?=\s|$)|\*\*)?(?P<words>.*)",
    re.DOTALL,
)
NAME_WORD = re.compile(r"[^\W_][\w'’.·・-]*|#\d+|&")
PARTICLES = {"de", "van", "von", "der", "la", "le", "the", "of", "da", "di", "and", "&"}
# What opens a heading or a sentence, not a character's line.
NOT_NAMES = re.compile(
    r"(?:chapter|scene|act|part|episode|title|note|warning|remember|step|example|listen|look|first|second|ps)\b"
    r"|第.+[章幕场集回]$|(?:注意|例如|比如|标题)$|.+[说道问喊答是]$",
    re.IGNORECASE,
)
LONGEST_UNSPACED_NAME = 12  # a Chinese character or a hiragana counts twice


def name_key(name: str) -> str:
    """Equal for two spellings that differ only in case, spacing or width."""
    key = " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").replace("’", "'").split())
    return re.sub(r" (?=#?\d+$)", "", key)


def split_name(line: str, known: Container[str]) -> tuple[str | None, str]:
    """The name before a colon and the words after it, or None and the whole line. `known` holds name keys."""
    if match := WITH_COLON.match(line):
        name, words = " ".join(match["name"].strip("_ ").split()), match["words"]
        is_time = name[-1:].isdigit() and words[:1].isdigit()
        in_brackets = (opening := DIRECTION.match(line.lstrip("-*_ "))) and re.search("[:：]", opening[0])
        if name_key(name) in known or (looks_like_name(name) and not is_time and not in_brackets):
            return name, words.strip()
    return None, line


def looks_like_name(name: str) -> bool:
    name = "".join(character for character in name if not unicodedata.category(character).startswith("M"))
    words = name.split()
    if not 1 <= len(words) <= 4 or not words[0][0].isalpha() or NOT_NAMES.match(name):
        return False
    if not all(map(NAME_WORD.fullmatch, words)) or any(len(word) > 5 and word.endswith(".") for word in words):
        return False
    if re.search(f"[{UNSPACED}]", name):
        return len(name) + len(re.findall("[\u3040-\u309f\u3400-\u9fff]", name)) <= LONGEST_UNSPACED_NAME
    proper = [word for word in words if not word.lstrip("#").isdigit() and word not in PARTICLES]
    return len(proper) == 1 or (len(proper) <= 3 and not any(word[0].islower() for word in proper))


def is_one_slip_from(typed: str, meant: str) -> bool:
    """One letter added, dropped, changed or swapped with the next. Both are name keys."""
    if typed == meant or min(len(typed), len(meant)) < 2 or re.search(rf"\d|[{UNSPACED}]|\s.$", typed + " " + meant):
        return False
    start = next((n for n, (a, b) in enumerate(zip(typed, meant, strict=False)) if a != b), min(len(typed), len(meant)))
    a, b = typed[start:], meant[start:]
    return a[1:] in (b, b[1:]) or a == b[1:] or (a[:2] == b[1::-1] and a[2:] == b[2:])
