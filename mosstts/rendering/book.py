"""Reads a book's chapters in one voice."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ..core.types import Audio, Request
from ..documents.chapter import Chapter
from ..engine.base import Engine
from .narration import Narration
from .options import Options
from .report import Rendering
from .takes.planning import Plan

CHAPTER_PAUSE_SECONDS = 2.0


def render_book(
    engine: Engine, request: Request, chapters: Sequence[Chapter], write: Callable[[int, Audio], None], **options: Any
) -> Iterator[tuple[int, Rendering]]:
    """Yields each chapter's index and report, once `write` has received that index with all of its audio.

    `request.text` is not used. A report holds only the warnings that no earlier chapter's report had.
    """
    whole_text = "\n\n".join(chapter.text for chapter in chapters)
    narration = Narration(engine, replace(request, text=whole_text), Options(**options))
    plans = _plan_chapters(narration, chapters)
    reported: set[str] = set()
    with narration.record(list(plans.values())) as takes:
        for index, plan in plans.items():
            timeline = narration.new_timeline(partial(write, index))
            narration.lay_out(plan, takes, timeline)
            timeline.add_silence(CHAPTER_PAUSE_SECONDS)
            result = narration.result(timeline)
            new_warnings = tuple(warning for warning in result.warnings if warning not in reported)
            reported.update(new_warnings)
            yield index, replace(result, warnings=new_warnings)


def _plan_chapters(narration: Narration, chapters: Sequence[Chapter]) -> dict[int, Plan]:
    """The plans of the chapters that have words, by index."""
    plans = {}
    for index, chapter in enumerate(chapters):
        plan = narration.new_plan()
        plan.add(chapter.text, chapter=chapter)
        if plan.segments:
            plans[index] = plan
    return plans
