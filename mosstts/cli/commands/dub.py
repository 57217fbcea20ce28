"""speak subtitles at their times"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ...core.types import Request
from .flags import VOICE_HELP, add_cast, add_output, add_reading, add_speaking
from .status import StatusLine


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="SRT, VTT or ASS")
    add_reading(parser)
    add_output(parser, "dub.wav")
    parser.add_argument("--voice", help=f"for everyone who is not in the cast: {VOICE_HELP}")
    add_cast(parser)
    parser.add_argument("--background", type=Path, help="audio or video whose sound is ducked under the speech")
    add_speaking(parser)


def run(flags: Namespace, status: StatusLine) -> None:
    from ...audio.reading import read_audio
    from ...documents.files import read_as_typed
    from ...rendering.dub import render_dub
    from ...voices.library import VoiceLibrary
    from . import opening, output

    output.check_outputs(flags)
    text = read_as_typed(flags.file, flags.encoding)
    cast = opening.open_cast(flags)
    voices = opening.open_main_voice(flags)
    background = read_audio(flags.background) if flags.background else None
    options = opening.render_options(flags, status)
    engine = opening.open_engine(flags, status)
    request = opening.with_settings(Request(text, voices=voices), flags, engine)
    library = VoiceLibrary.default()
    output.deliver(
        flags, status, lambda write: render_dub(engine, request, cast, library, background, write=write, **options)
    )
