"""Where the command keeps things, and writing files so that a crash or a full disk loses nothing."""

import json
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from .errors import InputError

PACK = Path(__file__).absolute().parents[2]
FOLDER_NAME = "moss-tts"
RENAME_PAUSES = (0.05, 0.2, 1.0, 4.0)


def default_folder(kind: str) -> Path:
    """For `models`, `voices` or `resume`. A pack that lies in ComfyUI shares the nodes' folders."""
    if chosen := os.environ.get(f"MOSSTTS_{kind.upper()}_DIR"):
        return Path(chosen).expanduser()
    if PACK.parent.name == "custom_nodes":
        base = PACK.parents[1]
        return base / "models" / FOLDER_NAME if kind == "models" else base / "user" / FOLDER_NAME / kind
    # Voices cannot be made again, so they are kept out of the cache folder, which people empty.
    return Path.home() / (".mosstts" if kind == "voices" else ".cache/mosstts") / kind


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path} cannot be written ({error.strerror}). Check the folder and its free space.") from None


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` once all of it is on the disk."""
    partial = path.with_name(f"{uuid.uuid4().hex}.part")
    try:
        with partial.open("w+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        move(partial, path)
    finally:
        with suppress(OSError):
            partial.unlink()


def move(source: Path, target: Path) -> None:
    """Windows refuses while a virus scanner has the new file open."""
    for pause in RENAME_PAUSES:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(pause)
    source.replace(target)


def safetensors_metadata(data: bytes) -> dict[str, str]:
    """The library reads this only from a file that it maps, which Windows then cannot replace."""
    return json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"]
