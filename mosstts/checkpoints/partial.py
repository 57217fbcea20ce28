"""A file while it is being downloaded: NAME.part, which gets its real name once it is verified."""

import hashlib
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ..core.storage import move
from .damage import is_damaged
from .hub import RemoteFile
from .retry import Cancelled

HASH_BLOCK_BYTES = 1 << 20


class WriteGate:
    """Stands between the download's thread and the disk.

    After Cancel that thread may stay stuck in a read for a while. It must then write nothing and hold no file open,
    because the next download takes over the same files.
    """

    def __init__(self) -> None:
        self.cancelled = threading.Event()
        self._lock = threading.Lock()
        self._file: BinaryIO | None = None

    def cancel(self) -> None:
        """Close the gate. Nothing is written once this returns."""
        self.cancelled.set()
        with self._lock, suppress(OSError):
            if self._file is not None:
                self._file.close()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Let the block change the disk, or raise `Cancelled`."""
        with self._lock:
            if self.cancelled.is_set():
                raise Cancelled
            yield

    def open_to_append(self, path: Path) -> BinaryIO:
        with self.writing():
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = path.open("ab")
            return self._file


class PartialFile:
    def __init__(self, folder: Path, remote: RemoteFile, gate: WriteGate) -> None:
        self.remote = remote
        self._gate = gate
        self._target = folder / remote.name
        self._path = folder / f"{remote.name}.part"
        self.size = self._path.stat().st_size if self._path.is_file() else 0
        if self.size > remote.size:
            self.discard()

    @property
    def missing_bytes(self) -> int:
        return max(0, self.remote.size - self.size)

    def append(self, blocks: Iterator[bytes]) -> None:
        """Add `blocks` to the end, and stop when the file has reached its size."""
        with self._gate.open_to_append(self._path) as file:
            for block in blocks:
                with self._gate.writing():
                    file.write(block)
                    file.flush()
                self.size += len(block)
                if not self.missing_bytes:
                    break

    def is_intact(self) -> bool:
        return self.size == self.remote.size and is_copy_of(self.remote, self._path, self._gate.cancelled)

    def keep(self) -> None:
        """Give the file its real name, once a power cut can no longer leave it with holes."""
        with self._gate.open_to_append(self._path) as file:
            os.fsync(file.fileno())
        with self._gate.writing():
            move(self._path, self._target)

    def discard(self) -> None:
        with self._gate.writing():
            self._path.unlink(missing_ok=True)
        self.size = 0


def is_copy_of(remote: RemoteFile, path: Path, cancelled: threading.Event) -> bool:
    """Whether the file is the hub's, by its hash. Where a mirror gives no hash, its structure must do."""
    if path.stat().st_size != remote.size:
        return False
    if re.fullmatch("[0-9a-f]{64}", remote.etag):
        return _hash(path, cancelled, "sha256") == remote.etag
    if re.fullmatch("[0-9a-f]{40}", remote.etag):
        # Git hashes a header before the contents. A mirror that is not built on Git may hash the contents alone.
        git_header = f"blob {remote.size}\0".encode()
        return any(_hash(path, cancelled, "sha1", header) == remote.etag for header in (git_header, b""))
    return not is_damaged(path, remote.name)


def _hash(path: Path, cancelled: threading.Event, algorithm: str, header: bytes = b"") -> str:
    digest = hashlib.new(algorithm, header, usedforsecurity=False)
    with path.open("rb") as file:
        while block := file.read(HASH_BLOCK_BYTES):
            if cancelled.is_set():
                raise Cancelled
            digest.update(block)
    return digest.hexdigest()
