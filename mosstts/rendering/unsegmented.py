"""Single takes and sound effects, which are not cut into segments, retried or levelled."""

from collections.abc import Iterable

from ..audio.signal import pad
from ..core.cues import Cue
from ..core.errors import GenerationError
from ..core.messages import Field, Message
from ..core.types import Request, Take
from ..engine.base import Engine
from . import sound
from .admission import admit_whole
from .options import Options
from .report import Rendering, RenderStats
from .takes.faults import FaultKind, find_fault
from .timeline import Timeline

SEGMENT_ONLY_OPTIONS = ("loudness", "pronunciations", "listener", "retakes")


def render_unsegmented(engine: Engine, request: Request, options: Options, warnings: Iterable[str]) -> Rendering:
    """Renders the request as it stands. `warnings` are the caller's, and are reported with the request's own."""
    admitted, request_warnings = admit_whole(request, engine.info)
    stats = RenderStats(options.on_progress)
    stats.warn(*engine.warnings, *request_warnings, *warnings, *_ignored_options(options))
    stats.announce_warnings(options.on_progress)

    if options.single_take:
        mode = "single take"
        exact_seconds = None
        requests: list[Request] = [admitted]
    else:
        mode = "auto"
        # The clip gets the length that the user asked for, even from a model that cannot aim at one.
        exact_seconds = request.seconds
        requests = sound.plan_takes(engine, admitted, options.loop)
    takes = engine.generate(requests, stats.stopwatch)
    for take in takes:
        _review_take(take, request.max_new_tokens, stats)

    audio = takes[0].audio
    if request.task == "sound":
        audio, shortfall_warnings = sound.assemble(takes, exact_seconds, options.loop)
        stats.warn(*shortfall_warnings)
    stats.generated_seconds = audio.seconds

    timeline = Timeline(audio.rate, len(audio.samples), options.write)
    timeline.add(pad(audio, options.head_handle, options.tail_handle))
    timeline.cues.append(Cue(options.head_handle, options.head_handle + audio.seconds, request.text))
    return stats.rendering(engine, mode, request.seed, timeline)


def _ignored_options(options: Options) -> list[str]:
    given = [name for name in SEGMENT_ONLY_OPTIONS if getattr(options, name)]
    return [Message("{option} was ignored: it is for speech in auto mode.", option=Field(name)) for name in given]


def _review_take(take: Take, max_new_tokens: int, stats: RenderStats) -> None:
    """Counts a take and reports its fault. With no retry to come, a take without sound ends the render."""
    stats.takes += 1
    stats.steps += take.steps
    stats.settings = take.settings
    stats.warn(*take.warnings)
    fault = find_fault(take, max_new_tokens)
    if fault is None:
        return
    if fault.kind is FaultKind.MISSING:
        raise _no_sound_error(take, max_new_tokens)
    stats.doubt(_cut_off_warning(take, max_new_tokens))


def _no_sound_error(take: Take, max_new_tokens: int) -> GenerationError:
    outcome = "no audio" if take.ending == "empty" else "only silence"
    if take.steps >= max_new_tokens:
        return GenerationError(Message("The model gave {outcome}. Raise {max_new_tokens}.", outcome=outcome))
    return GenerationError(f"The model gave {outcome}. Try another seed, or check the text and the reference.")


def _cut_off_warning(take: Take, max_new_tokens: int) -> str:
    opening = f"The take was cut off after {take.audio.seconds:.1f} s"
    if take.steps >= max_new_tokens:
        template = "{opening}, because it reached {max_new_tokens} ({count}). Raise that, or shorten the text."
        return Message(template, opening=opening, count=max_new_tokens)
    return f"{opening}, because it filled the model's context. Shorten the text or the references."
