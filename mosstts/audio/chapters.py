"""The chapter marks of an M4B audiobook."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import av

from ..core.cues import Cue
from ..core.errors import InputError
from .tagging import tag_text


def require_chapter_support() -> None:
    """Refuse a PyAV that is too old for chapter marks, before a whole book is rendered."""
    if not hasattr(av.container.OutputContainer, "set_chapters"):
        raise InputError(
            f"PyAV {av.__version__} cannot write chapter marks. Update it, or save a file for each chapter."
        )


def chapter_marks(chapters: Sequence[Cue]) -> list[Any]:
    """The chapters as PyAV takes them. A cue's text is the chapter's title."""
    return [_chapter_mark(index, chapter) for index, chapter in enumerate(chapters)]


def _chapter_mark(index: int, chapter: Cue) -> Any:
    return {
        "id": index,
        "start": round(chapter.start * 1000),
        "end": round(chapter.end * 1000),
        "time_base": Fraction(1, 1000),
        "metadata": {"title": tag_text(chapter.text)},
    }
