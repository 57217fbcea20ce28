"""Names the files that nodes save in ComfyUI's output folder, and lists them for the browser."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..mosstts.audio.delivery import FILE_FORMATS
from ..mosstts.core.errors import InputError
from ..mosstts.core.messages import Message
from ..mosstts.core.storage import writing

# What Windows refuses in a name. A shared workflow should save on every system, so the others refuse it too.
FORBIDDEN_CHARACTER = re.compile(r'[<>:"|?*\x00-\x1f]')
MAX_NAME_BYTES = 100  # leaves room for a number and a character's name
AUDIO_SUFFIXES = (*(f".{name}" for name in FILE_FORMATS), ".m4b")


def folder(prefix: str) -> Path:
    """The folder that a `filename_prefix` names as a whole. It is made if it is missing."""
    return _locate([*_parts(prefix), "any"])[0]


def new_file(prefix: str, label: str, suffix: str) -> Path:
    """A file that is not there yet, numbered as ComfyUI's own are: `prefix_00001`, then any label."""
    parts = _parts(prefix)
    if not parts:
        raise InputError(Message("{filename_prefix} is empty. Type a name, such as audio/speech."))
    parent, name, number = _locate(parts)
    stem = "_".join(filter(None, [name, f"{number:05}", label]))
    return parent / f"{stem}{suffix}"


def shown(path: Path) -> str:
    """The path as a report gives it."""
    return path.relative_to(_root().parent).as_posix()


def listing(paths: Sequence[Path]) -> dict[str, Any]:
    """What a node adds to its `ui`, so that the files appear in ComfyUI's history and among its assets."""
    listed: dict[str, Any] = {}
    for path in paths:
        subfolder = "/".join(path.relative_to(_root()).parts[:-1])
        kind = "audio" if path.suffix in AUDIO_SUFFIXES else "files"
        listed.setdefault(kind, []).append({"filename": path.name, "subfolder": subfolder, "type": "output"})
    return listed


def _root() -> Path:
    import folder_paths

    return Path(folder_paths.get_output_directory())


def _parts(prefix: str) -> list[str]:
    """The names in a prefix. A shared workflow may hold any path, so one that leaves the folder is refused."""
    prefix = prefix.strip().rstrip("/\\")
    parts = [part.strip() for part in re.split(r"[/\\]", prefix)] if prefix else []
    if not all(map(_is_usable_name, parts)):
        template = (
            "{filename_prefix}: {prefix!r} is not a name inside ComfyUI's output folder. Write as in audio/speech, "
            'with short names and none of < > : " | ? *. For a date, write %year%-%month%-%day%.'
        )
        raise InputError(Message(template, prefix=prefix[: 2 * MAX_NAME_BYTES]))
    return parts


def _is_usable_name(name: str) -> bool:
    is_short = len(name.encode(errors="replace")) <= MAX_NAME_BYTES
    return bool(name) and is_short and not name.endswith(".") and not FORBIDDEN_CHARACTER.search(name)


def _locate(parts: list[str]) -> tuple[Path, str, int]:
    """ComfyUI fills in %year% and the like, makes the folder and finds the next free number."""
    import folder_paths

    with writing(_root().joinpath(*parts[:-1])):
        parent, name, number, *_ = folder_paths.get_save_image_path("/".join(parts), str(_root()))
    return Path(parent), name, number
