"""Where the command keeps its data, and how to write a file so that a crash or a full disk loses nothing."""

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
RENAME_PAUSES_SECONDS = (0.05, 0.2, 1.0, 4.0)


def default_folder(kind: str) -> Path:
    """Return the folder for `models`, `voices` or `resume`."""
    chosen = os.environ.get(f"MOSSTTS_{kind.upper()}_DIR")
    if chosen:
        return Path(chosen).expanduser()
    if PACK.parent.name == "custom_nodes":
        return _folder_in_comfyui(kind)
    if kind == "voices":
        # Voices cannot be made again, so they are kept out of the cache folder, which people empty.
        return Path.home() / ".mosstts" / kind
    return Path.home() / ".cache" / "mosstts" / kind


def _folder_in_comfyui(kind: str) -> Path:
    """Return the folder that the nodes use, so that the command shares their data."""
    comfyui = PACK.parents[1]
    if kind == "models":
        return comfyui / "models" / FOLDER_NAME
    return comfyui / "user" / FOLDER_NAME / kind


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn the system's errors inside the block into one plain error about `path`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path} cannot be written ({error.strerror}). Check the folder and its free space.") from None


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a new file that takes the place of `path` once all of it is on the disk."""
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
    """Rename `source` to `target`. Windows refuses while a virus scanner has a new file open, so this retries."""
    for pause in RENAME_PAUSES_SECONDS:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(pause)
    source.replace(target)


def safetensors_metadata(data: bytes) -> dict[str, str]:
    """Return the metadata of a safetensors file that is in memory.

    The library reads metadata only from a file that it maps, and Windows cannot replace a mapped file.
    """
    header_bytes = int.from_bytes(data[:8], "little")
    try:
        header = json.loads(data[8 : 8 + header_bytes])
    except RecursionError:
        raise ValueError("the header is nested too deeply") from None
    return header["__metadata__"]
