"""read a book into a file for each chapter, or into one M4B with chapter marks"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ...audio.delivery import FILE_FORMATS
from ...core.storage import write_text
from ...core.types import Request
from .flags import add_delivery, add_manner, add_quote_voice, add_reading, add_speaking, add_speed, add_voice
from .status import StatusLine, show


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="EPUB, DOCX, PDF, HTML, Markdown or TXT")
    add_reading(parser, chapters=True)
    parser.add_argument("--list", action="store_true", help="only list the chapters")
    parser.add_argument(
        "-o", "--output", type=Path, help="a folder, or a name that ends in .m4b. Default: the book's name"
    )
    parser.add_argument("--format", choices=FILE_FORMATS, default="mp3", help="in a folder (mp3)")
    add_voice(parser)
    add_quote_voice(parser)
    add_speed(parser)
    add_delivery(parser)
    add_manner(parser)
    add_speaking(parser)


def run(flags: Namespace, status: StatusLine) -> None:
    from ...rendering.book_files import BookFiles
    from ...rendering.report import Rendering
    from . import opening, output

    document = opening.open_document(flags, status)
    if flags.list:
        show("\n".join(map(str, document.chapters)))
        return
    target = flags.output or Path(flags.file.stem)
    voices = opening.open_main_voice(flags)
    book = BookFiles(document, target, flags.format, output.delivery_of(flags))
    output.check_text_outputs(flags, *book.paths)
    options = opening.render_options(flags, status)
    engine = opening.open_engine(flags, status)
    opening.check_transcript(flags, status, engine)
    request = opening.with_settings(Request("", voices=voices), flags, engine)
    announced = {document.left_out_summary()}

    def announce(chapter: Rendering) -> None:
        announced.add(chapter.summary)
        status.say(f"Read {chapter.summary}")
        status.warn(*chapter.warnings)

    result = book.write(engine, request, announce, **options)
    if result.is_plan:
        output.show_plan(flags, status, result)
        return
    if flags.takes:
        write_text(flags.takes, result.takes)
    status.say("\n".join(line for line in result.summary.splitlines() if line not in announced))
