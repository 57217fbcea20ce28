"""Downloads the files that a model's folder lacks, and those that are damaged.

The transfer is our own because huggingface_hub's starts again from byte 0 after Cancel and does not verify hashes.
"""

import shutil
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing
from functools import partial
from pathlib import Path

from ..core.errors import DownloadError
from ..core.storage import acquire_lock
from ..core.types import OnProgress, Progress
from .damage import files_to_fetch, has_damaged_index, is_sound
from .hub import HubClient, NotFound, RemoteFile, endpoint
from .partial import PartialFile, WriteGate, is_copy_of
from .repository import Repository
from .retry import Retrier
from .session import HubFailure, Outage
from .shards import index_path

POLL_SECONDS = 0.1
LOCKS_FOLDER = ".locks"
# The first copy of a file may be spoilt by what an earlier run left in its .part file, so there is a second.
MAX_COPIES = 2


class Waiting(Progress):
    """The progress of a download that is held up. Its status line gives the reason in place of the size."""

    def __str__(self) -> str:
        return f"Downloading {self.subject}: {self.note}"


def download(repository: Repository, folder: Path, on_progress: OnProgress, compare_hashes: bool = False) -> int:
    """Make `folder` a whole copy of the repository's needed files, and return how many were fetched.

    `compare_hashes` also reads every file that looks sound. Raising from `on_progress` cancels.
    """
    with _lock_folder(repository, folder, on_progress):
        transfer = Transfer(repository, folder, compare_hashes)
        # The transfer has its own thread, so that a stalled connection cannot delay Cancel.
        worker = threading.Thread(target=transfer.run, name="mosstts download", daemon=True)
        worker.start()
        try:
            is_running = True
            while is_running:
                worker.join(POLL_SECONDS)
                is_running = worker.is_alive()
                on_progress(transfer.progress)
        finally:
            transfer.cancel()
    if transfer.failure is not None:
        raise _explained(transfer.failure, repository, folder)
    return transfer.file_count


def _lock_folder(repository: Repository, folder: Path, on_progress: OnProgress) -> AbstractContextManager[object]:
    """Wait until no other process downloads into `folder`, and return the held lock."""
    waiting = Waiting("downloading", 0, 1, repository.id, "waiting for another program that downloads it")
    try:
        return acquire_lock(folder.parent / LOCKS_FOLDER / f"{folder.name}.lock", partial(on_progress, waiting))
    except OSError as error:
        raise _explained(error, repository, folder) from None


class Transfer:
    """One download. `run` works in its own thread, while another thread reads `progress` and may `cancel`."""

    def __init__(self, repository: Repository, folder: Path, compare_hashes: bool) -> None:
        self.failure: Exception | None = None
        self._compare_hashes = compare_hashes
        self._repository = repository
        self._folder = folder
        self._files: list[PartialFile] = []
        self._gate = WriteGate()
        self._retrier = Retrier(endpoint(), self._gate.cancelled)
        self._hub = HubClient(repository, self._retrier.note_answer)

    @property
    def progress(self) -> Progress:
        files = self._files
        total = sum(file.remote.size for file in files)
        done = total - sum(file.missing_bytes for file in files)
        status = self._retrier.status
        kind = Waiting if status else Progress
        return kind("downloading", done, max(total, 1), self._repository.id, status)

    @property
    def file_count(self) -> int:
        return len(self._files)

    def cancel(self) -> None:
        self._gate.cancel()

    def run(self) -> None:
        try:
            for name in self._repository.files:
                if name.endswith(".safetensors"):
                    self._fetch_index(self._folder / name)
            paths = files_to_fetch(self._repository, self._folder)
            remotes = [self._describe(path) for path in paths]
            if self._compare_hashes:
                remotes += self._changed_files(skipped=paths)
            self._fetch_all(remotes)
        except Exception as error:
            self.failure = error

    def _changed_files(self, skipped: list[Path]) -> list[RemoteFile]:
        """Describe the files that differ from the hub's. A JSON file may be the user's edit, so a copy is kept."""
        changed = []
        for path in self._repository.needed_files(self._folder):
            if path in skipped:
                continue
            remote = self._describe(path)
            if is_copy_of(remote, path, self._gate.cancelled):
                continue
            changed.append(remote)
            if path.suffix == ".json":
                with self._gate.writing():
                    shutil.copyfile(path, f"{path}.replaced")
        return changed

    def _fetch_index(self, weights: Path) -> None:
        """Get the index of `weights` if the hub has one, because it names the shards to download."""
        index = index_path(weights)
        if index.is_file():
            if not has_damaged_index(weights):
                return
        elif is_sound(weights, self._folder):
            return
        try:
            remote = self._describe(index)
        except NotFound:
            # The weights are one file, so an index on disk can only be a page that a proxy sent in its name.
            with self._gate.writing():
                index.unlink(missing_ok=True)
            return
        self._fetch_all([remote])

    def _describe(self, path: Path) -> RemoteFile:
        name = path.relative_to(self._folder).as_posix()
        return self._retrier.run(partial(self._hub.describe, name))

    def _fetch_all(self, remotes: list[RemoteFile]) -> None:
        self._files = [PartialFile(self._folder, remote, self._gate) for remote in remotes]
        self._require_disk_space()
        for file in self._files:
            self._fetch(file)

    def _require_disk_space(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        needed_bytes = sum(file.missing_bytes for file in self._files)
        free_bytes = shutil.disk_usage(self._folder).free
        if needed_bytes > free_bytes:
            raise DownloadError(
                f"{self._repository.id} needs {needed_bytes / 1e9:.1f} GB more in {self._folder}, but the disk has "
                f"{free_bytes / 1e9:.1f} GB free. Free some space and run again."
            )

    def _fetch(self, file: PartialFile) -> None:
        for _ in range(MAX_COPIES):
            if file.missing_bytes:
                self._retrier.run(partial(self._receive, file))
            if file.is_intact():
                file.keep()
                return
            file.discard()
        raise HubFailure(f"{file.remote.name} arrived damaged and was not kept. Check any proxy, and run again")

    def _receive(self, file: PartialFile) -> None:
        """Try once to get the rest of the file."""
        with closing(self._hub.read(file.remote, file.size)) as blocks:
            file.append(self._noting_progress(blocks))
        if file.missing_bytes:
            raise Outage(f"the connection closed before the end of {file.remote.name}. Check it and any proxy")

    def _noting_progress(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        for block in blocks:
            self._retrier.note_progress()
            yield block


def _explained(error: Exception, repository: Repository, folder: Path) -> Exception:
    """Return the error that the user should see for `error`."""
    if isinstance(error, HubFailure):
        cause = str(error)
    elif isinstance(error, OSError):
        cause = f"the folder cannot be written ({error.strerror}). Check its permissions and free space"
    elif isinstance(error, ValueError):  # the library refuses the repository's id, or a redirect is malformed
        cause = f"{str(error).rstrip('.')}. Check the name and HF_ENDPOINT"
    else:
        return error
    return DownloadError(
        f"{repository.id} could not be downloaded: {cause}. The next run goes on where this one stopped; "
        f"you can also put the model's files in {folder} yourself."
    )
