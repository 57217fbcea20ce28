"""Writes chapter marks into an M4B audiobook."""

from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from ..core.cues import Cue
from ..core.errors import InputError
from ..core.storage import replacing, writing


def require_chapter_support() -> None:
    """Refuse a PyAV that is too old for chapter marks, before a whole book is rendered."""
    if not hasattr(av.container.OutputContainer, "set_chapters"):
        raise InputError(
            f"PyAV {av.__version__} cannot write chapter marks. Update it, or name a folder as the output."
        )


def add_chapters(path: Path, chapters: Sequence[Cue]) -> None:
    """Add a mark for each chapter to a finished file. A cue's text is the chapter's title.

    The marks belong in the header, and their times are known only at the end, so the file is copied once.
    """
    marks = [_chapter_mark(index, chapter) for index, chapter in enumerate(chapters)]
    with (
        writing(path),
        replacing(path) as new,
        path.open("rb") as old,
        av.open(old, "r") as source,
        av.open(new, "w", "ipod") as target,
    ):
        stream = target.add_stream_from_template(source.streams.audio[0])
        target.set_chapters(marks)
        for packet in source.demux(audio=0):
            if packet.dts is not None:  # the demuxer ends with an empty packet
                packet.stream = stream
                target.mux(packet)


def _chapter_mark(index: int, chapter: Cue) -> Any:
    return {
        "id": index,
        "start": round(chapter.start * 1000),
        "end": round(chapter.end * 1000),
        "time_base": Fraction(1, 1000),
        "metadata": {"title": chapter.text},
    }
