"""speak subtitles at their times"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ...core.types import Request
from . import flags as shared
from .status import StatusLine


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="SRT, VTT or ASS")
    shared.add_reading(parser)
    shared.add_output(parser, "dub.wav")
    parser.add_argument("--voice", help=f"for everyone who is not in the cast: {shared.VOICE_HELP}")
    shared.add_cast(parser)
    parser.add_argument("--background", type=Path, help="audio or video whose sound is ducked under the speech")
    shared.add_speaking(parser)


def run(flags: Namespace, status: StatusLine) -> None:
    from ...audio.files import read_audio
    from ...documents.files import read_as_typed
    from ...documents.subtitles import read_subtitles
    from ...rendering.dub import render_dub
    from ...voices.library import VoiceLibrary
    from . import opening, output

    recordings = [flags.voice, flags.background, *(entry.partition("=")[2] for entry in flags.cast)]
    output.check_outputs(flags, [flags.file, *recordings])
    text, cast, library = read_as_typed(flags.file, flags.encoding), opening.open_cast(flags), VoiceLibrary.default()
    read_subtitles(text)  # a broken line shows before any download
    voices = (opening.open_voice(flags.voice),) if flags.voice else ()
    background = flags.background and read_audio(flags.background)
    options, engine = opening.render_options(flags, status), opening.open_engine(flags, status)
    request = opening.with_settings(Request(text, voices=voices), flags, engine)
    output.deliver(
        flags, status, lambda write: render_dub(engine, request, cast, library, background, write=write, **options)
    )
