"""Reads a book's chapters in one voice."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from ..core.errors import InputError
from ..core.types import Audio, Request
from ..documents.blocks import list_left_out
from ..documents.chapter import Chapter
from ..engine.base import Engine
from .narration import Narration
from .options import Options
from .preview import summary_line
from .report import Rendering
from .takes.anchors import MAX_CANDIDATES
from .takes.planning import Plan
from .takes.segments import NARRATOR, Segment

CHAPTER_PAUSE_SECONDS = 2.0

Results = Generator[tuple[int, Rendering], None, None]


def render_book(
    engine: Engine,
    request: Request,
    chapters: Sequence[Chapter],
    write: Callable[[int, Audio], None],
    all_chapters: Sequence[Chapter] = (),
    **options: Any,
) -> Results:
    """Yields each chapter's index and report, once `write` has received that index with all of its audio.

    `request.text` is not used. A report holds only the warnings that no earlier chapter's report had.
    With `plan_only`, `write` is never called, and each result is a chapter's plan.
    If `chapters` were chosen from `all_chapters`, they get the ids and the made-up voice that they have in the whole.
    """
    whole_text = "\n\n".join(chapter.text for chapter in chapters)
    render_options = Options(**options)
    narration = Narration(engine, replace(request, text=whole_text), render_options)
    planner = _Planner(narration, all_chapters or chapters)
    plans = {index: plan for index, plan in enumerate(map(planner.plan, chapters)) if plan.segments}
    narration.allow_retakes_in(planner.unread(chapters))
    if render_options.plan_only:
        results = _preview(narration, plans, chapters)
    else:
        results = _speak(narration, plans, [] if any(request.voices) else planner.opening(), write)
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
        yield index, result.with_left_out(list_left_out(chapters[index].blocks))


def _speak(
    narration: Narration, plans: dict[int, Plan], opening: Sequence[Segment], write: Callable[[int, Audio], None]
) -> Results:
    with narration.record(list(plans.values()), opening) as takes:
        for index, plan in plans.items():
            timeline = narration.new_timeline(partial(write, index))
            narration.lay_out(plan, takes, timeline)
            timeline.add_silence(CHAPTER_PAUSE_SECONDS)
            yield index, narration.result(timeline)


class _Planner:
    """Plans each chapter of a book once, when it is first needed."""

    def __init__(self, narration: Narration, all_chapters: Sequence[Chapter]) -> None:
        self._narration = narration
        self._all_chapters = all_chapters
        self._titles = _distinct_titles(all_chapters)
        self._plans: dict[Chapter, Plan] = {}

    def plan(self, chapter: Chapter) -> Plan:
        if chapter not in self._plans:
            plan = self._narration.new_plan()
            plan.add(chapter.text, chapter=replace(chapter, title=self._titles.get(chapter, chapter.title)))
            self._plans[chapter] = plan
        return self._plans[chapter]

    def unread(self, chosen: Sequence[Chapter]) -> Iterator[Sequence[Segment]]:
        """The segments of each chapter that was not chosen."""
        numbers = {chapter.number for chapter in chosen}
        for chapter in self._all_chapters:
            if chapter.number not in numbers:
                with suppress(InputError):  # a bad mark there must not stop the chosen chapters
                    yield self.plan(chapter).segments

    def opening(self) -> list[Segment]:
        """The narrator's first segments, among which a made-up voice finds its anchor."""
        segments: list[Segment] = []
        for chapter in self._all_chapters:
            segments += [segment for segment in self.plan(chapter).segments if segment.speaker == NARRATOR]
            if len(segments) >= MAX_CANDIDATES:
                break
        return segments[:MAX_CANDIDATES]


def _distinct_titles(chapters: Sequence[Chapter]) -> dict[Chapter, str]:
    """The titles that go into the segments' ids. Each part of a book may have its own "Chapter 1"."""
    seen: Counter[str] = Counter()
    titles = {}
    for chapter in chapters:
        earlier = seen[chapter.title]
        titles[chapter] = f"{chapter.title}\n{earlier}" if earlier else chapter.title
        seen[chapter.title] += 1
    return titles
