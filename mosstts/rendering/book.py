"""Reads a book's chapters in one voice."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

from ..core.types import Audio, Request
from ..documents.blocks import list_left_out
from ..documents.chapter import Chapter
from ..engine.base import Engine
from .narration import Narration
from .options import Options
from .preview import summary_line
from .report import Rendering
from .takes.planning import Plan

CHAPTER_PAUSE_SECONDS = 2.0

Results = Generator[tuple[int, Rendering], None, None]


def render_book(
    engine: Engine, request: Request, chapters: Sequence[Chapter], write: Callable[[int, Audio], None], **options: Any
) -> Results:
    """Yields each chapter's index and report, once `write` has received that index with all of its audio.

    `request.text` is not used. A report holds only the warnings that no earlier chapter's report had.
    With `plan_only`, `write` is never called, and each result is a chapter's plan.
    """
    whole_text = "\n\n".join(chapter.text for chapter in chapters)
    render_options = Options(**options)
    narration = Narration(engine, replace(request, text=whole_text), render_options)
    plans = _plan_chapters(narration, chapters)
    results = _preview(narration, plans, chapters) if render_options.plan_only else _speak(narration, plans, write)
    reported: set[str] = set()
    with closing(results):
        for index, result in results:
            new_warnings = tuple(warning for warning in result.warnings if warning not in reported)
            reported.update(new_warnings)
            yield index, replace(result, warnings=new_warnings)


def whole_plan(plans: Sequence[Rendering]) -> Rendering:
    """The chapters' plans as one."""
    segments = tuple(segment for plan in plans for segment in plan.segments)
    seconds = sum(plan.segments[-1].end + CHAPTER_PAUSE_SECONDS for plan in plans)
    _, *other_lines = plans[-1].summary.splitlines()
    return replace(
        plans[-1],
        summary="\n".join([summary_line(segments, seconds), *other_lines]),
        warnings=tuple(warning for plan in plans for warning in plan.warnings),
        segments=segments,
        left_out=tuple(piece for plan in plans for piece in plan.left_out),
    )


def _preview(narration: Narration, plans: dict[int, Plan], chapters: Sequence[Chapter]) -> Results:
    for index, result in zip(plans, narration.preview_each(list(plans.values())), strict=True):
        unspoken = [block for block in chapters[index].blocks if not block.is_spoken and block.text.strip()]
        yield index, result.with_left_out(list_left_out(unspoken))


def _speak(narration: Narration, plans: dict[int, Plan], write: Callable[[int, Audio], None]) -> Results:
    with narration.record(list(plans.values())) as takes:
        for index, plan in plans.items():
            timeline = narration.new_timeline(partial(write, index))
            narration.lay_out(plan, takes, timeline)
            timeline.add_silence(CHAPTER_PAUSE_SECONDS)
            yield index, narration.result(timeline)


def _plan_chapters(narration: Narration, chapters: Sequence[Chapter]) -> dict[int, Plan]:
    """The plans of the chapters that have words, by index."""
    plans = {}
    for index, chapter in enumerate(chapters):
        plan = narration.new_plan()
        plan.add(chapter.text, chapter=chapter)
        if plan.segments:
            plans[index] = plan
    return plans
