"""read a book into a file for each chapter, or into one M4B with chapter marks"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from ...core.cues import Cue
from ...core.errors import InputError
from ...core.types import Audio, Request
from ...documents.chapter import Chapter
from . import flags as shared
from .status import StatusLine, show

if TYPE_CHECKING:
    from ...rendering.report import Rendering

    # Takes the function that writes a chapter's audio, and gives each chapter's place and report.
    Read = Callable[[Callable[[int, Audio], None]], Iterator[tuple[int, Rendering]]]


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="EPUB, Markdown or TXT")
    shared.add_reading(parser, chapters=True)
    parser.add_argument("--list", action="store_true", help="only list the chapters")
    parser.add_argument(
        "-o", "--output", type=Path, help="a folder, or a name that ends in .m4b. Default: the book's name"
    )
    parser.add_argument(
        "--format", choices=("mp3", "flac", "wav", "opus", "m4a"), default="mp3", help="in a folder (mp3)"
    )
    parser.add_argument("--voice", help=shared.VOICE_HELP)
    shared.add_speaking(parser)


def run(flags: Namespace, status: StatusLine) -> None:
    from ...audio.chapters import require_chapter_support
    from ...audio.files import FORMATS, check_destination
    from ...documents.files import read_chapters
    from ...rendering.book import render_book
    from . import opening, output

    chapters = read_chapters(flags.file, flags.chapters, flags.encoding)
    if flags.list:
        show("\n".join(map(str, chapters)))
        return
    target = flags.output or Path(flags.file.stem)
    voices = (opening.open_voice(flags.voice),) if flags.voice else ()
    if in_one_file := target.suffix.lower() == ".m4b":
        require_chapter_support()
        check_destination(target)
    elif target.suffix.lower() in FORMATS:
        raise InputError(f"{target} cannot hold chapters. Name a folder or an .m4b file, or use `mosstts say --file`.")
    options, engine = opening.render_options(flags, status), opening.open_engine(flags, status)
    request = opening.with_settings(Request("", voices=voices), flags, engine)

    def read(write: Callable[[int, Audio], None]) -> Iterator[tuple[int, Rendering]]:
        for place, result in render_book(engine, request, chapters, write, **options):
            yield place, result
            status.say("\n".join([f"Read {chapters[place]}", *(f"Warning: {w}" for w in result.warnings)]))
        status.say("\n".join(line for line in result.summary.splitlines() if not line.startswith("Length")))

    if in_one_file:
        _write_one_file(read, chapters, target)
    else:
        output.make_folder(target)
        _write_folder(read, [output.numbered_file(target, c.number, c.title, f".{flags.format}") for c in chapters])
    status.say(f"Wrote {target}")


def _write_one_file(read: Read, chapters: list[Chapter], path: Path) -> None:
    from ...audio.chapters import add_chapters
    from ...audio.files import AudioWriter

    marks: list[Cue] = []
    with AudioWriter(path) as writer:
        for place, _ in read(lambda _, audio: writer.write(audio)):
            marks.append(Cue(marks[-1].end if marks else 0.0, writer.seconds, chapters[place].title))
    add_chapters(path, marks)


def _write_folder(read: Read, paths: list[Path]) -> None:
    from ...audio.files import AudioWriter

    writers: dict[int, AudioWriter] = {}
    with ExitStack() as opened:

        def write(place: int, audio: Audio) -> None:
            if place not in writers:
                writers[place] = opened.enter_context(AudioWriter(paths[place]))
            writers[place].write(audio)

        for _ in read(write):
            opened.close()
