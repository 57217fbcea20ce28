"""`say -o -`, which writes audio to standard output as it is made."""

import errno
import queue
import sys
import threading
from argparse import Namespace
from collections.abc import Iterator

from ...audio.delivery import Delivery
from ...audio.live.encoder import FORMATS, StreamEncoder
from ...core.errors import InputError
from ...core.types import Audio
from ...rendering.streaming.stream import AudioStream
from . import output
from .status import StatusLine

DEFAULT_FORMAT = "wav"
MAX_WAITING_PIECES = 30  # up to a minute of audio
READER_LEFT = (errno.EPIPE, errno.EINVAL)  # Windows gives the second


def check_pipe(flags: Namespace) -> None:
    if sys.stdout is None:  # as under pythonw
        raise InputError("-o - needs standard output, which is closed. Name a file instead.")
    if sys.stdout.isatty() and not flags.plan:
        raise InputError("-o - would write audio to the terminal. Pipe it to a player, as in `| ffplay -`.")
    if output.delivery_of(flags) != Delivery():
        raise InputError("-o - takes no preset, tags, bitrate or sample rate. Name a file instead.")
    output.check_text_outputs(flags, flags.output)


def deliver(flags: Namespace, status: StatusLine, stream: AudioStream) -> None:
    with stream:
        failure = _write_all(_encoded(stream, flags.format or DEFAULT_FORMAT))
    if failure is not None and failure.errno not in READER_LEFT:
        raise InputError(f"Standard output cannot be written ({failure.strerror}). Check where it leads.")
    if stream.result is None:
        status.say("Stopped, because the program that read the audio has ended.")
    else:
        output.report(flags, status, stream.result)


def _encoded(pieces: Iterator[Audio], format_name: str) -> Iterator[bytes]:
    first = next(pieces)
    encoder = StreamEncoder(FORMATS[format_name], first.rate, len(first.samples))
    yield encoder.feed(first)
    yield from map(encoder.feed, pieces)
    yield encoder.finish()


def _write_all(chunks: Iterator[bytes]) -> OSError | None:
    """Writes in a thread, because a pipe holds under a second, and the model must work ahead of a player."""
    waiting: queue.Queue[bytes | None] = queue.Queue(MAX_WAITING_PIECES)
    failures: list[OSError] = []
    writer = threading.Thread(target=_write_waiting, args=(waiting, failures), daemon=True)
    writer.start()
    for data in chunks:
        if failures:
            break
        waiting.put(data)
    waiting.put(None)
    writer.join()
    return failures[0] if failures else None


def _write_waiting(waiting: queue.Queue[bytes | None], failures: list[OSError]) -> None:
    # Not through sys.stdout, whose buffer would fail a second time when Python exits.
    with open(sys.stdout.fileno(), "wb", buffering=0, closefd=False) as pipe:
        for data in iter(waiting.get, None):
            try:
                while data and not failures:
                    data = data[pipe.write(data) :]
            except OSError as error:
                failures.append(error)
