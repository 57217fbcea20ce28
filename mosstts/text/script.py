"""Reads a script of named lines, as people type them."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from ..core.errors import InputError
from .dialogue import TYPED_TAG, tidy_tags
from .names import DIRECTION, is_one_slip_from, looks_like_name, name_key, split_name
from .spoken import PAUSE, has_words

NARRATOR = "Narrator"
IN_BRACKETS = re.compile(r"[-*_\s]*[\[【［]\s*(?P<name>[^\[\]【】［］\n]{1,40}?)\s*[\]】］][*_]*(?P<words>.*)")
SQUARE_DIRECTION = re.compile(r"\[[^\[\]]*\]|【[^【】]*】|［[^［］]*］")
LEAD_IN = re.compile(rf"(?:{DIRECTION.pattern}|\d\d?:\d\d(?::\d\d)?)\s*")  # a direction or a time before the name
LONG_NAME = 5  # shorter ones, such as Tim and Tom, often differ by one letter on purpose


@dataclass(frozen=True)
class Line:
    number: int
    name: str  # as it was first spelt
    words: str  # without stage directions; it may be nothing but a pause


def read_script(script: str, cast: Collection[str] = (), library: Collection[str] = ()) -> list[Line]:
    """`cast` and `library` are the names that have a voice."""
    rows = [
        (number, piece.strip())
        for number, line in enumerate(script.lstrip("\ufeff").splitlines(), 1)
        for piece in re.split(r"(?<=[^*_\s])\s*(?=\[S\d+\])", tidy_tags(line))
    ]
    spellings = {name_key(name): name for name in (NARRATOR, *library, *cast)}
    with_colon = [name_key(name) for _, row in rows if (name := split_name(row, spellings)[0])]
    known = {*spellings, *with_colon}
    bracketed = [match["name"] for _, row in rows if (match := IN_BRACKETS.match(row)) and has_words(match["words"])]
    brackets_name = not with_colon or sum(map(_could_be_new_name, bracketed)) > len(with_colon)
    lines, heading = [], None  # a name on a line of its own speaks until the next empty line
    for number, row in rows:
        name, words = _named(row, known, brackets_name)
        if name is not None:
            name = spellings.setdefault(name_key(name), name)
        words = _without_directions(
            words, DIRECTION if name or heading or DIRECTION.fullmatch(row.strip("*_")) else SQUARE_DIRECTION
        )
        if name or not row:
            heading = None if has_words(words) else name
        if has_words(words):
            lines.append(Line(number, name or heading or spellings[name_key(NARRATOR)], words))
    _refuse_slips(lines, {*map(name_key, cast)}, {*map(name_key, library)}, spellings)
    return lines


def _named(row: str, known: set[str], brackets_name: bool) -> tuple[str | None, str]:
    """In a script whose names have colons, an unknown word in brackets is a stage direction."""
    if (lead_in := LEAD_IN.match(row)) and name_key(lead_in[0].strip(" []【】［］")) not in known:
        found = split_name(row[lead_in.end() :], known)
        if found[0] and (
            name_key(found[0]) in known or not (brackets_name and _could_be_new_name(lead_in[0].strip()[1:-1]))
        ):
            return found[0], f"{lead_in[0] * bool(PAUSE.match(row))} {found[1]}"
    if (found := split_name(row, known))[0] is None and (match := IN_BRACKETS.match(row)) and not PAUSE.match(row):
        name = " ".join(match["name"].split())
        if name_key(name) in known or TYPED_TAG.fullmatch(f"[{name}]") or (brackets_name and _could_be_new_name(name)):
            return name, match["words"]
    return found


def _could_be_new_name(bracketed: str) -> bool:
    return looks_like_name(bracketed) and not bracketed[0].islower() and not TYPED_TAG.fullmatch(f"[{bracketed}]")


def _without_directions(words: str, direction: re.Pattern[str]) -> str:
    kept = " ".join(direction.sub(lambda found: found[0] if PAUSE.fullmatch(found[0]) else " ", words).split())
    return re.sub(r" (?=[,.](?: |$))", "", kept)


def _refuse_slips(lines: list[Line], cast: set[str], library: set[str], spellings: dict[str, str]) -> None:
    counts = Counter(name_key(line.name) for line in lines)
    for line in lines:
        typed = name_key(line.name)
        if typed in cast or typed in library or counts[typed] > 2:
            continue
        for meant in (*cast, *counts):
            is_likelier = counts[meant] > counts[typed] == 1 or meant in library
            could_be_other = len(typed) < LONG_NAME and sorted(typed) != sorted(meant) and len(typed) == len(meant)
            if is_one_slip_from(typed, meant) and (meant in cast or (is_likelier and not could_be_other)):
                raise InputError(
                    f"script, line {line.number}: {line.name} looks like a slip for {spellings[meant]}. Correct it, or "
                    f"give {line.name} a voice in the cast or the library."
                )
