"""speak a script of lines such as `Alice: Hello.`"""

from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from ...core.filenames import numbered_file
from ...core.storage import make_folder
from ...core.types import Request
from .flags import add_cast, add_delivery, add_manner, add_output, add_reading, add_speaking, add_speed, name_output
from .status import StatusLine


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="the script: a text file, DOCX, PDF, HTML or EPUB")
    add_reading(parser)
    add_output(parser, "script.wav")
    add_cast(parser)
    parser.add_argument("--tracks", type=Path, metavar="FOLDER", help="also write an aligned file for each character")
    add_speed(parser)
    add_delivery(parser)
    add_manner(parser)
    add_speaking(parser)


def run(flags: Namespace, status: StatusLine) -> None:
    from ...audio.saving import Saver
    from ...rendering.report import Rendering
    from ...rendering.script import render_script
    from ...voices.library import VoiceLibrary
    from . import opening, output

    name_output(flags, "script")
    output.check_outputs(flags)
    text = _read_script(flags, status)
    cast = opening.open_cast(flags)
    library = VoiceLibrary.default()
    if flags.tracks and not flags.plan:
        make_folder(flags.tracks)
    options = opening.render_options(flags, status)
    engine = opening.open_engine(flags, status)
    request = opening.with_settings(Request(text), flags, engine)

    def render(saver: Saver) -> Rendering:
        return render_script(engine, request, cast, library, saver.write_track, write=saver.write, **options)

    track_path = partial(numbered_file, flags.tracks, suffix=flags.output.suffix) if flags.tracks else None
    output.deliver_with_tracks(flags, status, render, track_path)


def _read_script(flags: Namespace, status: StatusLine) -> str:
    """A text file stays as it is typed, so that messages give its own line numbers."""
    from ...documents.files import FORMATTED_SUFFIXES, read_as_typed, read_document

    if flags.file.suffix.lower() not in FORMATTED_SUFFIXES:
        return read_as_typed(flags.file, flags.encoding)
    document = read_document(flags.file, encoding=flags.encoding)
    status.warn(*document.warnings)
    if flags.plan:
        for line in document.left_out_lines():
            status.say(f"Left out, {line}")
    elif document.left_out:
        status.say(f"{document.left_out_summary()} --plan lists them.")
    return document.text
