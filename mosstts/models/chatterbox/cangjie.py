"""Chatterbox Multilingual reads a Chinese character by its code in Cangjie, an input method for keyboards."""

import unicodedata
from collections import defaultdict
from pathlib import Path

from ...checkpoints.config import FETCH_AGAIN, read_json
from ...core.errors import CheckpointError

FILE_NAME = "Cangjie5_TC.json"


def read_codes(path: Path) -> dict[str, str]:
    """Each character's code. Characters that share one are told apart by their rank, which is appended from 1 on."""
    places: dict[str, int] = defaultdict(int)  # how many entries each code has had
    ranks: dict[tuple[str, str], int] = {}
    codes = {}
    for character, code in _entries(path):
        rank = ranks.setdefault((character, code), places[code])
        places[code] += 1
        # The official code spells only letters without case, and takes a character's last entry.
        if len(character) == 1 and unicodedata.category(character) == "Lo":
            codes[character] = f"{code}{rank or ''}"
    return codes


def _entries(path: Path) -> list[list[str]]:
    """The file lists strings: a character, a tab, its code, and perhaps more fields."""
    entries = read_json(path)
    is_list = isinstance(entries, list) and all(isinstance(entry, str) for entry in entries)
    pairs = [entry.split("\t")[:2] for entry in entries if "\t" in entry] if is_list else []
    if not pairs:
        raise CheckpointError(f"{path} is not a table of Cangjie codes. {FETCH_AGAIN}")
    return pairs
