"""read a book into a file for each chapter, or into one M4B with chapter marks"""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

from ...core.cues import Cue
from ...core.errors import InputError
from ...core.types import Audio, Request
from ...documents.chapter import Chapter
from .flags import VOICE_HELP, add_quote_voice, add_reading, add_speaking, add_speed
from .status import StatusLine, show

# Receives a chapter's index and a piece of its audio.
WriteChapter = Callable[[int, Audio], None]
# Reads the book into such a function, and yields each chapter's index when it is complete.
ReadBook = Callable[[WriteChapter], Iterator[int]]


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="EPUB, DOCX, PDF, HTML, Markdown or TXT")
    add_reading(parser, chapters=True)
    parser.add_argument("--list", action="store_true", help="only list the chapters")
    parser.add_argument(
        "-o", "--output", type=Path, help="a folder, or a name that ends in .m4b. Default: the book's name"
    )
    parser.add_argument(
        "--format", choices=("mp3", "flac", "wav", "opus", "m4a"), default="mp3", help="in a folder (mp3)"
    )
    parser.add_argument("--voice", help=VOICE_HELP)
    add_quote_voice(parser)
    add_speed(parser)
    add_speaking(parser)


def run(flags: Namespace, status: StatusLine) -> None:
    from ...documents.blocks import list_left_out
    from ...rendering.book import render_book, whole_plan
    from ...rendering.take_list import ListedTake, takes_json
    from . import opening, output

    document = opening.open_document(flags, status)
    chapters = list(document.chapters)
    if flags.list:
        show("\n".join(map(str, chapters)))
        return
    target = flags.output or Path(flags.file.stem)
    voices = opening.open_main_voice(flags)
    _check_target(target)
    output.check_text_outputs(flags, target)
    options = opening.render_options(flags, status)
    engine = opening.open_engine(flags, status)
    request = opening.with_settings(Request("", voices=voices), flags, engine)

    if flags.plan:
        plans = [result for _, result in render_book(engine, request, chapters, output.discard, **options)]
        output.show_plan(flags, status, whole_plan(plans).with_left_out(list_left_out(document.outside_chapters)))
        return
    segments: list[ListedTake] = []

    def read(write: WriteChapter) -> Iterator[int]:
        for index, result in render_book(engine, request, chapters, write, **options):
            yield index
            segments.extend(result.segments)
            status.say(f"Read {chapters[index]}")
            status.warn(*result.warnings)
        status.say(_without_length(result.summary))

    if _is_one_file(target):
        _write_one_file(read, chapters, target)
    else:
        _write_folder(read, chapters, target, f".{flags.format}")
    if flags.takes:
        output.write_text(flags.takes, takes_json(segments))
    status.say(f"Wrote {target}")


def _is_one_file(target: Path) -> bool:
    return target.suffix.lower() == ".m4b"


def _check_target(target: Path) -> None:
    from ...audio.chapters import require_chapter_support
    from ...audio.files import FORMATS, check_destination

    if _is_one_file(target):
        require_chapter_support()
        check_destination(target)
    elif target.suffix.lower() in FORMATS:
        raise InputError(f"{target} cannot hold chapters. Name a folder or an .m4b file, or use `mosstts say --file`.")


def _without_length(summary: str) -> str:
    """The last chapter's summary counts the whole book, except for its length."""
    return "\n".join(line for line in summary.splitlines() if not line.startswith("Length:"))


def _write_one_file(read: ReadBook, chapters: list[Chapter], path: Path) -> None:
    from ...audio.files import AudioWriter

    marks: list[Cue] = []
    start = 0.0
    with AudioWriter(path) as writer:
        for index in read(lambda _, audio: writer.write(audio)):
            marks.append(Cue(start, writer.seconds, chapters[index].title))
            start = writer.seconds
        writer.set_chapters(marks)


def _write_folder(read: ReadBook, chapters: list[Chapter], folder: Path, suffix: str) -> None:
    from ...audio.files import AudioWriter
    from . import output

    output.make_folder(folder)
    writers: dict[int, AudioWriter] = {}
    with ExitStack() as open_files:

        def write(index: int, audio: Audio) -> None:
            if index not in writers:
                path = output.numbered_file(folder, chapters[index].number, chapters[index].title, suffix)
                writers[index] = open_files.enter_context(AudioWriter(path))
            writers[index].write(audio)

        for _ in read(write):
            # Each chapter's file is completed at once, so that it survives a later failure.
            open_files.close()
