"""`render`, which turns a request into what a user gets: audio, subtitles and a report."""

from typing import Any

from ..core.messages import Message
from ..core.types import Request
from ..engine.base import Engine
from .narration import Narration
from .options import Options
from .report import Rendering
from .unsegmented import render_unsegmented


def render(engine: Engine, request: Request, **options: Any) -> Rendering:
    """Renders a text, a dialogue or a sound. `options` are the fields of `rendering.options.Options`."""
    render_options = Options(**options)
    warnings = loop_warnings(request, render_options)
    if render_options.single_take or request.task == "sound":
        return render_unsegmented(engine, request, render_options, warnings)
    narration = Narration(engine, request, render_options)
    narration.stats.warn(*warnings)
    return narration.speak(narration.plan_text(), narration.new_timeline(render_options.write))


def loop_warnings(request: Request, options: Options) -> list[str]:
    if not options.loop:
        return []
    if request.task != "sound":
        return [Message("{loop} was ignored: it works only on a sound effect.")]
    if options.head_handle or options.tail_handle:
        return [Message("{loop} works only without {head_handle} and {tail_handle}, whose silence would repeat too.")]
    return []
