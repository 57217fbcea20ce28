"""Speech on the timeline of subtitles. Every cue starts on time, and no word is dropped to make it fit."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from ..audio.reading import Soundtrack
from ..audio.signal import conform
from ..audio.silence import FADE_SECONDS
from ..audio.video import Video
from ..core.cues import Cue, clock
from ..core.errors import InputError
from ..core.messages import Message
from ..core.types import DEFAULT_DUCK_DB, DUB_PACES, MAX_DUCK_DB, Audio, OnProgress, Progress, Request, Voice
from ..documents.subtitles import parse_subtitles, whole_sentences
from ..engine.base import Engine
from ..engine.model_info import Ability
from ..engine.validation import require_range
from ..text.names import is_one_slip_from, name_key, split_name
from ..text.omissions import report_lines
from ..text.spoken import MAX_PAUSE_SECONDS, total_pause_seconds
from ..voices.library import VoiceLibrary
from .background import Background
from .cast import FoundVoices, find_voices, library_names, require_cloning
from .dub_timing import NOTICEABLE_SECONDS, aim, deadlines, fit_to_cue
from .mixer import Mixer
from .narration import Narration
from .options import Options
from .report import Rendering
from .takes.planning import Plan
from .takes.recorder import KeptTake
from .takes.segments import NARRATOR
from .timeline import require_memory

SECONDS_BETWEEN_PROGRESS = 60  # of the background after the last line


def render_dub(
    engine: Engine,
    request: Request,
    cast: Mapping[str, Voice] | None = None,
    library: VoiceLibrary | None = None,
    background: Audio | Soundtrack | None = None,
    *,
    pace: str = DUB_PACES[0],
    duck: float = DEFAULT_DUCK_DB,
    video: Video | None = None,
    mute_video: bool = False,
    **options: Any,
) -> Rendering:
    """Speaks the SRT, VTT or ASS in `request.text`. `options` are those of `render`.

    The request's voice speaks for everyone who is in neither the cast nor the library. The result lasts as long
    as `video`, whose own sound is the background unless another is given or it is muted.
    """
    cast = cast or {}
    render_options = Options(**options)
    require_cloning(engine.info, "dub")
    require_range("duck", duck, 0, MAX_DUCK_DB)
    if pace not in DUB_PACES:
        raise InputError(Message("{pace} is {typed!r}. Choose {paces}.", typed=pace, paces=" or ".join(DUB_PACES)))
    subtitles = parse_subtitles(request.text, [*cast, *library_names(library)], engine.info.tags)
    cues = whole_sentences(subtitles.cues, engine.info.tags)
    _refuse_misspelt_names(cues, cast)

    speakers = list(dict.fromkeys(cue.speaker for cue in cues))
    found = find_voices(filter(None, speakers), cast, library, engine.info)
    all_words = "\n".join(cue.text for cue in cues)
    narration = Narration(engine, replace(request, text=all_words), replace(render_options, speed=1.0), found.voices)
    if render_options.speed != 1:
        narration.stats.warn(Message("{speed} was ignored: the subtitles set the pace."))
    narration.stats.warn(*subtitles.warnings, *found.warnings)
    narration.stats.notes += report_lines(subtitles.left_out)
    narration.stats.speakers_line = _speakers_line(speakers, found, narration.request, engine.info.has_own_voice)
    plans = [_plan_cue(narration, cue, found) for cue in cues]

    if background is None and video is not None and not mute_video:
        background = video.soundtrack()
    bed = None if background is None else Background(background, render_options.on_progress)
    narration.stats.warn(*(bed.warnings if bed else ()))
    end_seconds = max(bed.seconds if bed else 0.0, video.seconds if video else 0.0)
    cue_deadlines = deadlines(cues, video.seconds if video else end_seconds)
    for cue, plan, deadline in zip(cues, plans, cue_deadlines, strict=True):
        if plan.segments and engine.info.can(Ability.DURATION):
            aim(plan, cue, deadline, pace)
    if render_options.plan_only:
        return narration.preview(plans, [cue.start for cue in cues]).with_left_out(map(str, subtitles.left_out))

    mixer = Mixer(engine.sample_rate, engine.channels, bed, duck, render_options.write)
    end_seconds = end_seconds or max(cue.end for cue in cues)
    if render_options.write is None:
        require_memory(max(end_seconds, cues[-1].end), mixer.rate, mixer.channels)
    _mix_cues(narration, cues, plans, cue_deadlines, mixer)
    narration.require_sound(mixer.timeline)
    _finish_mix(mixer, end_seconds, render_options.on_progress)
    narration.stats.warn(*_overrun_warnings(max(cue.end for cue in mixer.timeline.cues), bed, video))
    return narration.result(mixer.timeline)


def _refuse_misspelt_names(cues: list[Cue], cast: Mapping[str, Voice]) -> None:
    """Refuses a name that is one letter off a member of the cast who has no line."""
    speaking = {name_key(cue.speaker) for cue in cues}
    silent_members = [name for name in cast if name_key(name) not in speaking]
    first_cues = {_typed_name(cue): cue for cue in reversed(cues)}
    for member in silent_members:
        for typed, cue in first_cues.items():
            if is_one_slip_from(name_key(typed), name_key(member)):
                raise InputError(f"The cue at {clock(cue.start)} has {typed}, and the cast {member}. Spell them alike.")


def _typed_name(cue: Cue) -> str:
    """The cue's speaker, or else a name before a colon that the subtitle reader did not take for one."""
    if cue.speaker:
        return cue.speaker
    name, _ = split_name(cue.text, ())
    return name or ""


def _speakers_line(speakers: list[str], found: FoundVoices, request: Request, has_own_voice: bool) -> str:
    """The report's line that says whose voice each speaker got."""
    fallback = "built-in voice" if has_own_voice else "made up"
    if any((*request.voices, request.prefix)):
        fallback = "connected voice"
    labels = []
    for speaker in speakers:
        name = speaker or "cues without a name"
        labels.append(f"{name} ({found.sources.get(speaker, fallback)})")
    return f"Speakers: {', '.join(labels)}"


def _plan_cue(narration: Narration, cue: Cue, found: FoundVoices) -> Plan:
    # A cue's audio is held whole, also where the mix is written as it goes.
    if total_pause_seconds(cue.text) > MAX_PAUSE_SECONDS:
        raise InputError(
            f"The cue at {clock(cue.start)} has over {MAX_PAUSE_SECONDS} s of pauses. Remove some of them."
        )
    speaker = cue.speaker
    if speaker not in found.voices and any(narration.request.voices):
        speaker = NARRATOR
    plan = narration.new_plan()
    plan.add(cue.text, speaker)
    return plan


def _mix_cues(
    narration: Narration, cues: list[Cue], plans: list[Plan], cue_deadlines: list[float], mixer: Mixer
) -> None:
    with narration.record(plans) as takes:
        for cue, plan, deadline in zip(cues, plans, cue_deadlines, strict=True):
            speech = _speak_cue(narration, cue, plan, takes)
            if not speech.seconds:
                continue
            unfitted_seconds = speech.seconds
            speech = fit_to_cue(speech, cue, deadline, narration.stats)
            narration.stats.rescale_segments(len(plan.segments), speech.seconds / unfitted_seconds)
            # A take opens with a short fade, and it is the first sound that has to be on time.
            start = max(0.0, cue.start - FADE_SECONDS)
            # A film's old voice goes on to the end of the cue, even if the new one is quicker.
            mixer.place(conform(speech, mixer.rate, mixer.channels), start, ducked_until=cue.end)
            mixer.timeline.cues.append(replace(cue, end=cue.start + speech.seconds))


def _speak_cue(narration: Narration, cue: Cue, plan: Plan, takes: Iterator[KeptTake]) -> Audio:
    """The cue's segments as one line of speech, with pauses only between them."""
    line = narration.new_timeline()
    for segment in plan.segments:
        line.add(narration.finish_take(segment, next(takes), cue.start + line.seconds))
        if segment is not plan.segments[-1]:
            line.add_silence(segment.pause)
    return line.audio()


def _finish_mix(mixer: Mixer, end_seconds: float, on_progress: OnProgress) -> None:
    for seconds in range(math.ceil(mixer.timeline.seconds), int(end_seconds), SECONDS_BETWEEN_PROGRESS)[1:]:
        on_progress(Progress("saving", seconds, math.ceil(end_seconds), "the rest"))
        mixer.finish(seconds)
    mixer.finish(end_seconds)


def _overrun_warnings(speech_end: float, background: Background | None, video: Video | None) -> list[str]:
    if video is not None:
        template = "The speech goes on for {seconds:.2f} s after the picture of {video} ends. All of it is kept."
        extra_seconds = speech_end - video.seconds
    else:
        template = "The result is {seconds:.2f} s longer than {background}, because the speech goes on after it."
        extra_seconds = speech_end - background.seconds if background else 0.0
    return [Message(template, seconds=extra_seconds)] if extra_seconds > NOTICEABLE_SECONDS else []
