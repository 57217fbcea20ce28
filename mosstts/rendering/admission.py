"""Admits a whole request once, before it is cut into segments, and mends what people type and record."""

import re
from dataclasses import replace

from ..core.messages import Message
from ..core.types import Request, Voice
from ..documents.subtitles import spoken_text
from ..engine.adapting import AdmittedRequest, adapt_request
from ..engine.model_info import Ability, ModelInfo
from ..engine.references import within_limits
from ..engine.validation import TEXT_INPUTS, require_usable_whole, validate_length, validate_voice
from ..text.delivery import without_marks
from ..text.dialogue import tidy_tags
from ..text.numbers.speller import NumberSpeller
from ..text.split import UNSPACED
from ..text.spoken import Pronunciations, require_bounded_pauses
from ..voices.continuation import close_last_word
from ..voices.inspection import fits_transcript, inspect


def admit_for_segments(
    request: Request, model: ModelInfo, pronunciations: Pronunciations, numbers: NumberSpeller
) -> tuple[AdmittedRequest, list[str]]:
    """The request as the model can take it, with mended references, and its warnings.

    The text stays in the user's words, with its pause marks, because the subtitles are made from it.
    """
    text = spoken_text(request.text, model.tags)
    validate_length(TEXT_INPUTS[request.task], text)
    require_bounded_pauses(text)
    if request.task == "dialogue":
        text = tidy_tags(text, numbers_too=request.normalize)
    request, prefix_warnings = _mend_prefix(replace(request, text=text), model)

    # The checks see the text as the model will read it.
    as_read = replace(request, text=model.tags.around(pronunciations.apply, without_marks(text)))
    if model.vocabulary is not None:  # only the check of its words depends on how numbers are spelled
        as_read = replace(as_read, text="\n".join(map(numbers.apply, as_read.text.splitlines())))
    admitted, warnings = adapt_request(as_read, model, speaks_by_turns(request, model), in_segments=True)
    voices, voice_warnings = _mend_voices(admitted, model)
    return replace(admitted, text=text, voices=voices), warnings + prefix_warnings + voice_warnings


def admit_whole(request: Request, model: ModelInfo) -> tuple[AdmittedRequest, list[str]]:
    """Admits a single take or a sound. What is wrong with its recordings is reported, but not mended."""
    admitted, warnings = adapt_request(request, model)
    for voice in filter(None, (*admitted.voices, admitted.prefix)):
        require_usable_whole(voice)
        _, voice_warnings = inspect(voice, model, mend=False)
        warnings += voice_warnings
        if voice is admitted.prefix or _is_continued(voice, admitted, model):
            warnings += close_last_word(voice, mend=False)[1]
    return admitted, warnings


def admit_quote_voice(voice: Voice | None, request: Request, model: ModelInfo) -> tuple[Voice | None, list[str]]:
    """The mended voice for quoted speech, or None where it cannot be used, and its warnings."""
    if voice is None:
        return None, []
    if request.task == "dialogue":
        return None, [Message("{quote_voice} was ignored: a dialogue's tags choose its voices.")]
    if not model.can(Ability.CLONE):
        return None, [Message("{quote_voice} was ignored: {model} cannot clone a voice.", model=model.label)]
    return admit_voice(replace(voice, name="The voice for quotes"), model)


def admit_voice(voice: Voice, model: ModelInfo) -> tuple[Voice, list[str]]:
    """Checks and mends a voice that comes beside a request."""
    validate_voice(voice)
    voice, limit_warnings = within_limits(voice, model)
    voice, warnings = inspect(voice, model)
    return voice, limit_warnings + warnings


def manner_notes(request: Request, model: ModelInfo) -> list[str]:
    """The report's line on what Chatterbox Multilingual was told, since its language may have been guessed."""
    if not model.can(Ability.EXAGGERATION):
        return []
    return [f"Language: {request.language}, exaggeration {request.exaggeration:g}, guidance {request.guidance:g}"]


def speaks_by_turns(request: Request, model: ModelInfo) -> bool:
    """Whether each turn of a dialogue is cloned alone. A model that was not made for dialogue reads tags aloud."""
    return request.task == "dialogue" and "dialogue" not in model.tasks and model.can(Ability.CLONE)


def _is_continued(voice: Voice, request: Request, model: ModelInfo) -> bool:
    """Whether the model goes on from the end of this reference, as it does in a dialogue if there is a transcript."""
    return request.task == "dialogue" and "dialogue" in model.tasks and bool(voice.transcript.strip())


def _mend_voices(request: Request, model: ModelInfo) -> tuple[tuple[Voice | None, ...], list[str]]:
    mended: list[Voice | None] = []
    warnings: list[str] = []
    for voice in request.voices:
        if voice is not None:
            voice, voice_warnings = inspect(voice, model)
            warnings += voice_warnings
            if _is_continued(voice, request, model):
                voice, ending_warnings = close_last_word(voice)
                warnings += ending_warnings
        mended.append(voice)
    return tuple(mended), warnings


def _mend_prefix(request: Request, model: ModelInfo) -> tuple[Request, list[str]]:
    """Readies the recording that is continued, or has it cloned instead if its transcript is wrong."""
    prefix = request.prefix
    if prefix is None or not model.can(Ability.CONTINUE):
        return request, []
    validate_voice(prefix)
    problem = _transcript_problem(prefix, model)
    if problem and model.can(Ability.CLONE):
        template = "{problem}, so nothing was continued and the voice was cloned. Type its words."
        return _clone_instead(request, prefix), [Message(template, problem=problem)]

    require_usable_whole(prefix)
    _, warnings = inspect(prefix, model, mend=False)
    prefix, ending_warnings = close_last_word(prefix)
    # The model reads the transcript and the text as one, so they need a space in the scripts that have spaces.
    transcript = prefix.transcript.rstrip()
    characters_at_join = transcript[-1:] + request.text.lstrip()[:1]
    if not re.search(f"[{UNSPACED}]", characters_at_join):
        transcript += " "
    return replace(request, prefix=replace(prefix, transcript=transcript)), warnings + ending_warnings


def _transcript_problem(prefix: Voice, model: ModelInfo) -> str | None:
    if not prefix.transcript.strip():
        return Message("{prefix_text} is empty for {prefix_audio}")
    if not fits_transcript(prefix, model):
        return Message("{prefix_text} does not fit the {seconds:.1f} s of {prefix_audio}", seconds=prefix.audio.seconds)
    return None


def _clone_instead(request: Request, prefix: Voice) -> Request:
    """The request without its prefix, which becomes the reference unless there is one already."""
    if any(request.voices):
        return replace(request, prefix=None)
    return replace(request, prefix=None, voices=(replace(prefix, transcript=""),))
