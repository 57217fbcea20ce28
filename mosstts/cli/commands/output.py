"""The files that a command writes."""

import os
import unicodedata
from argparse import Namespace
from collections.abc import Callable, Iterable
from pathlib import Path

from ...audio.files import AudioWriter, check_destination
from ...core.errors import InputError
from ...core.storage import replacing, writing
from ...core.types import Audio
from ...rendering.report import Rendering
from .status import StatusLine


def check_outputs(flags: Namespace, inputs: Iterable[str | Path | None]) -> None:
    check_destination(flags.output)
    if flags.subtitles and (flags.subtitles.is_dir() or not os.access(flags.subtitles.parent, os.W_OK)):
        raise InputError(f"{flags.subtitles} cannot be written. Name a file in a folder that may be written to.")
    taken = {Path(path).resolve() for path in inputs if path}
    for output in filter(None, (flags.output, flags.subtitles)):
        if output.resolve() in taken:
            raise InputError(f"{output} is also an input or another output, and would be lost. Choose another name.")
        taken.add(output.resolve())


def deliver(flags: Namespace, status: StatusLine, render: Callable[[Callable[[Audio], None]], Rendering]) -> None:
    """`render` is given the function that writes the audio."""
    with AudioWriter(flags.output) as writer:
        result = render(writer.write)
    if flags.subtitles:
        write_text(flags.subtitles, result.subtitles)
    status.say(f"{result.report}\nWrote {flags.output}")


def write_text(path: Path, text: str) -> None:
    with writing(path), replacing(path) as file:
        file.write(text.encode())


def make_folder(path: Path) -> None:
    with writing(path):
        path.mkdir(parents=True, exist_ok=True)


def numbered_file(folder: Path, number: int, title: str, suffix: str) -> Path:
    """The number keeps apart titles that come out alike."""
    words = " ".join("".join(c if unicodedata.category(c)[0] in "LMN" or c == "-" else " " for c in title).split())[
        :60
    ].rstrip()
    return folder / f"{f'{number:03} {words}'.rstrip()}{suffix}"
