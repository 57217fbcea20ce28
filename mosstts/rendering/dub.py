"""Speech on the timeline of subtitles. Every cue starts on time, and no word is dropped to make it fit."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from ..audio.signal import conform
from ..audio.silence import FADE_SECONDS
from ..core.cues import Cue, clock
from ..core.errors import InputError
from ..core.messages import Message
from ..core.types import Audio, Request, Voice
from ..documents.subtitles import read_subtitles, whole_sentences
from ..engine.base import Engine
from ..engine.catalog import Ability
from ..engine.validation import validate_length
from ..text.names import is_one_slip_from, name_key, split_name
from ..text.spoken import MAX_PAUSE_SECONDS, total_pause_seconds
from ..voices.library import VoiceLibrary
from .cast import FoundVoices, find_voices, library_names, require_cloning
from .dub_timing import NOTICEABLE_SECONDS, deadlines, fit_to_cue
from .mixer import Mixer, validate_background
from .narration import Narration
from .options import Options
from .report import Rendering
from .takes.planning import Plan
from .takes.recorder import KeptTake
from .takes.segments import NARRATOR
from .timeline import require_memory


def render_dub(
    engine: Engine,
    request: Request,
    cast: Mapping[str, Voice] | None = None,
    library: VoiceLibrary | None = None,
    background: Audio | None = None,
    **options: Any,
) -> Rendering:
    """Speaks the SRT, VTT or ASS in `request.text`. `options` are those of `render`.

    The request's voice speaks for everyone who is in neither the cast nor the library.
    """
    cast = cast or {}
    render_options = Options(**options)
    require_cloning(engine.info, "dub")
    validate_length("subtitles", request.text)
    if background is not None:
        validate_background(background)
    cues = whole_sentences(read_subtitles(request.text, [*cast, *library_names(library)]))
    _refuse_misspelt_names(cues, cast)

    speakers = list(dict.fromkeys(cue.speaker for cue in cues))
    found = find_voices(filter(None, speakers), cast, library, engine.info)
    all_words = "\n".join(cue.text for cue in cues)
    narration = Narration(engine, replace(request, text=all_words), replace(render_options, speed=1.0), found.voices)
    if render_options.speed != 1:
        narration.stats.warn(Message("{speed} was ignored: the subtitles set the pace."))
    narration.stats.warn(*found.warnings)
    narration.stats.speakers_line = _speakers_line(speakers, found, narration.request)
    plans = [_plan_cue(narration, cue, found) for cue in cues]
    if render_options.plan_only:
        return narration.preview(plans, [cue.start for cue in cues])

    mixer = Mixer(engine.sample_rate, engine.channels, background, render_options.write)
    if render_options.write is None:
        require_memory(max(mixer.background_seconds, cues[-1].end), mixer.rate, mixer.channels)
    _mix_cues(narration, cues, plans, mixer)
    _finish_mix(narration, cues, mixer)
    return narration.result(mixer.timeline)


def _refuse_misspelt_names(cues: list[Cue], cast: Mapping[str, Voice]) -> None:
    """Refuses a name that is one letter off a member of the cast who has no line."""
    speaking = {name_key(cue.speaker) for cue in cues}
    silent_members = [name for name in cast if name_key(name) not in speaking]
    for member in silent_members:
        for cue in cues:
            typed = _typed_name(cue)
            if is_one_slip_from(name_key(typed), name_key(member)):
                raise InputError(f"The cue at {clock(cue.start)} has {typed}, and the cast {member}. Spell them alike.")


def _typed_name(cue: Cue) -> str:
    """The cue's speaker, or else a name before a colon that the subtitle reader did not take for one."""
    if cue.speaker:
        return cue.speaker
    name, _ = split_name(cue.text, ())
    return name or ""


def _speakers_line(speakers: list[str], found: FoundVoices, request: Request) -> str:
    """The report's line that says whose voice each speaker got."""
    fallback = "connected voice" if any((*request.voices, request.prefix)) else "made up"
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
    if plan.segments and narration.engine.info.can(Ability.DURATION):
        plan.aim_at_cue(cue.end - cue.start)
    return plan


def _mix_cues(narration: Narration, cues: list[Cue], plans: list[Plan], mixer: Mixer) -> None:
    with narration.record(plans) as takes:
        for cue, plan, deadline in zip(cues, plans, deadlines(cues, mixer.background_seconds), strict=True):
            speech = _speak_cue(narration, cue, plan, takes)
            if not speech.seconds:
                continue
            unfitted_seconds = speech.seconds
            speech = fit_to_cue(speech, cue, deadline, narration.stats)
            narration.stats.rescale_segments(len(plan.segments), speech.seconds / unfitted_seconds)
            # A take opens with a short fade, and it is the first sound that has to be on time.
            mixer.place(conform(speech, mixer.rate, mixer.channels), max(0.0, cue.start - FADE_SECONDS))
            mixer.timeline.cues.append(replace(cue, end=cue.start + speech.seconds))


def _speak_cue(narration: Narration, cue: Cue, plan: Plan, takes: Iterator[KeptTake]) -> Audio:
    """The cue's segments as one line of speech, with pauses only between them."""
    line = narration.new_timeline()
    for segment in plan.segments:
        line.add(narration.finish_take(segment, next(takes), cue.start + line.seconds))
        if segment is not plan.segments[-1]:
            line.add_silence(segment.pause)
    return line.audio()


def _finish_mix(narration: Narration, cues: list[Cue], mixer: Mixer) -> None:
    """Brings the mix to the length of the background, or else of the subtitles."""
    narration.require_sound(mixer.timeline)
    if not mixer.background_seconds:
        mixer.finish(max(cue.end for cue in cues))
        return
    mixer.finish(mixer.background_seconds)
    extra_seconds = mixer.timeline.seconds - mixer.background_seconds
    if extra_seconds > NOTICEABLE_SECONDS:
        template = "The result is {seconds:.2f} s longer than {background}, because the speech goes on after it."
        narration.stats.warn(Message(template, seconds=extra_seconds))
