"""ComfyUI's folders: models, inputs, voices and resume data."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from ..mosstts import InputError
from ..mosstts.checkpoints.store import Store
from ..mosstts.core.storage import FOLDER_NAME
from ..mosstts.voices.library import VoiceLibrary

# Where other packs keep the same models, under ComfyUI's models folder.
OTHER_PACKS = ("mosstts", "moss_ttsd", "TTS", "TTS/moss_tts")


def register_models_folder() -> None:
    try:
        import folder_paths
    except ImportError:  # a tool that only lists the nodes
        return
    folder_paths.add_model_folder_path(FOLDER_NAME, str(Path(folder_paths.models_dir) / FOLDER_NAME))


def model_store() -> Store:
    import folder_paths

    models, listed = Path(folder_paths.models_dir), tuple(map(Path, folder_paths.get_folder_paths(FOLDER_NAME)))
    return Store(models / FOLDER_NAME, listed, tuple(models / name for name in OTHER_PACKS))


def resume_folder() -> Path:
    return _own_folder("resume")


def voice_library() -> VoiceLibrary:
    return VoiceLibrary(_own_folder("voices"))


def library_state(text: str | None) -> str:
    """Of the voices that a text may name. A text that comes over a link is not known here."""
    library = voice_library()
    named = library.names() if text is None else library.named_in(text)
    return file_state(filter(None, map(library.path, named)))


def input_files(suffixes: tuple[str, ...]) -> list[str]:
    found = (path.name for path in _input_folder().glob("*") if path.suffix.lower() in suffixes)
    return sorted(found, key=str.casefold)


def input_file(name: str, suffixes: tuple[str, ...]) -> Path:
    """A shared workflow may name any path, so nothing outside the input folder is opened."""
    folder, parts = _input_folder().resolve(), re.split(r"[/\\]", name.removesuffix(" [input]"))
    path = folder.joinpath(*parts)
    # Judged by its spelling first: on Windows, merely resolving a network path would contact that host.
    is_plain = all(part not in ("", "..") and not re.search("[:\0]", part) for part in parts)
    if not (is_plain and os.path.isfile(path) and path.resolve().is_relative_to(folder)):  # noqa: PTH113 - it never raises
        raise InputError(f"file: ComfyUI's input folder has no {name!r}. Upload it with the node's button.")
    if path.suffix.lower() not in suffixes:
        raise InputError(f"file: {name!r} is of a kind that cannot be read. Save it as one of {', '.join(suffixes)}.")
    return path


def file_state(paths: Iterable[Path]) -> str:
    return str([(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in paths])


def _input_folder() -> Path:
    return _comfy_folder("get_input_directory", "input")


def _own_folder(kind: str) -> Path:
    chosen = os.environ.get(f"MOSSTTS_{kind.upper()}_DIR")
    return Path(chosen).expanduser() if chosen else _comfy_folder("get_user_directory", "user") / FOLDER_NAME / kind


def _comfy_folder(getter: str, usual: str) -> Path:
    try:
        import folder_paths
    except ImportError:  # a tool that only lists the nodes
        return Path(usual)
    return Path(getattr(folder_paths, getter)())
