"""Chapter marks in an M4B audiobook."""

from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path

import av

from ..core.cues import Cue
from ..core.errors import InputError
from ..core.storage import replacing, writing


def require_chapter_support() -> None:
    if not hasattr(av.container.OutputContainer, "set_chapters"):
        raise InputError(
            f"PyAV {av.__version__} cannot write chapter marks. Update it, or name a folder as the output."
        )


def add_chapters(path: Path, chapters: Sequence[Cue]) -> None:
    """They belong in the header, and their times are known only at the end, so the file is copied once."""
    marks = [
        {
            "id": number,
            "start": round(chapter.start * 1000),
            "end": round(chapter.end * 1000),
            "time_base": Fraction(1, 1000),
            "metadata": {"title": chapter.text},
        }
        for number, chapter in enumerate(chapters)
    ]
    with (
        writing(path),
        replacing(path) as new,
        path.open("rb") as old,
        av.open(old, "r") as source,
        av.open(new, "w", "ipod") as target,
    ):
        stream = target.add_stream_from_template(source.streams.audio[0])
        target.set_chapters(marks)  # type: ignore[arg-type]
        for packet in source.demux(audio=0):
            if packet.dts is not None:
                packet.stream = stream
                target.mux(packet)
