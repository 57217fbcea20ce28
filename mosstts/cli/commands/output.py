"""The files that a command writes."""

import os
import unicodedata
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from ...audio.files import AudioWriter, check_destination
from ...audio.video import VideoWriter
from ...core.errors import InputError
from ...core.storage import replacing, require_unprotected, writing
from ...rendering.options import WriteAudio
from ...rendering.report import Rendering
from .status import StatusLine, show

MAX_TITLE_CHARS = 60  # in a file's name
TEXT_OUTPUT_FLAGS = ("subtitles", "takes")


def check_outputs(flags: Namespace) -> None:
    """Refuses, before any work, outputs that cannot be written or that would replace an input or each other."""
    check_destination(flags.output)
    check_text_outputs(flags, flags.output)


def check_text_outputs(flags: Namespace, main_output: Path) -> None:
    taken = {_identity(main_output)}
    for name in TEXT_OUTPUT_FLAGS:
        path = getattr(flags, name, None)
        if path is None:
            continue
        check_text_destination(path)
        if _identity(path) in taken:
            raise InputError(f"{path} is also another output, and would be lost. Choose another name.")
        taken.add(_identity(path))


def check_text_destination(path: Path) -> None:
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"{path} cannot be written. Name a file in a folder that may be written to.")
    require_unprotected(path)


def deliver(
    flags: Namespace,
    status: StatusLine,
    render: Callable[[WriteAudio], Rendering],
    video_writer: VideoWriter | None = None,
) -> None:
    """Runs `render` with a function that writes to the output file, then writes the subtitles and prints the report."""
    if flags.plan:
        show_plan(flags, status, render(discard))
        return
    with video_writer or AudioWriter(flags.output) as writer:
        result = render(writer.write)
    report(flags, status, result)
    status.say(f"Wrote {flags.output}")


def report(flags: Namespace, status: StatusLine, result: Rendering) -> None:
    """Writes the text files that go with the audio, and prints the warnings and the summary."""
    if flags.subtitles:
        write_text(flags.subtitles, result.subtitles)
    if flags.takes:
        write_text(flags.takes, result.takes)
    status.warn(*result.warnings)
    status.say(result.summary)


def show_plan(flags: Namespace, status: StatusLine, plan: Rendering) -> None:
    """Prints the result of --plan. Of the files, only --takes is written."""
    show(plan.plan)
    if flags.takes:
        write_text(flags.takes, plan.takes)
    status.warn(*plan.warnings)
    status.say(plan.summary)


def discard(*_: object) -> None:
    """Stands in for a function that writes audio, of which a plan has none."""


def write_text(path: Path, text: str) -> None:
    with writing(path), replacing(path) as file:
        file.write(text.encode())


def make_folder(path: Path) -> None:
    with writing(path):
        path.mkdir(parents=True, exist_ok=True)


def numbered_file(folder: Path, number: int, title: str, suffix: str) -> Path:
    """A path such as `folder/001 Title.mp3`, valid on every system. The number keeps similar titles apart."""
    words = "".join(map(_safe_character, title)).split()
    safe_title = " ".join(words)[:MAX_TITLE_CHARS]
    stem = f"{number:03} {safe_title}".rstrip()
    return folder / f"{stem}{suffix}"


def _safe_character(character: str) -> str:
    """Keeps letters, their marks, digits and hyphens. Anything else becomes a space."""
    if character == "-" or unicodedata.category(character)[0] in "LMN":
        return character
    return " "


def _identity(path: Path) -> str:
    """What the names of a file that may not exist yet have in common. Windows and macOS ignore case."""
    return os.path.realpath(path).casefold()
