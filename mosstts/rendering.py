"""Turns a request into what a user gets: audio, subtitles and a report."""

import re
import time
from dataclasses import dataclass, replace

from . import sound
from .audio.signal import is_silent, pad
from .checks import check, require_range
from .engine import Engine
from .errors import GenerationError
from .subtitles import Cue, to_srt
from .text.dialogue import tidy_tags
from .types import LONGEST_HANDLE, Audio, OnProgress, Progress, Request, Take, ignore_progress

WAITING = ("downloading", "loading")
UNSPACED = re.compile(r"[\s\u3000-\u9fff\uff00-\uffef]")  # white space, or a script that needs none


@dataclass(frozen=True)
class Rendering:
    audio: Audio
    subtitles: str  # SRT
    summary: str
    warnings: tuple[str, ...]

    @property
    def report(self) -> str:
        return "\n".join([self.summary, *(f"Warning: {warning}" for warning in self.warnings)])


class Stopwatch:
    """Passes progress on, and counts the seconds that lead up to each stage's reports."""

    def __init__(self, on_progress: OnProgress) -> None:
        self.seconds: dict[str, float] = {}
        self._on_progress = on_progress
        self._last = time.perf_counter()

    def __call__(self, progress: Progress) -> None:
        now = time.perf_counter()
        self.seconds[progress.stage] = self.seconds.get(progress.stage, 0.0) + now - self._last
        self._last = now
        self._on_progress(progress)


def render(
    engine: Engine,
    request: Request,
    *,
    single_take: bool = False,
    loop: bool = False,
    head_handle: float = 0.0,
    tail_handle: float = 0.0,
    on_progress: OnProgress = ignore_progress,
) -> Rendering:
    """`single_take` leaves the request as it is. `loop` is for sounds. The handles are seconds of silence."""
    require_range("head_handle", head_handle, 0, LONGEST_HANDLE)
    require_range("tail_handle", tail_handle, 0, LONGEST_HANDLE)
    request = request if single_take else _tidied(request)
    check(request)
    exact_seconds = request.seconds if request.task == "sound" and not single_take else None
    requests = [request] if exact_seconds is None else sound.plan(engine, request, exact_seconds, loop)
    stopwatch = Stopwatch(on_progress)
    takes = engine.generate(requests, stopwatch)
    warnings = [*engine.warnings, *(warning for take in takes for warning in (*take.warnings, *_judge(take, request)))]
    audio = takes[0].audio
    if request.task == "sound":
        audio, shortfall = sound.assemble(takes, exact_seconds, loop)
        warnings += shortfall
    if loop and (request.task != "sound" or head_handle or tail_handle):
        warnings.append("loop works only on a sound effect without head_handle and tail_handle.")
    return Rendering(
        pad(audio, head_handle, tail_handle),
        to_srt([Cue(head_handle, head_handle + audio.seconds, request.text)]),
        _summary(engine, request, takes, audio, single_take, stopwatch),
        tuple(dict.fromkeys(warnings)),
    )


def _tidied(request: Request) -> Request:
    """Mend what people type: speaker tags in other forms, and no space after the words of a prefix."""
    if request.task == "dialogue":
        return replace(request, text=tidy_tags(request.text))
    if request.prefix and (joint := request.prefix.transcript[-1:] + request.text[:1]) and not UNSPACED.search(joint):
        return replace(request, prefix=replace(request.prefix, transcript=f"{request.prefix.transcript} "))
    return request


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


def _summary(
    engine: Engine, request: Request, takes: list[Take], audio: Audio, single_take: bool, stopwatch: Stopwatch
) -> str:
    placement, seconds = engine.placement, stopwatch.seconds
    waiting = sum(seconds.get(stage, 0.0) for stage in WAITING)
    working = max(sum(seconds.values()) - waiting, 1e-6)
    steps = sum(take.steps for take in takes)
    rate = steps / max(seconds.get("generating", 0.0), 1e-6)
    attention = "flash_attention_2" if placement.flash else "sdpa"
    return (
        f"Model: {engine.info.label} on {placement.device}, {placement.precision}, {attention}\n"
        f"Settings: {'single take' if single_take else 'auto'}, seed {request.seed}, {takes[0].settings}\n"
        f"Length: {audio.seconds:.2f} s at {audio.rate} Hz, {steps} steps\n"
        f"Speed: {rate:.1f} steps a second, {audio.seconds / working:.2f}x real time "
        f"({working:.1f} s, and {waiting:.1f} s to load)"
    )
