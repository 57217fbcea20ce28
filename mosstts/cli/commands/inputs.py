"""Finds the files that a command line names as inputs, so that no output replaces one.

Every flag counts as an input unless `OUTPUT_FLAGS` lists it, so a new command or flag is protected from the start.
"""

import os
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from ...core.storage import default_folder

OUTPUT_FLAGS = ("output", "subtitles", "takes", "tracks", "keep")
# The inputs among the files of a folder that a flag names. Its other files may be earlier outputs.
FOLDER_INPUTS = ("*config.json", "tokenizer*", "quantization.json", "*.safetensors*", "*.bin", "*.pth", "*.mossvoice")


def named_inputs(flags: Namespace) -> list[Path]:
    """The existing files that the command may read, with the library's voices, which a script can ask for by name."""
    if not any(name in flags for name in OUTPUT_FLAGS):
        return []  # `voices` may save a library's voice anew, and keeps the earlier one itself
    paths = [default_folder("voices")]
    for name, value in vars(flags).items():
        if name not in OUTPUT_FLAGS:
            paths += _possible_paths(value)
    return [file for path in paths for file in _files_at(path)]


def _possible_paths(value: object) -> Iterator[Path]:
    """A flag's value may be a path, NAME=PATH, or a list of those."""
    if isinstance(value, list):
        for item in value:
            yield from _possible_paths(item)
    elif isinstance(value, Path):
        yield value
    elif isinstance(value, str):
        for text in filter(None, (value, value.partition("=")[2].strip())):
            yield Path(text)


def _files_at(path: Path) -> list[Path]:
    # Unlike pathlib's tests, these never raise for a text that cannot be a path.
    if os.path.isdir(path):  # noqa: PTH112
        return [file for pattern in FOLDER_INPUTS for file in path.glob(pattern)]
    return [path] if os.path.isfile(path) else []  # noqa: PTH113
