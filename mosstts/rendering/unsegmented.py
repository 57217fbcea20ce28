"""Single takes and sound effects, which are not cut into segments, retried or levelled."""

from collections.abc import Iterable

from ..audio.signal import pad
from ..audio.stretch import faster
from ..core.cues import Cue
from ..core.errors import GenerationError
from ..core.messages import Field, Message
from ..core.types import Request, Take, from_request_frames
from ..engine.base import Engine
from . import sound
from .admission import admit_whole, manner_notes
from .options import Options
from .report import Rendering, RenderStats
from .take_list import ListedTake
from .takes.faults import FaultKind, find_fault
from .takes.retakes import FIRST_TAKE
from .timeline import Timeline

SEGMENT_ONLY_OPTIONS = ("loudness", "pronunciations", "listener", "retakes", "numbers", "quote_voice")


def render_unsegmented(engine: Engine, request: Request, options: Options, warnings: Iterable[str]) -> Rendering:
    """Renders the request as it stands. `warnings` are the caller's, and are reported with the request's own."""
    admitted, stats = admit_unsegmented(engine, request, options, warnings)
    if options.plan_only:
        return _preview(engine, admitted, options, stats)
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
        review_take(take, request.max_new_tokens, stats)

    audio = takes[0].audio
    if request.task == "sound":
        audio, shortfall_warnings = sound.assemble(takes, exact_seconds, options.loop)
        stats.warn(*shortfall_warnings)
    stats.generated_seconds = audio.seconds
    if options.speed != 1:
        audio = faster(audio, options.speed)

    timeline = Timeline(audio.rate, len(audio.samples), options.write)
    timeline.add(pad(audio, options.head_handle, options.tail_handle))
    timeline.cues.append(Cue(options.head_handle, options.head_handle + audio.seconds, request.text))
    return stats.rendering(engine, mode, request.seed, timeline)


def admit_unsegmented(
    engine: Engine, request: Request, options: Options, warnings: Iterable[str]
) -> tuple[Request, RenderStats]:
    """The request as the model can take it, and the start of its report."""
    admitted, request_warnings = admit_whole(request, engine.info)
    stats = RenderStats(options.on_progress)
    stats.warn(*engine.warnings, *request_warnings, *warnings, *_ignored_options(options))
    stats.notes += manner_notes(admitted, engine.info)
    return admitted, stats


def _preview(engine: Engine, request: Request, options: Options, stats: RenderStats) -> Rendering:
    """The plan of the one take. It has no id, because it cannot be retaken."""
    seconds = engine.info.expected_frames(request.text) / engine.info.frame_rate
    if request.target_frames:
        seconds = from_request_frames(request.target_frames)
    end = options.head_handle + seconds / options.speed
    take = ListedTake("", None, "", options.head_handle, end, request.text, FIRST_TAKE, "")
    return stats.plan(engine, [take], end)


def _ignored_options(options: Options) -> list[str]:
    given = [name for name in SEGMENT_ONLY_OPTIONS if getattr(options, name) != getattr(Options, name)]
    return [Message("{option} was ignored: it is for speech in auto mode.", option=Field(name)) for name in given]


def review_take(take: Take, max_new_tokens: int, stats: RenderStats) -> None:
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
