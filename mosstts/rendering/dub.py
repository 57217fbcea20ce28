"""Speech on the timeline of subtitles. Every cue starts on time, and no word is dropped to make it fit."""

import math
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..audio.signal import conform
from ..audio.silence import FADE_SECONDS
from ..audio.stretch import faster
from ..core.cues import Cue, clock
from ..core.errors import InputError
from ..core.types import FRAMES_PER_SECOND, Audio, Request, Voice
from ..documents.subtitles import read_subtitles, whole_sentences
from ..engine.base import Engine
from ..engine.catalog import Ability
from ..engine.validation import validate_length
from ..text.names import is_one_slip_from, name_key, split_name
from ..voices.library import VoiceLibrary
from .mixer import Mixer, check_background
from .narration import USUAL_PACES, Narration
from .options import Options
from .report import Rendering
from .script import cast_voices, require_cloning
from .takes.segments import Segment, share_duration
from .timeline import Timeline, polished, report_doubt, require_memory, require_sound

FASTEST = 1.2
BREATH = 0.05  # kept free before the next cue, where speeding up allows
NOTICEABLE = 0.03


def render_dub(
    engine: Engine,
    request: Request,
    cast: Mapping[str, Voice] | None = None,
    library: VoiceLibrary | None = None,
    background: Audio | None = None,
    **options: Any,
) -> Rendering:
    """`request.text` is SRT, VTT or ASS, and its voice speaks for everyone who has none. `options` are `render`'s."""
    cast, chosen = cast or {}, Options(**options)
    require_cloning(engine.info, "dub")
    validate_length("subtitles", request.text)
    check_background(background)
    cues = whole_sentences(read_subtitles(request.text, [*cast, *(library.names() if library else ())]))
    _refuse_slips(cues, cast)
    voices, warnings = cast_voices(
        dict.fromkeys(cue.speaker for cue in cues if cue.speaker), cast, library, engine.info
    )
    narration = Narration(engine, replace(request, text="\n".join(cue.text for cue in cues)), chosen, voices)
    narration.stats.warn(*warnings)
    plans = [(cue, _segments(narration, cue, cue.speaker in voices or not any(request.voices))) for cue in cues]

    mixer = Mixer(engine.sample_rate, engine.channels, background, chosen.write)
    if chosen.write is None:
        require_memory(max(mixer.background_seconds, cues[-1].end), mixer.rate, mixer.channels)
    takes = narration.recorder.record([segment for _, segments in plans for segment in segments])
    starts = [
        *(cue.start for cue in cues),
        *([mixer.background_seconds] if mixer.background_seconds > cues[-1].start else []),
    ]
    for cue, segments in (plan for plan in plans if plan[1]):
        line = Timeline(engine.sample_rate, engine.channels, None)
        for _, (segment, finished) in zip(segments, takes, strict=False):
            report_doubt(narration.stats, segment, finished, cue.start + line.seconds)
            line.add(polished(finished, chosen.loudness))
            line.wait(0 if segment is segments[-1] else segment.pause)
        # Cues that overlap in the file are meant to sound together.
        following = starts[bisect_right(starts, max(cue.start, cue.end - NOTICEABLE)) :][:1]
        if (audio := _fitted(line.audio(), cue, following[0] if following else math.inf, narration)).seconds:
            mixer.place(conform(audio, mixer.rate, mixer.channels), max(0.0, cue.start - FADE_SECONDS))
            mixer.timeline.cues.append(replace(cue, end=cue.start + audio.seconds))
    next(takes, None)  # lets the studio finish
    require_sound(mixer.timeline.cues, request)
    mixer.finish(mixer.background_seconds or max(cue.end for cue in cues))
    if background is not None and (extra := mixer.timeline.seconds - background.seconds) > NOTICEABLE:
        narration.stats.warn(
            f"The result is {extra:.2f} s longer than background, because the speech goes on after it."
        )
    return narration.result(mixer.timeline)


def _refuse_slips(cues: list[Cue], cast: Mapping[str, Voice]) -> None:
    """A name that is one letter off a cast member who has no line."""
    speaking = {name_key(cue.speaker) for cue in cues}
    for name in (name for name in cast if name_key(name) not in speaking):
        for cue in cues:
            typed = cue.speaker or split_name(cue.text, ())[0] or ""
            if is_one_slip_from(name_key(typed), name_key(name)):
                raise InputError(f"The cue at {clock(cue.start)} has {typed}, and the cast {name}. Spell them alike.")


def _segments(narration: Narration, cue: Cue, has_own_voice: bool) -> list[Segment]:
    plan = narration.new_plan()
    plan.add(cue.text, cue.speaker if has_own_voice else "")
    if not plan.segments or not narration.engine.info.can(Ability.DURATION):
        return plan.segments
    natural = (plan.seconds - plan.segments[-1].pause) * FRAMES_PER_SECOND
    shortest, longest = (pace * natural for pace in USUAL_PACES)
    return share_duration(plan.segments, max(shortest, min((cue.end - cue.start) * FRAMES_PER_SECOND, longest)))


def _fitted(audio: Audio, cue: Cue, limit: float, narration: Narration) -> Audio:
    """`limit` is where the next cue starts, or the background ends."""
    room, speed = max(limit - cue.start - BREATH, 0.01), 1.0
    if audio.seconds > max(room, cue.end - cue.start):
        speed = min(FASTEST, audio.seconds / max(room, cue.end - cue.start))
        audio = faster(audio, speed)
    end, sped = cue.start + audio.seconds, f" at {speed:.2f} times its speed" if speed > 1 else ""
    where = f"The cue at {clock(cue.start)}, “{cue.text[:40]}”,"
    if end - max(limit, cue.end) > NOTICEABLE:
        narration.stats.warn(
            f"{where} runs {end - cue.end:.2f} s over{sped}, {end - limit:.2f} s of it into what follows. "
            "Shorten its text."
        )
    elif end - cue.end > NOTICEABLE:
        narration.stats.notes.append(f"{where} runs {end - cue.end:.2f} s over{sped}, into the gap after it.")
    elif sped:
        narration.stats.notes.append(f"{where} fits{sped}.")
    return audio
