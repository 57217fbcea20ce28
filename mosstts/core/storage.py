"""Where the command keeps its data, and how to write a file so that a crash or a full disk loses nothing."""

import json
import os
import platform
import re
import secrets
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO

from .errors import InputError, WriteError

PACK = Path(__file__).absolute().parents[2]
FOLDER_NAME = "moss-tts"
RENAME_PAUSES_SECONDS = (0.05, 0.2, 1.0, 4.0)
LOCK_POLL_SECONDS = 0.1
PARTIAL_NAME = re.compile(r".+\.[0-9a-f]{8}-(?P<process>[0-9]{1,9})-[0-9a-f]{6}\.part")  # host, process and chance
MAX_PARTIAL_PREFIX_CHARS = 40  # of the final name, which may itself be as long as the system allows

_protected: list[Path] = []


def default_folder(kind: str) -> Path:
    """Return the folder for `models`, `voices`, `resume` or another kind of data."""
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
        raise WriteError(f"{path} cannot be written ({error.strerror}). Check the folder and its free space.") from None


def write_text(path: Path, text: str) -> None:
    with writing(path), replacing(path) as file:
        file.write(text.encode(errors="replace"))


def make_folder(path: Path) -> None:
    with writing(path):
        if path.is_file():
            raise InputError(f"{path} is a file, but a folder is needed. Choose another name for the output.")
        path.mkdir(parents=True, exist_ok=True)


@contextmanager
def protecting(inputs: Iterable[Path]) -> Iterator[None]:
    """Inside the block, `replacing` refuses these files under any of their names."""
    added = list(inputs)
    _protected.extend(added)
    try:
        yield
    finally:
        for path in added:
            _protected.remove(path)


def require_unprotected(path: Path) -> None:
    if any(is_same_file(path, protected) for protected in _protected):
        raise InputError(f"{path} is also an input, and would be lost. Choose another name for the output.")


def is_same_file(path: Path, other: Path) -> bool:
    """Whether both names lead to one existing file, be it by a link or by a system that ignores case."""
    try:
        return path.samefile(other)
    except OSError:
        return False


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a new file that takes the place of `path` once all of it is on the disk. Each writer has its own."""
    require_unprotected(path)
    writer = f"{_host_id()}-{os.getpid()}-{secrets.token_hex(3)}"
    partial = path.with_name(f"{path.name[:MAX_PARTIAL_PREFIX_CHARS]}.{writer}.part")
    try:
        with partial.open("x+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        move(partial, path)
    finally:
        with suppress(OSError):
            partial.unlink()


def remove_abandoned(folder: Path) -> None:
    """Remove the files of `replacing` that killed processes of this machine left in `folder`."""
    import psutil

    with suppress(OSError):
        for path in folder.glob(f"*.{_host_id()}-*.part"):
            name = PARTIAL_NAME.fullmatch(path.name)
            if name and not psutil.pid_exists(int(name["process"])):
                path.unlink(missing_ok=True)


def _host_id() -> str:
    """Machines may share a folder, and a process's number means something only on its own."""
    return f"{zlib.crc32(os.fsencode(platform.node())):08x}"


def acquire_lock(path: Path, on_wait: Callable[[], None] = lambda: None) -> AbstractContextManager[object]:
    """Wait until no other process or thread holds the lock at `path`, and return the held lock.

    The system frees the lock of a process that dies, so no stale lock can block a later run.
    """
    import filelock

    path.parent.mkdir(parents=True, exist_ok=True)
    while True:
        try:
            return filelock.FileLock(path).acquire(timeout=LOCK_POLL_SECONDS)
        except filelock.Timeout:
            on_wait()
        except NotImplementedError:  # some network drives have no locks
            return nullcontext()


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
