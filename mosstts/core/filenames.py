"""Makes the names of files from users' text, such as a chapter's title or a character's name."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

MAX_TITLE_CHARS = 60
MAX_NAMED_FILES = 3
NUMBERED_STEM = re.compile(r"[0-9]{3,}( .*)?")


def numbered_file(folder: Path, number: int, title: str, suffix: str) -> Path:
    """A path such as `folder/001 Title.mp3`, valid on every system. The number keeps similar titles apart."""
    stem = f"{number:03} {safe_title(title)}".rstrip()
    return folder / f"{stem}{suffix}"


def leftover_warnings(paths: Sequence[Path]) -> list[str]:
    """Names the other numbered files beside the first of `paths`, such as a chapter's under its earlier number.

    They are never deleted, because one may be the user's own, or the only copy of an earlier reading.
    """
    first = paths[0]
    known = {_name_key(path) for path in paths}
    found = first.parent.glob(f"*{first.suffix}")
    names = sorted(path.name for path in found if NUMBERED_STEM.fullmatch(path.stem) and _name_key(path) not in known)
    if not names:
        return []
    named = ", ".join(names[:MAX_NAMED_FILES])
    if len(names) > MAX_NAMED_FILES:
        named += f" and {len(names) - MAX_NAMED_FILES} more"
    return [f"{first.parent} also holds {named}, perhaps from an earlier version. Remove what you no longer want."]


def safe_title(title: str) -> str:
    """The title's letters with their marks, its digits and its hyphens, in words. It may be empty."""
    words = "".join(map(_safe_character, title)).split()
    return " ".join(words)[:MAX_TITLE_CHARS].rstrip()


def _name_key(path: Path) -> str:
    """Windows and macOS may list a file in another case or normal form than it was written in."""
    return unicodedata.normalize("NFC", path.name).casefold()


def _safe_character(character: str) -> str:
    if character == "-" or unicodedata.category(character)[0] in "LMN":
        return character
    return " "
