"""Hashes all of a checkpoint's weights, and remembers the result for as long as its files stay the same."""

import contextlib
import hashlib
import os
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Protocol

from ..core.storage import default_folder, replacing
from ..core.types import OnProgress, Progress
from .config import unreadable

MIN_REMEMBERED_BYTES = 64 << 20  # less is hashed in a moment
# FAT counts time in steps of 2 s, so a file that is younger could change again and keep its time.
MIN_REMEMBERED_AGE_SECONDS = 3.0
BLOCK_BYTES = 1 << 20
THREADS = 4  # one hashes more slowly than an SSD reads
POLL_SECONDS = 0.2
NOTE = "reading them once, to tell this model from its fine-tunes"


class Hashable(Protocol):
    """A tensor in a file."""

    path: Path
    dtype: str
    shape: tuple[int, ...]
    nbytes: int

    def blocks(self) -> Iterator[memoryview]: ...


def digest_of(tensors: Mapping[str, Hashable], first_rows: str, on_progress: OnProgress) -> str:
    """A hash of each tensor's name, type, shape and bytes. The files' format and their number do not count.

    `first_rows` is a hash that was just read from the files, which a remembered digest must match too.
    """
    paths = sorted({tensor.path for tensor in tensors.values()})
    is_large = sum(tensor.nbytes for tensor in tensors.values()) >= MIN_REMEMBERED_BYTES
    stamp = _stamp(paths, first_rows) if is_large else None
    if stamp is None:
        return _Hasher(tensors).run(on_progress)
    memo = default_folder("digests") / _sha256(repr([os.path.realpath(path) for path in paths]))[:32]
    with contextlib.suppress(OSError, ValueError):
        digest, checksum = memo.read_text("ascii").split()
        if checksum == _sha256(stamp + digest):
            return digest
    digest = _Hasher(tensors).run(on_progress)
    with contextlib.suppress(OSError):
        memo.parent.mkdir(parents=True, exist_ok=True)
        with replacing(memo) as file:
            file.write(f"{digest} {_sha256(stamp + digest)}".encode())
    return digest


def digest_of_files(paths: Sequence[Path], on_progress: OnProgress) -> str:
    """The same for files whose tensors the engine does not read itself, such as ONNX graphs."""
    return digest_of({path.name: _WholeFile(path) for path in paths}, "", on_progress)


class _WholeFile:
    dtype = "bytes"
    shape: tuple[int, ...] = ()

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.nbytes = path.stat().st_size
        except OSError as error:
            raise unreadable(path, error) from None

    def blocks(self) -> Iterator[memoryview]:
        try:
            with self.path.open("rb") as file:
                while block := file.read(BLOCK_BYTES):
                    yield memoryview(block)
        except OSError as error:
            raise unreadable(self.path, error) from None


def _stamp(paths: list[Path], first_rows: str) -> str | None:
    """A text that changes whenever one of the files does, or None if their times cannot show that yet."""
    try:
        statuses = [path.stat() for path in paths]
    except OSError:
        return None
    if any(abs(time.time() - status.st_mtime) < MIN_REMEMBERED_AGE_SECONDS for status in statuses):
        return None
    # A tool can put back the time of modification, but not that of the last change of status.
    return repr([first_rows, *((status.st_size, status.st_mtime_ns, status.st_ctime_ns) for status in statuses)])


class _Hasher:
    """Hashes the tensors on several threads, while the caller's thread reports progress and may cancel."""

    def __init__(self, tensors: Mapping[str, Hashable]) -> None:
        self._tensors = tensors
        self._hashed_bytes = dict.fromkeys(tensors, 0)
        self._stopped = threading.Event()

    def run(self, on_progress: OnProgress) -> str:
        total = sum(tensor.nbytes for tensor in self._tensors.values())
        with ThreadPoolExecutor(THREADS, "mosstts digest") as pool:
            try:
                futures = {name: pool.submit(self._describe, name) for name in self._tensors}
                while wait(futures.values(), POLL_SECONDS).not_done:
                    on_progress(Progress("loading", sum(self._hashed_bytes.values()), total, "the weights", NOTE))
            finally:
                self._stopped.set()
        return _sha256(repr([futures[name].result() for name in sorted(futures)]))

    def _describe(self, name: str) -> str:
        tensor = self._tensors[name]
        digest = hashlib.sha256()
        blocks = tensor.blocks()
        while not self._stopped.is_set() and (block := next(blocks, None)) is not None:
            digest.update(block)
            self._hashed_bytes[name] += len(block)
        return f"{name!a} {tensor.dtype} {list(tensor.shape)} {digest.hexdigest()}"


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
