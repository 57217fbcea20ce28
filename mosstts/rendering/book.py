"""Reads chapters in one voice, each into a file of its own or all into one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from ..core.types import Audio, Request
from ..documents.chapter import Chapter
from ..engine.base import Engine
from .narration import Narration
from .options import Options
from .report import Rendering
from .timeline import Timeline

CHAPTER_PAUSE = 2.0


def render_book(
    engine: Engine, request: Request, chapters: Sequence[Chapter], write: Callable[[int, Audio], None], **options: Any
) -> Iterator[tuple[int, Rendering]]:
    """Each chapter's place and report, when `write` has had all of its audio. `request.text` is not used."""
    whole = replace(request, text="\n\n".join(chapter.text for chapter in chapters))
    narration, plans = Narration(engine, whole, Options(**options)), {}
    for place, chapter in enumerate(chapters):
        plan = narration.new_plan()
        plan.add(chapter.text)
        if plan.segments:
            plans[place] = plan
    places, timelines, told = list(plans), list[Timeline](), 0

    def timeline_of(number: int) -> Timeline:
        timelines[:] = [Timeline(engine.sample_rate, engine.channels, lambda audio: write(places[number], audio))]
        return timelines[0]

    for number in narration.lay_out(list(plans.values()), timeline_of):
        timelines[0].wait(CHAPTER_PAUSE)
        result = narration.result(timelines[0])
        yield places[number], replace(result, warnings=result.warnings[told:])
        told = len(result.warnings)
