"""Finds a model's folder on this machine, and downloads the model if there is none."""

import os
import re
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from ..core.errors import CheckpointError, DownloadError, InputError
from ..core.messages import Field, Message
from ..core.storage import default_folder
from ..core.types import OnProgress
from .damage import files_to_fetch
from .download import download
from .foreign import refuse_gguf
from .repository import Repository

# Windows paths that can name another machine: \\host\share, \\?\UNC\host\share and \??\UNC\host\share.
NETWORK_PATH = re.compile(r"[\\/]([\\/]|\?\?[\\/])")
LONG_LOCAL_PATH = re.compile(r"\\\\\?\\[A-Za-z]:\\")  # \\?\C:\ starts the same way, but is a local drive


@dataclass(frozen=True)
class Store:
    """The folders that hold models. Only a model's own folder under `downloads` is ever written to."""

    downloads: Path
    searched_first: tuple[Path, ...] = ()
    searched_last: tuple[Path, ...] = ()
    trusts_paths: bool = False  # paths come from the user, and not from a workflow that someone else may have made

    @classmethod
    def default(cls) -> "Store":
        """Return the store of the command and of Python programs."""
        return cls(default_folder("models"), trusts_paths=True)

    def fetch(self, repository: Repository, on_progress: OnProgress) -> Path:
        """Return the folder of a complete copy. If there is none, download the missing and the damaged files."""
        folder = self.find(repository)
        if folder is None:
            folder = self._download_folder(repository)
            download(repository, folder, on_progress)
        return folder

    def mend(self, repository: Repository, error: CheckpointError, on_progress: OnProgress) -> bool:
        """If `error` is about our download, fetch the files whose hash is not the hub's. Return whether any was."""
        folder = self._download_folder(repository)
        # The name must end there, because MOSS-TTS is also the start of MOSS-TTS-v1.5.
        if not re.search(rf"{re.escape(str(folder))}(?![\w-])", str(error)):
            return False
        try:
            return download(repository, folder, on_progress, compare_hashes=True) > 0
        except DownloadError:  # without the hub, `error` is the more useful message
            return False

    def find(self, repository: Repository) -> Path | None:
        """Return the folder of a complete copy, or None if `fetch` would need the network."""
        for folder in self._candidates(repository):
            if self._is_complete(repository, folder):
                return folder
        return None

    def folder(self, typed: str | Path, input_name: str) -> Path:
        """Return the folder that the user typed or pasted into the input `input_name`.

        The path may be quoted, start with `~`, be relative to a models folder, or name one of the folder's files.
        """
        text = _unquoted(typed)
        self._refuse_unknown_host(text, input_name)
        path = Path(text)
        in_models_folders = [root / path for root in (*self.searched_first, self.downloads)]
        for candidate in (path, *in_models_folders):
            if os.path.exists(candidate):  # noqa: PTH110 - unlike Path.exists, it never raises
                refuse_gguf(candidate)
                folder = candidate if candidate.is_dir() else candidate.parent
                return folder.absolute()
        raise InputError(
            Message(
                "{input}: there is no folder {path}. Correct the path{otherwise}.",
                otherwise="" if input_name == "lora" else ", or leave it empty to download",
                input=Field(input_name),
                path=path,
            )
        )

    @property
    def _roots(self) -> tuple[Path, ...]:
        return (*self.searched_first, self.downloads, *self.searched_last)

    def _download_folder(self, repository: Repository) -> Path:
        return self.downloads / repository.folder_name

    def _candidates(self, repository: Repository) -> list[Path]:
        """List where a copy may be: under the names that we and other packs give it, then in Hugging Face caches."""
        names = (repository.folder_name, repository.id, repository.name, repository.name.lower())
        folders: list[Path] = []
        for root in self._roots:
            folders += [root / name for name in names]
        for root in (*self._roots, _hub_cache()):
            snapshots = root / f"models--{repository.folder_name}" / "snapshots"
            folders.append(snapshots / repository.revision)
            folders += sorted(snapshots.glob("*"))
        return folders

    def _is_complete(self, repository: Repository, folder: Path) -> bool:
        """Damage counts only in our own download, which `fetch` mends. Elsewhere the loader reports it to the user."""
        try:
            if folder != self._download_folder(repository):
                return not repository.missing_files(folder)
            return not files_to_fetch(repository, folder)
        except (OSError, CheckpointError):  # the folder is unreadable, or its index is damaged
            return False

    def _refuse_unknown_host(self, text: str, input_name: str) -> None:
        """Refuse a network path outside the models folders, by its spelling alone.

        Windows sends the user's credentials to a host as soon as a program looks at a path on it.
        """
        if self.trusts_paths or not NETWORK_PATH.match(text):
            return
        path = PureWindowsPath(text)
        is_in_models_folder = any(path.is_relative_to(PureWindowsPath(str(root))) for root in self._roots)
        is_known = is_in_models_folder or LONG_LOCAL_PATH.match(text)
        if is_known and ".." not in path.parts:
            return
        raise InputError(
            Message(
                "{input}: {path} is a network path, which a workflow may use only inside a models folder. List the "
                "folder under moss-tts in extra_model_paths.yaml, or map it to a drive letter.",
                input=Field(input_name),
                path=text,
            )
        )


def typed_path(typed: str | Path) -> Path:
    return Path(_unquoted(typed))


def _unquoted(typed: str | Path) -> str:
    return os.path.expanduser(str(typed).strip().strip("\"'"))  # noqa: PTH111 - unlike Path's, it never raises


def _hub_cache() -> Path:
    """Return where huggingface_hub keeps its downloads, without the cost of importing it."""
    for variable in ("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"):
        if os.environ.get(variable):
            return Path(os.environ[variable]).expanduser()
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    home = Path(os.environ.get("HF_HOME") or cache / "huggingface")
    return home.expanduser() / "hub"
