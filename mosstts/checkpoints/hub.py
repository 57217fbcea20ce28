"""Downloads from the Hugging Face hub.

huggingface_hub finds each file and its checksum. The transfer is ours, because the library's own cannot be
cancelled, and what it reports and resumes differs between the versions that ComfyUI users have.
"""

import errno
import hashlib
import os
import re
import shutil
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from urllib.parse import urlsplit

from ..core.errors import DownloadError, MossError
from ..core.types import OnProgress, Progress
from .repository import Repository
from .shards import index_path

BLOCK_BYTES = 1 << 20
TIMEOUT_SECONDS = 30
POLL_SECONDS = 0.1
RETRY_PAUSES = (0.5, 1.0, 2.0)  # seconds; a transfer that got further starts the list again
DISK_ERRORS = (errno.ENOSPC, errno.EROFS)


@dataclass(frozen=True)
class RemoteFile:
    location: str
    size: int
    sha256: str | None


class Cancelled(Exception):
    pass


def download(repository: Repository, folder: Path, on_progress: OnProgress) -> None:
    """Fetch what `folder` lacks. The work has its own thread, so that a stalled connection cannot delay Cancel."""
    transfer = Transfer(repository, folder)
    worker = threading.Thread(target=transfer.run, name="mosstts download", daemon=True)
    worker.start()
    try:
        while worker.is_alive():
            worker.join(POLL_SECONDS)
            on_progress(Progress("downloading", transfer.done, max(transfer.total, 1), repository.id))
    finally:
        transfer.cancel()
    if transfer.failure is not None:
        raise transfer.failure


class Transfer:
    def __init__(self, repository: Repository, folder: Path) -> None:
        self.repository = repository
        self.folder = folder
        self.done = self.total = 0
        self.failure: Exception | None = None
        self._cancelled = False
        self._writing = threading.Lock()

    def cancel(self) -> None:
        """Nothing is written once this returns, so a new transfer can take over the files."""
        with self._writing:
            self._cancelled = True

    def run(self) -> None:
        try:
            self._fetch_indexes()
            self._fetch_all(self.repository.missing_files(self.folder))
        except Exception as error:
            self.failure = error if isinstance(error, MossError) else self._explain(error)

    def _fetch_indexes(self) -> None:
        for path in self.repository.missing_files(self.folder):
            if path.suffix == ".safetensors" and self._name(path) in self.repository.files:
                try:
                    self._fetch_all([index_path(path)])
                except Exception as error:
                    if _status(error) != 404:
                        raise

    def _fetch_all(self, paths: list[Path]) -> None:
        files = {path: self._describe(path) for path in paths}
        self.done, self.total = 0, sum(file.size for file in files.values())
        self.folder.mkdir(parents=True, exist_ok=True)
        needed = self.total - sum(_size(_partial(path)) for path in paths)
        if needed > (free := shutil.disk_usage(self.folder).free):
            raise DownloadError(
                f"{self.repository.id} needs {needed / 1e9:.1f} GB more in {self.folder}, but the disk has "
                f"{free / 1e9:.1f} GB free. Free some space and run again."
            )
        for path, file in files.items():
            self._fetch(path, file)

    def _fetch(self, path: Path, file: RemoteFile) -> None:
        partial, before, failures = _partial(path), self.done, 0
        path.parent.mkdir(parents=True, exist_ok=True)
        while (had := _size(partial)) < file.size:
            try:
                self._receive(partial, file.location, before)
                if _size(partial) <= had:
                    raise ConnectionError("the connection closed early")
            except (urllib.error.URLError, HTTPException, ConnectionError, TimeoutError) as error:
                failures = 0 if _size(partial) > had else failures + 1
                if failures >= len(RETRY_PAUSES) or _status(error) in (401, 404):
                    raise
                time.sleep(RETRY_PAUSES[failures])
                file = self._describe(path)  # a signed address expires
        self.done = before + file.size
        intact = _size(partial) == file.size and file.sha256 in (None, self._sha256(partial))
        with self._permission_to_write():
            if not intact:
                partial.unlink()
                raise DownloadError(f"{path.name} of {self.repository.id} arrived damaged and was deleted. Run again.")
            partial.replace(path)

    def _receive(self, partial: Path, location: str, before: int) -> None:
        from huggingface_hub.utils import build_hf_headers

        offset = _size(partial)
        request = urllib.request.Request(location, headers={"Range": f"bytes={offset}-"} if offset else {})
        if urlsplit(location)[:2] == urlsplit(_endpoint())[:2]:
            for name, value in build_hf_headers().items():
                request.add_unredirected_header(name, value)  # the token is for the hub alone
        with urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS) as reply:
            with self._permission_to_write():
                file = partial.open("ab" if reply.status == 206 else "wb", buffering=0)
            with file:
                while block := reply.read1(BLOCK_BYTES):
                    with self._permission_to_write():
                        file.write(block)
                    self.done = before + file.tell()

    def _describe(self, path: Path) -> RemoteFile:
        from huggingface_hub import get_hf_file_metadata, hf_hub_url

        url = hf_hub_url(self.repository.id, self._name(path), revision=self.repository.revision, endpoint=_endpoint())
        found = get_hf_file_metadata(url, timeout=TIMEOUT_SECONDS)
        if not found.size or urlsplit(found.location).scheme not in ("http", "https"):
            raise DownloadError(
                f"{_endpoint()} does not answer like a Hugging Face hub. Check HF_ENDPOINT and any proxy."
            )
        # Only large files carry a SHA-256; the others have a Git hash.
        is_sha256 = re.fullmatch("[0-9a-f]{64}", found.etag or "")
        return RemoteFile(found.location, found.size, found.etag if is_sha256 else None)

    def _sha256(self, path: Path) -> str:
        digest = hashlib.sha256()
        with path.open("rb") as file:
            while not self._cancelled and (block := file.read(BLOCK_BYTES)):
                digest.update(block)
        return digest.hexdigest()

    @contextmanager
    def _permission_to_write(self) -> Iterator[None]:
        with self._writing:
            if self._cancelled:
                raise Cancelled
            yield

    def _name(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()

    def _explain(self, error: Exception) -> DownloadError:
        status = _status(error)
        if status in (401, 403):
            cause = f"the hub refused it (HTTP {status}). Check the name, and that HF_TOKEN is valid or not set"
        elif status == 404:
            cause = "the hub does not have it (HTTP 404). Check the name and HF_ENDPOINT"
        elif status is not None:
            cause = f"the hub answered HTTP {status}. Run again later"
        elif isinstance(error, OSError) and (error.filename or error.errno in DISK_ERRORS):
            cause = f"the folder cannot be written ({error.strerror}). Check its permissions and free space"
        else:
            reason = " ".join(str(error).split()) or type(error).__name__
            cause = f"{_endpoint()} cannot be reached ({reason}). Check the connection, or name a mirror in HF_ENDPOINT"
        return DownloadError(
            f"{self.repository.id} could not be downloaded: {cause}. The next run goes on where this one stopped; "
            f"you can also put the model's files in {self.folder} yourself."
        )


def _endpoint() -> str:
    return (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")


def _status(error: Exception) -> int | None:
    if isinstance(error, urllib.error.HTTPError):
        return error.code
    return getattr(getattr(error, "response", None), "status_code", None)


def _partial(path: Path) -> Path:
    return path.with_name(f"{path.name}.part")


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
