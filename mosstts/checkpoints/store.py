"""Where models are kept on this machine."""

import os
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import CheckpointError, InputError
from ..core.storage import default_folder
from ..core.types import OnProgress
from .hub import download
from .repository import Repository


@dataclass(frozen=True)
class Store:
    downloads: Path
    searched_first: tuple[Path, ...] = ()
    searched_last: tuple[Path, ...] = ()

    @classmethod
    def default(cls) -> "Store":
        return cls(default_folder("models"))

    def fetch(self, repository: Repository, on_progress: OnProgress) -> Path:
        """The folder of a complete copy. The network is used only if there is none."""
        if (folder := self.find(repository)) is None:
            folder = self.downloads / repository.folder_name
            download(repository, folder, on_progress)
        return folder

    def find(self, repository: Repository) -> Path | None:
        """In our folders, then in other packs' and in the Hugging Face cache."""
        names = (repository.folder_name, repository.id, repository.name, repository.name.lower())
        roots = (*self.searched_first, self.downloads, *self.searched_last)
        folders = [root / name for root in roots for name in names]
        for root in (*roots, _hub_cache()):
            snapshots = root / f"models--{repository.folder_name}" / "snapshots"
            folders += [snapshots / repository.revision, *sorted(snapshots.glob("*"))]
        return next((folder for folder in folders if _is_complete(repository, folder)), None)

    def folder(self, typed: str | Path, input_name: str) -> Path:
        """A folder as people type or paste it: quoted, with `~`, relative to a models folder, or one of its files."""
        path = Path(os.path.expanduser(str(typed).strip().strip("\"'")))  # noqa: PTH111 - it never raises
        for candidate in (path, *(root / path for root in (*self.searched_first, self.downloads))):
            if os.path.exists(candidate):  # noqa: PTH110 - likewise
                return (candidate if candidate.is_dir() else candidate.parent).absolute()
        raise InputError(f"{input_name}: there is no folder {path}. Correct the path, or leave it empty to download.")


def _is_complete(repository: Repository, folder: Path) -> bool:
    try:
        return folder.is_dir() and not repository.missing_files(folder)
    except (OSError, CheckpointError):  # somebody else's folder may be unreadable or half written
        return False


def _hub_cache() -> Path:
    """Where huggingface_hub keeps its downloads, found without importing it."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    home = Path(os.environ.get("HF_HOME") or cache / "huggingface")
    return Path(os.environ.get("HF_HUB_CACHE") or os.environ.get("HUGGINGFACE_HUB_CACHE") or home / "hub").expanduser()
