"""write down what a recording or a video says, as timed subtitles"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ...core.errors import InputError
from ...core.storage import write_text
from ...listening.sizes import SIZES
from .status import StatusLine, show

SUBTITLES_SUFFIX = ".srt"
TEXT_SUFFIX = ".txt"


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="audio or video")
    output_help = ".srt, or .txt for the words alone. Default: print the subtitles"
    parser.add_argument("-o", "--output", type=Path, help=output_help)
    parser.add_argument("--language", help="a name or a code, such as French or fr. Default: find it out")
    parser.add_argument("--listener", default="base", help=f"Whisper: a folder or one of {', '.join(SIZES)} (base)")
    parser.add_argument("--device", default="auto", help="auto, cpu, mps, cuda:N")


def run(flags: Namespace, status: StatusLine) -> None:
    from ...audio.reading import Soundtrack
    from ...core.types import Audio
    from ...listening.transcription import transcribe
    from ...listening.whisper import RATE
    from . import opening, output

    if flags.output:
        output.check_text_destination(flags.output)
        if flags.output.suffix.lower() not in (SUBTITLES_SUFFIX, TEXT_SUFFIX):
            raise InputError(f"{flags.output} cannot hold a transcript. End its name with .srt or .txt.")
    track = Soundtrack(flags.file)
    listener = opening.open_listener(flags, status)
    if listener is None:
        raise InputError(f"--listener is empty. Name a folder or one of {', '.join(SIZES)}.")
    pieces = (Audio(samples, RATE) for samples in track.pieces(RATE))
    transcript = transcribe(listener, pieces, language=flags.language, seconds=track.stated_seconds, on_progress=status)
    status.warn(*track.warnings)
    status.say(transcript.summary)
    if not flags.output:
        show(transcript.subtitles)
        return
    is_text = flags.output.suffix.lower() == TEXT_SUFFIX
    write_text(flags.output, f"{transcript.text}\n" if is_text else transcript.subtitles)
    status.say(f"Wrote {flags.output}")
