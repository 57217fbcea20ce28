"""Makes the names of files from users' text, such as a chapter's title or a character's name."""

import unicodedata
from pathlib import Path

MAX_TITLE_CHARS = 60


def numbered_file(folder: Path, number: int, title: str, suffix: str) -> Path:
    """A path such as `folder/001 Title.mp3`, valid on every system. The number keeps similar titles apart."""
    stem = f"{number:03} {safe_title(title)}".rstrip()
    return folder / f"{stem}{suffix}"


def safe_title(title: str) -> str:
    """The title's letters with their marks, its digits and its hyphens, in words. It may be empty."""
    words = "".join(map(_safe_character, title)).split()
    return " ".join(words)[:MAX_TITLE_CHARS].rstrip()


def _safe_character(character: str) -> str:
    if character == "-" or unicodedata.category(character)[0] in "LMN":
        return character
    return " "
