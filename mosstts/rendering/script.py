"""Scripts with named characters: the mix, and a track for each."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from ..core.errors import InputError
from ..core.types import Audio, Request, Voice
from ..engine.base import Engine
from ..engine.catalog import Ability, ModelInfo
from ..engine.validation import validate_length, validate_voice
from ..text.names import name_key
from ..text.script import read_script
from ..text.spoken import PAUSE, has_words
from ..voices.inspection import inspect
from ..voices.library import VoiceLibrary
from .narration import Narration
from .options import Options
from .report import Rendering
from .takes.casting import Role
from .timeline import Timeline


def render_script(
    engine: Engine,
    request: Request,
    cast: Mapping[str, Voice] | None = None,
    library: VoiceLibrary | None = None,
    write_track: Callable[[str, Audio], None] | None = None,
    **options: Any,
) -> Rendering:
    """`request.text` is the script, and `options` are `render`'s. With `write`, the tracks go to `write_track`."""
    cast, chosen = cast or {}, Options(**options)
    require_cloning(engine.info, "script")
    validate_length("script", request.text)
    lines = read_script(request.text, cast, library.names() if library else ())
    names = list(dict.fromkeys(line.name for line in lines if has_words(PAUSE.sub("", line.words))))
    if not names:
        raise InputError("script has no words. Type lines such as: Alice: Hello.")
    voices, warnings = cast_voices(names, cast, library, engine.info)
    narration = Narration(engine, replace(request, text="\n".join(line.words for line in lines)), chosen, voices)
    narration.stats.warn(*warnings)
    narration.stats.notes.append(f"Tracks: {', '.join(n if n in voices else f'{n} (new voice)' for n in names)}")
    plan = narration.new_plan()
    for line in lines:
        plan.add(line.words, line.name)

    def writer(name: str) -> Callable[[Audio], None] | None:
        return chosen.write and (lambda audio: write_track(name, audio) if write_track else None)

    tracks = {name: Timeline(engine.sample_rate, engine.channels, writer(name)) for name in names}

    def on_segment(role: Role, start: float, audio: Audio) -> None:
        tracks[str(role)].wait_until(start)
        tracks[str(role)].add(audio)

    mix = Timeline(engine.sample_rate, engine.channels, chosen.write)
    result = narration.speak(plan, mix, on_segment, copies=1 + len(names))
    for track in tracks.values():
        track.wait_until(mix.seconds)
    return replace(result, tracks={name: track.audio() for name, track in tracks.items()})


def cast_voices(
    names: Iterable[str], cast: Mapping[str, Voice], library: VoiceLibrary | None, model: ModelInfo
) -> tuple[dict[Role, Voice], list[str]]:
    """The voices of those who have one, from the cast or else the library, and what is wrong with them."""
    unused = {name_key(name): name for name in cast}
    voices: dict[Role, Voice] = {}
    warnings = []
    for name in names:
        if name_key(name) in unused:
            voice = cast[unused.pop(name_key(name))]
        elif library and library.path(name):
            voice = library.load(name)
        else:
            continue
        validate_voice(voice := replace(voice, name=f"The voice of {name}"))
        voices[name], notes = inspect(voice, model)
        warnings += notes
    return voices, warnings + [f"{name} is in the cast, but has no line." for name in unused.values()]


def require_cloning(model: ModelInfo, what: str) -> None:
    if not model.can(Ability.CLONE):
        raise InputError(
            f"{model.label} cannot clone, so it cannot keep the voices of a {what}. Choose a MOSS-TTS model."
        )
