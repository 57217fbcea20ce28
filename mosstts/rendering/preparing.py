"""Checks a whole request once, before it is split, and mends what people type and record."""

import re
from dataclasses import replace

from ..core.types import Request, Voice
from ..documents.subtitles import spoken_text
from ..engine.adapting import adapt_request
from ..engine.catalog import Ability, ModelInfo
from ..engine.validation import TEXT_INPUTS, validate_length, validate_voice
from ..text.dialogue import tidy_tags
from ..text.split import UNSPACED
from ..text.spoken import PAUSE, Pronunciations
from ..voices.inspection import fits_transcript, inspect


def prepare(request: Request, model: ModelInfo, pronunciations: Pronunciations) -> tuple[Request, list[str]]:
    """The request as the model can take it, with the user's own text."""
    validate_length(TEXT_INPUTS[request.task], request.text)
    text = spoken_text(request.text)
    if request.task == "dialogue":
        text = tidy_tags(text, numbers_too=request.normalize)
    request, warnings = _mend_prefix(replace(request, text=text), model)
    words = pronunciations.apply(PAUSE.sub(" ", text))
    fitted, unused = adapt_request(replace(request, text=words), model, speaks_by_turns(request, model))
    voices = []
    for voice in fitted.voices:
        voice, notes = inspect(voice, model) if voice else (None, [])
        voices.append(voice)
        warnings += notes
    return replace(fitted, text=text, voices=tuple(voices)), unused + warnings


def speaks_by_turns(request: Request, model: ModelInfo) -> bool:
    """A model that was not made for dialogue would read the tags aloud, so it clones each turn alone."""
    return request.task == "dialogue" and "dialogue" not in model.tasks and model.can(Ability.CLONE)


def reference_warnings(request: Request, model: ModelInfo) -> list[str]:
    """For a single take, which uses every recording as it is."""
    recordings = (*(request.voices if model.can(Ability.CLONE) else ()), request.prefix)
    return [note for voice in recordings if voice for note in inspect(voice, model, mend=False)[1]]


def _mend_prefix(request: Request, model: ModelInfo) -> tuple[Request, list[str]]:
    if (prefix := request.prefix) is None or not model.can(Ability.CONTINUE):
        return request, []
    validate_voice(prefix)
    if model.can(Ability.CLONE) and not (prefix.transcript.strip() and fits_transcript(prefix, model)):
        problem = f"does not fit the {prefix.audio.seconds:.1f} s of" if prefix.transcript.strip() else "is empty for"
        voices = request.voices if any(request.voices) else (Voice(prefix.audio, "", prefix.name),)
        return replace(request, prefix=None, voices=voices), [
            f"prefix_text {problem} prefix_audio, so nothing was continued and the voice was cloned. Type its words."
        ]
    transcript = prefix.transcript.rstrip()
    joint = "" if re.search(f"[{UNSPACED}]", transcript[-1:] + request.text.lstrip()[:1]) else " "
    notes = inspect(prefix, model, mend=False)[1]
    return replace(request, prefix=replace(prefix, transcript=transcript + joint)), notes
