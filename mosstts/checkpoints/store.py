"""Where models are kept on this machine."""

import os
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError
from ..types import OnProgress
from .hub import download
from .repository import Repository


@dataclass(frozen=True)
class Store:
    downloads: Path
    searched_first: tuple[Path, ...] = ()

    @classmethod
    def default(cls) -> "Store":
        chosen = os.environ.get("MOSSTTS_MODELS_DIR")
        return cls(Path(chosen).expanduser() if chosen else Path.home() / ".cache" / "mosstts" / "models")

    def fetch(self, repository: Repository, on_progress: OnProgress) -> Path:
        """The folder of a complete copy. The network is used only if there is none."""
        for root in (*self.searched_first, self.downloads):
            for folder in (root / repository.folder_name, root / repository.id, root / repository.name):
                if folder.is_dir() and not repository.missing_files(folder):
                    return folder
        folder = self.downloads / repository.folder_name
        download(repository, folder, on_progress)
        return folder

    def folder(self, typed: str | Path, input_name: str) -> Path:
        """A folder as people type or paste it: quoted, with `~`, relative to a models folder, or one of its files."""
        path = Path(os.path.expanduser(str(typed).strip().strip("\"'")))  # noqa: PTH111 - it never raises
        for candidate in (path, *(root / path for root in (*self.searched_first, self.downloads))):
            if os.path.exists(candidate):  # noqa: PTH110 - likewise
                return (candidate if candidate.is_dir() else candidate.parent).absolute()
        raise InputError(f"{input_name}: there is no folder {path}. Correct the path, or leave it empty to download.")
