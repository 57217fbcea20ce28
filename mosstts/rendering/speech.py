"""Turns a request into what a user gets: audio, subtitles and a report."""

from typing import Any

from ..audio.signal import is_silent, pad
from ..core.cues import Cue
from ..core.errors import GenerationError
from ..core.types import Request, Take
from ..engine.adapting import adapt_request
from ..engine.base import Engine
from . import sound
from .narration import Narration
from .options import Options
from .preparing import reference_warnings
from .report import Rendering, RenderStats
from .timeline import Timeline

AUTO_ONLY = ("loudness", "pronunciations", "listener")


def render(engine: Engine, request: Request, **options: Any) -> Rendering:
    """`options` are the fields of `longform.options.Options`."""
    chosen = Options(**options)
    if chosen.single_take or request.task == "sound":
        return _without_segments(engine, request, chosen)
    narration = Narration(engine, request, chosen)
    narration.stats.warn(*_loop_warnings(request, chosen))
    return narration.speak(narration.plan_text(), Timeline(engine.sample_rate, engine.channels, chosen.write))


def _without_segments(engine: Engine, request: Request, options: Options) -> Rendering:
    stats = RenderStats(options.on_progress)
    stats.warn(*engine.warnings, *adapt_request(request, engine.info)[1])
    stats.warn(*reference_warnings(request, engine.info), *_loop_warnings(request, options))
    stats.warn(*(f"{name} was ignored: it is for speech in auto mode." for name in AUTO_ONLY if getattr(options, name)))
    stats.announce_warnings(options.on_progress)
    exact_seconds = None if options.single_take else request.seconds
    requests = [request] if exact_seconds is None else sound.plan(engine, request, exact_seconds, options.loop)
    takes = engine.generate(requests, stats.stopwatch)
    stats.warn(*engine.warnings, *(warning for take in takes for warning in (*take.warnings, *_judge(take, request))))
    audio = takes[0].audio
    if request.task == "sound":
        audio, shortfall = sound.assemble(takes, exact_seconds, options.loop)
        stats.warn(*shortfall)
    stats.settings, stats.segments, stats.made_seconds = takes[0].settings, len(takes), audio.seconds
    stats.steps = sum(take.steps for take in takes)
    timeline = Timeline(audio.rate, len(audio.samples), options.write)
    timeline.add(pad(audio, options.head_handle, options.tail_handle))
    mode = "single take" if options.single_take else "auto"
    return Rendering(
        timeline.audio(),
        (Cue(options.head_handle, options.head_handle + audio.seconds, request.text),),
        stats.summary(engine, mode, request.seed, timeline.seconds, audio.rate),
        stats.warnings,
    )


def _loop_warnings(request: Request, options: Options) -> list[str]:
    is_useless = options.loop and (request.task != "sound" or options.head_handle or options.tail_handle)
    return ["loop works only on a sound effect without head_handle and tail_handle."] if is_useless else []


def _judge(take: Take, request: Request) -> list[str]:
    at_limit = take.steps >= request.max_new_tokens
    if take.ending == "empty" or is_silent(take.audio.samples):
        what = "no audio" if take.ending == "empty" else "only silence"
        remedy = "Raise max_new_tokens" if at_limit else "Try another seed, or check the text and the reference"
        raise GenerationError(f"The model gave {what}. {remedy}.")
    if take.ending != "limit":
        return []
    if at_limit:
        cause, remedy = f"it reached max_new_tokens ({request.max_new_tokens})", "Raise that, or shorten the text"
    else:
        cause, remedy = "it filled the model's context", "Shorten the text or the references"
    return [f"The take was cut off after {take.audio.seconds:.1f} s, because {cause}. {remedy}."]
