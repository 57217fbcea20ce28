"""Recognises a damaged file by its structure, which needs no network and reads no weights."""

import zipfile
from pathlib import Path

from ..core.errors import CheckpointError
from .config import Config, read_json
from .header import read_header
from .repository import Repository
from .shards import shard_paths
from .tokenizer import SentencePieceTokenizer

# A key that each of these files always has. It tells the file from a proxy's error message in JSON.
REQUIRED_KEYS = {
    "config.json": "model_type",
    "model_index.json": "_class_name",
    "tokenizer.json": "model",
    "tokenizer/tokenizer.json": "model",
    "grapheme_mtl_merged_expanded_v1.json": "model",
    "CosyVoice-BlankEN/config.json": "model_type",
}
LISTS = ("Cangjie5_TC.json",)  # every other JSON file holds an object


def files_to_fetch(repository: Repository, folder: Path) -> list[Path]:
    """Return the needed files that are missing or damaged. A damaged index raises a `CheckpointError`."""
    return [path for path in repository.needed_files(folder) if not is_sound(path, folder)]


def is_sound(path: Path, folder: Path) -> bool:
    """Whether `path`, a file of the model in `folder`, is there and shows no damage."""
    return not is_damaged(path, path.relative_to(folder).as_posix())


def has_damaged_index(weights: Path) -> bool:
    try:
        shard_paths(weights)
    except CheckpointError:
        return True
    return False


def is_damaged(path: Path, name: str) -> bool:
    """Whether `path` fails to be what a repository's file called `name` must be."""
    try:
        path.open("rb").close()
    except PermissionError:
        return False  # a download cannot mend this, and the loader's error names it
    except OSError:
        return True
    try:
        _check_structure(path, name)
    except CheckpointError:
        return True
    return False


def _check_structure(path: Path, name: str) -> None:
    if name.endswith(".safetensors"):
        read_header(path)
    elif name.endswith(".json"):
        _check_json(path, name)
    elif name.endswith(".model"):
        SentencePieceTokenizer(path)
    elif name.endswith((".bin", ".pth", ".pt")):
        _check_pickle(path)


def _check_json(path: Path, name: str) -> None:
    if name in LISTS:
        if not isinstance(read_json(path), list):
            raise CheckpointError(f"{path} does not hold a JSON list.")
        return
    config = Config.read(path)
    key = REQUIRED_KEYS.get(name)
    if key is not None and key not in config:
        raise config.refuse(f"`{key}` is missing")


def _check_pickle(path: Path) -> None:
    """A PyTorch pickle is a zip file. Its directory lies at the end, and data.pkl in it lists the tensors."""
    try:
        with zipfile.ZipFile(path) as archive:
            archive_folder = archive.namelist()[0].partition("/")[0]
            archive.read(f"{archive_folder}/data.pkl")
    except Exception as error:  # zipfile raises errors of many types for damaged records
        raise CheckpointError(f"{path} is not a whole PyTorch file ({error}).") from None
