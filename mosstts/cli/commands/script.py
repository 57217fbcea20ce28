"""speak a script of lines such as `Alice: Hello.`"""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from ...core.types import Audio, Request
from .flags import add_cast, add_output, add_reading, add_speaking, add_speed
from .status import StatusLine


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="the script")
    add_reading(parser)
    add_output(parser, "script.wav")
    add_cast(parser)
    parser.add_argument("--tracks", type=Path, metavar="FOLDER", help="also write an aligned file for each character")
    add_speed(parser)
    add_speaking(parser)


def run(flags: Namespace, status: StatusLine) -> None:
    from ...documents.files import read_as_typed
    from ...rendering.report import Rendering
    from ...rendering.script import render_script
    from ...voices.library import VoiceLibrary
    from . import opening, output

    output.check_outputs(flags)
    text = read_as_typed(flags.file, flags.encoding)
    cast = opening.open_cast(flags)
    library = VoiceLibrary.default()
    if flags.tracks and not flags.plan:
        output.make_folder(flags.tracks)
    options = opening.render_options(flags, status)
    engine = opening.open_engine(flags, status)
    request = opening.with_settings(Request(text), flags, engine)

    def render(write: Callable[[Audio], None]) -> Rendering:
        with ExitStack() as open_files:
            write_track = _track_writer(flags.tracks, flags.output.suffix, open_files) if flags.tracks else None
            return render_script(engine, request, cast, library, write_track, write=write, **options)

    output.deliver(flags, status, render)


def _track_writer(folder: Path, suffix: str, open_files: ExitStack) -> Callable[[str, Audio], None]:
    """A function that writes each character's audio to a file of its own, which `open_files` completes."""
    from ...audio.files import AudioWriter
    from . import output

    writers: dict[str, AudioWriter] = {}

    def write_track(name: str, audio: Audio) -> None:
        if name not in writers:
            path = output.numbered_file(folder, len(writers) + 1, name, suffix)
            writers[name] = open_files.enter_context(AudioWriter(path))
        writers[name].write(audio)

    return write_track
