"""Keeps finished segments on disk, so that a render which was stopped makes only what is missing."""

import contextlib
import hashlib
import json
import os
import re
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from ...core.errors import InputError
from ...core.storage import replacing
from ...core.types import DEFAULT_REQUEST, Audio, Request, Sampling, Voice
from . import segment_file
from .segment_audio import SegmentAudio

SUFFIX = ".segment"
OWNER_SUFFIX = ".owner"
# A take, or one that is being written. No other file in the folder is ever deleted.
OWN_FILE_NAME = re.compile(r"[0-9a-f]{32,64}\.(segment|([0-9a-f-]+\.)?part)")
DEFAULT_CAPACITY_GB = 8.0
PRUNED_SHARE = 1 / 20  # of the capacity is freed at a time, so that the folder is seldom listed
ABANDONED_SECONDS = 3600  # a partial file of this age belongs to a render that was killed


class _StoredFile(NamedTuple):
    last_used: float
    size: int
    path: Path

    @property
    def is_abandoned(self) -> bool:
        return self.path.suffix != SUFFIX and self.last_used < time.time() - ABANDONED_SECONDS


class _ReleasedTakes:
    """The takes of version 0.1.0, whose fingerprint a model can share with its fine-tunes.

    They go to the first model that uses one, and a file in the folder records which that was.
    """

    def __init__(self, folder: Path, fingerprint: str | None, exact_fingerprint: str) -> None:
        self._owner_path = folder / f"{_sha256(fingerprint or '')}{OWNER_SUFFIX}"
        self._owner = _sha256(exact_fingerprint).encode()
        try:
            recorded = self._owner_path.read_bytes()
        except OSError:
            recorded = None
        self._is_claimed = recorded is not None
        self.fingerprint = fingerprint if recorded in (None, self._owner) else None

    def claim(self) -> None:
        if not self._is_claimed:
            self._is_claimed = True
            with replacing(self._owner_path) as file:
                file.write(self._owner)


class ResumeStore:
    """A folder of takes, each under a hash of all that shaped it. The least recently used make room for new ones.

    No failure of the disk stops a render: it is noted in `failure`.
    """

    def __init__(
        self,
        folder: Path,
        fingerprint: str,
        capacity_bytes: float,
        released_fingerprint: str | None = None,
        reuses_doubts: bool = True,
    ) -> None:
        """`fingerprint` describes the engine and the listener, and `released_fingerprint` does so as version 0.1.0 did.

        Without `reuses_doubts`, a take that has a fault is stored, but `get` does not give it back.
        """
        self.failure: str | None = None
        self._folder = Path(folder)
        self._fingerprint = fingerprint
        self._released = _ReleasedTakes(self._folder, released_fingerprint, fingerprint)
        self._reuses_doubts = reuses_doubts
        self._capacity_bytes = capacity_bytes
        self._free_bytes = 0.0  # unknown until the first `put` lists the folder
        self._is_full = False
        self._keys_in_use: set[str] = set()  # never pruned, or a long book would start again from nothing
        self._audio_digests: WeakKeyDictionary[Audio, str] = WeakKeyDictionary()

    def key(self, request: Request) -> str:
        """The hash that the request's take is found under: today's, unless only version 0.1.0 has stored one."""
        key = self._hash(request, self._fingerprint)
        if self._released.fingerprint is None or self._has(key):
            return key
        released_key = self._hash(request, self._released.fingerprint)
        return released_key if self._has(released_key) else key

    def get(self, request: Request, only_first_release: bool = False) -> SegmentAudio | None:
        """The stored take of the request, if there is an undamaged one."""
        key = self.key(request)
        try:
            data = self._path(key).read_bytes()
        except OSError:
            return None
        take = segment_file.decode(key, data)
        if take is None or (take.fault and not self._reuses_doubts):
            return None
        if only_first_release and not segment_file.is_from_first_release(data):
            return None
        self._note_use(key, request)
        return take

    def stored_key(self, request: Request) -> str | None:
        """The request's key, if a file is stored under it."""
        key = self.key(request)
        return key if self._has(key) else None

    def put(self, request: Request, take: SegmentAudio) -> None:
        key = self._hash(request, self._fingerprint)
        data = segment_file.encode(key, take)
        if self._is_full or len(data) > self._capacity_bytes:
            return
        try:
            self._write(key, data)
        except OSError as error:
            self.failure = f"{self._folder} cannot be written ({error.strerror}), so this render could not be resumed."

    def _hash(self, request: Request, fingerprint: str) -> str:
        """Fields at their defaults are left out, so that a new field keeps the old keys."""
        given = {name: value for name, value in vars(request).items() if value != getattr(DEFAULT_REQUEST, name)}
        return _sha256(json.dumps([segment_file.VERSION, fingerprint, given], sort_keys=True, default=self._as_json))

    def _has(self, key: str) -> bool:
        return os.path.isfile(self._path(key))  # noqa: PTH113 - Path.is_file raises without access

    def _note_use(self, key: str, request: Request) -> None:
        self._keys_in_use.add(key)
        with contextlib.suppress(OSError):
            self._path(key).touch()
            if key != self._hash(request, self._fingerprint):
                self._released.claim()

    def _path(self, key: str) -> Path:
        return self._folder / f"{key}{SUFFIX}"

    def _write(self, key: str, data: bytes) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        if len(data) > self._free_bytes:
            self._prune(len(data))
        if len(data) > self._free_bytes:
            self._is_full = True
            self.failure = "This render outgrew MOSSTTS_RESUME_GB, so only its first part could be resumed."
            return
        with replacing(self._path(key)) as file:
            file.write(data)
        self._free_bytes -= len(data)
        self._keys_in_use.add(key)

    def _prune(self, needed_bytes: int) -> None:
        """Measures the folder and deletes abandoned files. If room is short, the oldest takes go too."""
        files = self._files_by_age()
        self._free_bytes = self._capacity_bytes - sum(file.size for file in files)
        wanted_bytes = 0.0
        if self._free_bytes < needed_bytes:
            wanted_bytes = max(needed_bytes, PRUNED_SHARE * self._capacity_bytes)
        for file in files:
            must_make_room = self._free_bytes < wanted_bytes and file.path.stem not in self._keys_in_use
            if must_make_room or file.is_abandoned:
                file.path.unlink(missing_ok=True)
                self._free_bytes += file.size

    def _files_by_age(self) -> list[_StoredFile]:
        files = []
        for path in self._folder.iterdir():
            if OWN_FILE_NAME.fullmatch(path.name):
                stat = path.stat()
                files.append(_StoredFile(stat.st_mtime, stat.st_size, path))
        return sorted(files)

    def _as_json(self, value: Voice | Sampling) -> Any:
        """What stands in a key for a value that JSON cannot hold."""
        if isinstance(value, Sampling):
            return {name: float(number) for name, number in asdict(value).items()}
        audio = value.audio
        if audio not in self._audio_digests:
            self._audio_digests[audio] = hashlib.sha256(audio.samples.float().numpy().tobytes()).hexdigest()
        return [self._audio_digests[audio], len(audio.samples), audio.rate, value.transcript]


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def read_capacity_bytes() -> float:
    """How much the resume folder may hold."""
    typed = os.environ.get("MOSSTTS_RESUME_GB") or str(DEFAULT_CAPACITY_GB)
    try:
        return float(typed) * 1e9
    except ValueError:
        raise InputError(f"MOSSTTS_RESUME_GB is {typed!r}. Set it to a number; 0 keeps nothing.") from None
