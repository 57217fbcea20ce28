"""speak a script of lines such as `Alice: Hello.`"""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from ...core.types import Audio, Request
from . import flags as shared
from .status import StatusLine


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="the script")
    shared.add_reading(parser)
    shared.add_output(parser, "script.wav")
    shared.add_cast(parser)
    parser.add_argument("--tracks", type=Path, metavar="FOLDER", help="also write an aligned file for each character")
    shared.add_speaking(parser)


def run(flags: Namespace, status: StatusLine) -> None:
    from ...audio.files import AudioWriter
    from ...documents.files import read_as_typed
    from ...rendering.report import Rendering
    from ...rendering.script import render_script
    from ...text.script import read_script
    from ...voices.library import VoiceLibrary
    from . import opening, output

    output.check_outputs(flags, [flags.file, *(entry.partition("=")[2] for entry in flags.cast)])
    text, cast, library = read_as_typed(flags.file, flags.encoding), opening.open_cast(flags), VoiceLibrary.default()
    read_script(text, cast, library.names())  # a slip shows before any download
    if flags.tracks:
        output.make_folder(flags.tracks)
    options, engine = opening.render_options(flags, status), opening.open_engine(flags, status)
    request = opening.with_settings(Request(text), flags, engine)
    writers: dict[str, AudioWriter] = {}

    def render(write: Callable[[Audio], None]) -> Rendering:
        with ExitStack() as opened:

            def write_track(name: str, audio: Audio) -> None:
                if name not in writers:
                    path = output.numbered_file(flags.tracks, len(writers) + 1, name, flags.output.suffix)
                    writers[name] = opened.enter_context(AudioWriter(path))
                writers[name].write(audio)

            return render_script(engine, request, cast, library, flags.tracks and write_track, write=write, **options)

    output.deliver(flags, status, render)
