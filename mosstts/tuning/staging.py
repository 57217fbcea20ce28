"""The temporary folder in which a checkpoint is written, so that its real name appears only once it is whole.

A run that is killed cannot remove its folder, so the next run does. Each run holds a lock on a file in its folder. The
system releases that lock when the process dies, which tells an abandoned folder from one that is in use.
"""

import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from ..checkpoints import quantization
from ..core.storage import move

LOCK_NAME = "mosstts-quantize.lock"
FOLDER_NAME = re.compile(r"(?P<output>.+)\.[0-9a-f]{8}\.part")


@contextmanager
def staged(output: Path) -> Iterator[Path]:
    """Give a new folder, which is renamed to `output` at the end, or removed after an error."""
    folder = output.with_name(f"{output.name}.{uuid.uuid4().hex[:8]}.part")
    folder.mkdir()
    try:
        with FileLock(folder / LOCK_NAME):
            yield folder
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    # From here on a failure keeps the folder, which holds hours of work. The error's text names it.
    (folder / LOCK_NAME).unlink(missing_ok=True)
    move(folder, output)


def remove_abandoned(output: Path) -> None:
    """Remove the unfinished folders that killed runs left beside `output`."""
    for folder in output.parent.glob("*.part"):
        if _is_unfinished_checkpoint(folder, output) and not _is_in_use(folder):
            shutil.rmtree(folder, ignore_errors=True)


def _is_unfinished_checkpoint(folder: Path, output: Path) -> bool:
    name = FOLDER_NAME.fullmatch(folder.name)
    if name is None or folder.is_symlink() or not folder.is_dir():
        return False
    # The marker is written last, so a folder that has it lacks only its final name.
    if (folder / quantization.FILE_NAME).exists():
        return False
    # Earlier releases wrote no lock file. Their folders are known by the name of the output alone.
    return (folder / LOCK_NAME).exists() or name["output"] == output.name


def _is_in_use(folder: Path) -> bool:
    try:
        with FileLock(folder / LOCK_NAME, timeout=0):
            return False
    except OSError:  # the lock is held (filelock's Timeout), or the folder is another user's
        return True
