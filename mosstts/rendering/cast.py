"""Finds the voices of the named speakers in a script or a dub."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from ..core.errors import InputError
from ..core.types import Voice
from ..engine.adapting import recommend_model
from ..engine.model_info import Ability, ModelInfo
from ..text.names import name_key
from ..voices.library import VoiceLibrary
from .admission import admit_voice
from .takes.segments import Speaker


@dataclass
class FoundVoices:
    """The speakers who have a voice of their own."""

    voices: dict[Speaker, Voice] = field(default_factory=dict)
    sources: dict[Speaker, str] = field(default_factory=dict)  # "cast" or "library"
    warnings: list[str] = field(default_factory=list)

    def add(self, name: str, voice: Voice, source: str, model: ModelInfo) -> None:
        """Checks and mends a speaker's voice, and keeps it."""
        self.voices[name], warnings = admit_voice(replace(voice, name=f"The voice of {name}"), model)
        self.sources[name] = source
        self.warnings += warnings


def find_voices(
    names: Iterable[str], cast: Mapping[str, Voice], library: VoiceLibrary | None, model: ModelInfo
) -> FoundVoices:
    """Looks for each name in the cast, and then in the library."""
    found = FoundVoices()
    unused_cast = {name_key(name): name for name in cast}
    for name in names:
        cast_name = unused_cast.pop(name_key(name), None)
        if cast_name is not None:
            found.add(name, cast[cast_name], "cast", model)
        elif library is not None and library.path(name):
            found.add(name, library.load(name), "library", model)
    for name in unused_cast.values():
        found.warnings.append(f"{name} is in the cast, but has no line.")
    return found


def library_names(library: VoiceLibrary | None) -> list[str]:
    if library is None:
        return []
    return list(library.names())


def require_cloning(model: ModelInfo, job: str) -> None:
    """Refuses a model that cannot keep several voices apart. `job` is "script" or "dub"."""
    if not model.can(Ability.CLONE):
        advice = recommend_model("speech")
        raise InputError(f"{model.label} cannot clone, so it cannot keep the voices of a {job}. {advice}")
