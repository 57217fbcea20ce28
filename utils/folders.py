"""Where ComfyUI keeps models, uploaded files, voices and resume data."""

import os
import re
from pathlib import Path

from ..mosstts import InputError
from ..mosstts.checkpoints.adapter_files import find_adapters
from ..mosstts.checkpoints.store import Store
from ..mosstts.core.messages import Message
from ..mosstts.core.storage import FOLDER_NAME
from ..mosstts.voices.library import VoiceLibrary

# Where other packs keep the same models, under ComfyUI's models folder.
OTHER_PACKS = ("mosstts", "moss_ttsd", "TTS", "TTS/moss_tts")


def register_models_folder() -> None:
    """Makes `moss-tts` a kind of model folder, to which extra_model_paths.yaml can add."""
    try:
        import folder_paths
    except ImportError:  # Tools that only list the nodes import the pack without ComfyUI.
        return
    folder_paths.add_model_folder_path(FOLDER_NAME, str(Path(folder_paths.models_dir) / FOLDER_NAME))


def model_store() -> Store:
    """The folders in which models are looked for, and the one that downloads go to."""
    import folder_paths

    models = Path(folder_paths.models_dir)
    listed = tuple(Path(folder) for folder in folder_paths.get_folder_paths(FOLDER_NAME))
    of_other_packs = tuple(models / name for name in OTHER_PACKS)
    return Store(models / FOLDER_NAME, listed, of_other_packs)


def adapters() -> dict[str, Path]:
    """The LoRA adapters by their names in the menu. They may lie among ComfyUI's LoRAs, or among our models."""
    try:
        import folder_paths
    except ImportError:  # Tools that only list the nodes import the pack without ComfyUI.
        return {}
    kinds = ("loras", FOLDER_NAME)
    return find_adapters(Path(folder) for kind in kinds for folder in folder_paths.get_folder_paths(kind))


def resume_folder() -> Path:
    return _user_folder("resume")


def take_lists_folder() -> Path:
    return _user_folder("lists")


def voice_library() -> VoiceLibrary:
    return VoiceLibrary(_user_folder("voices"))


def input_files(suffixes: tuple[str, ...]) -> list[str]:
    """The names of the uploaded files that have one of the suffixes."""
    names = [path.name for path in _input_folder().glob("*") if path.suffix.lower() in suffixes]
    return sorted(names, key=str.casefold)


def input_file(name: str, suffixes: tuple[str, ...]) -> Path:
    """The path of an uploaded file. A shared workflow may name any path, so those outside the folder are refused."""
    path = _find_inside(_input_folder().resolve(), name.removesuffix(" [input]"))
    if path is None:
        raise InputError(
            Message("{file}: ComfyUI's input folder has no {name!r}. Upload it with the node's button.", name=name)
        )
    if path.suffix.lower() not in suffixes:
        raise InputError(
            Message(
                "{file}: {name!r} is of a kind that cannot be read. Save it as one of {kinds}.",
                name=name,
                kinds=", ".join(suffixes),
            )
        )
    return path


def _find_inside(folder: Path, relative_path: str) -> Path | None:
    parts = re.split(r"[/\\]", relative_path)
    # The spelling is checked first, because on Windows merely resolving a network path contacts that host.
    if not all(map(_is_plain_name, parts)):
        return None
    path = folder.joinpath(*parts)
    if not os.path.isfile(path):  # noqa: PTH113 - Path.is_file raises for a name that is too long
        return None
    return path if path.resolve().is_relative_to(folder) else None


def _is_plain_name(part: str) -> bool:
    return part not in ("", "..") and not re.search("[:\0]", part)


def _input_folder() -> Path:
    return _comfy_folder("get_input_directory", "input")


def _user_folder(kind: str) -> Path:
    """The pack's folder for `voices`, `resume` or `lists`, which an environment variable can move."""
    override = os.environ.get(f"MOSSTTS_{kind.upper()}_DIR")
    if override:
        return Path(override).expanduser()
    return _comfy_folder("get_user_directory", "user") / FOLDER_NAME / kind


def _comfy_folder(getter: str, default: str) -> Path:
    try:
        import folder_paths
    except ImportError:  # Tools that only list the nodes import the pack without ComfyUI.
        return Path(default)
    return Path(getattr(folder_paths, getter)())
