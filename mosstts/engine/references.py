"""Holds a reference to the limits of a model's own encoders."""

from dataclasses import replace

from ..audio import silence
from ..core.errors import InputError
from ..core.messages import Message
from ..core.types import Voice
from .model_info import ModelInfo


def within_limits(voice: Voice, model: ModelInfo) -> tuple[Voice, list[str]]:
    """The voice, cut at a pause if it is too long for the model, and a warning of that. One too short is refused."""
    warnings: list[str] = []
    if model.longest_reference is not None and voice.audio.seconds > model.longest_reference:
        audio = silence.from_first_sound_to_a_pause(voice.audio)
        warning = Message(
            "{voice} is longer than the {limit:g} s that {model} takes. Only {seconds:.1f} s are used, up to a "
            "pause{transcript}.",
            voice=voice.name,
            limit=model.longest_reference,
            model=model.label,
            seconds=audio.seconds,
            transcript=", without the transcript" if voice.transcript.strip() else "",
        )
        warnings.append(warning)
        voice = replace(voice, audio=audio, transcript="")
    if voice.audio.seconds < model.least_reference:
        raise InputError(
            Message(
                "{voice} is too short: {seconds:.2f} s, and {model} needs {least:g} s. Use 10 to 20 s of clear speech.",
                voice=voice.name,
                seconds=voice.audio.seconds,
                model=model.label,
                least=model.least_reference,
            )
        )
    return voice, warnings


def no_voice_error(model: ModelInfo) -> InputError:
    template = (
        "{model} has no voice of its own. Give it {reference_audio} or a saved voice: 10 to 20 s of one clear speaker."
    )
    return InputError(Message(template, model=model.label))
