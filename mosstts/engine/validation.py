"""Refuses a bad request. Nothing here needs a model's files."""

import math
import re

from ..audio.signal import is_silent
from ..core.errors import InputError
from ..core.messages import Field, Message
from ..core.types import (
    DEFAULT_REQUEST,
    MAX_DIFFUSION_STEPS,
    MAX_EXAGGERATION,
    MAX_GUIDANCE,
    MAX_SEED,
    MAX_SPEAKERS,
    MAX_SPEECH_GUIDANCE,
    MAX_TEXT_CHARS,
    MAX_TOKENS,
    MAX_TOP_K,
    Request,
    Sampling,
    Task,
    Voice,
    from_request_frames,
    to_request_frames,
)
from ..text import dialogue
from .model_info import Ability, ModelInfo

MAX_WORD_CHARS = 1000
MAX_WHOLE_RECORDING_MINUTES = 60  # more than the context of any model holds
SAMPLE_RATE_RANGE = (1000, 768000)
MIN_SECONDS = from_request_frames(1)  # of a recording, and of a duration target
LONE_SURROGATE = re.compile("[\ud800-\udfff]")
ASCII_RUN = re.compile("[!-~]+")
# The input that holds `Request.text` in each task.
TEXT_INPUTS: dict[Task, str] = {
    "speech": "text",
    "design": "text",
    "sound": "ambient_sound",
    "dialogue": "dialogue_text",
}


def validate_request(request: Request) -> None:
    """Raises `InputError` for the first thing that is wrong with the request."""
    _validate_texts(request)
    _validate_numbers(request)
    if request.sampling is not None:
        _validate_sampling(request.sampling)
    for voice in _recordings(request):
        validate_voice(voice)
    if request.prefix is not None and not request.prefix.transcript.strip():
        raise InputError(
            Message("{prefix_text} is empty. To continue {prefix_audio}, type the words that are spoken in it.")
        )
    if request.task == "dialogue":
        _validate_dialogue(request)


def validate_for_model(request: Request, model: ModelInfo) -> None:
    """Refuses the settings whose range depends on the model."""
    if request.sampling is not None:
        require_range("top_k", request.sampling.top_k, 1, max(MAX_TOP_K, model.sampling.top_k))
    if request.guidance != DEFAULT_REQUEST.guidance:
        require_guidance(request.guidance, model)


def require_guidance(guidance: float, model: ModelInfo) -> None:
    """No guidance is 1 on a diffusion model, and 0 on Chatterbox Multilingual."""
    lowest = 1 if model.can(Ability.GUIDANCE) else 0
    highest = MAX_SPEECH_GUIDANCE if model.can(Ability.EXAGGERATION) else MAX_GUIDANCE
    require_range("guidance", guidance, lowest, highest)


def require_range(name: str, value: float, lowest: float, highest: float) -> None:
    """Refuses a value outside the range, and NaN. `name` is a field's id, or a `Message` that describes the value."""
    if lowest <= value <= highest:
        return
    subject = name if isinstance(name, Message) else Field(name)
    template = "{subject} is {value}. Set it between {lowest} and {highest}."
    raise InputError(Message(template, subject=subject, value=value, lowest=lowest, highest=highest))


def require_first_frame(request: Request, info: ModelInfo, extra_steps: int) -> None:
    """Refuses a limit on the steps that would end the take before its first frame."""
    if request.max_new_tokens <= extra_steps:
        raise InputError(
            Message(
                "{max_new_tokens} is {limit}, and {model} needs {needed} for its first {milliseconds:g} ms of audio. "
                "Raise it: {rate:g} tokens make a second.",
                limit=request.max_new_tokens,
                model=info.label,
                needed=extra_steps + 1,
                milliseconds=1000 / info.frame_rate,
                rate=info.frame_rate,
            )
        )


def require_context(request: Request, prompt_positions: int, context: int, info: ModelInfo, extra_steps: int) -> None:
    """Refuses a prompt that leaves the model's context no room for a frame."""
    if prompt_positions + extra_steps >= context:
        raise InputError(
            Message(
                "{text} and the references take {length:,} positions, and {model} has {context:,} for them and "
                "the audio. Shorten the text or the references.",
                text=Field(TEXT_INPUTS[request.task]),
                length=prompt_positions,
                model=info.label,
                context=context,
            )
        )


def validate_length(field: str, text: str) -> None:
    """Refuses a text that is too long for one render."""
    if len(text) > MAX_TEXT_CHARS:
        template = "{field} has {count:,} characters, and the limit is {limit:,}. Render it in parts."
        raise InputError(Message(template, field=Field(field), count=len(text), limit=MAX_TEXT_CHARS))


def validate_voice(voice: Voice, advice: str = "Use 10 to 20 s of clear speech.") -> None:
    """Refuses a recording that a codec could not encode, or that holds no sound."""
    samples = voice.audio.samples
    if samples.ndim != 2 or not samples.is_floating_point():
        raise _voice_error(voice, "is not floating-point [channels, samples] audio. Load it again.")
    require_range(Message("The sample rate of {voice}", voice=voice.name), voice.audio.rate, *SAMPLE_RATE_RANGE)
    if not samples.numel() or to_request_frames(samples.shape[1]) < voice.audio.rate:
        raise _voice_error(
            voice,
            f"is too short: {voice.audio.seconds:.3f} s, and the least is {MIN_SECONDS} s. {advice}",
        )
    # The extremes show a NaN too, and need no copy of a recording that may last hours.
    if not (samples.min().isfinite() and samples.max().isfinite()):
        raise _voice_error(voice, "has samples that are not finite. Check the node or file that it comes from.")
    if is_silent(samples):
        raise _voice_error(voice, f"is silent. {advice}")


def require_usable_whole(voice: Voice) -> None:
    """Refuses a recording that will not be shortened and is too long for any model, before it is worked on."""
    minutes = voice.audio.seconds / 60
    if minutes > MAX_WHOLE_RECORDING_MINUTES:
        limit = MAX_WHOLE_RECORDING_MINUTES
        raise _voice_error(voice, f"lasts {minutes:.0f} minutes, and the limit is {limit}. Use 10 to 20 s of it.")


def _voice_error(voice: Voice, problem: str) -> InputError:
    return InputError(Message("{voice} {problem}", voice=voice.name, problem=problem))


def _recordings(request: Request) -> list[Voice]:
    return [voice for voice in (*request.voices, request.prefix) if voice is not None]


def _validate_texts(request: Request) -> None:
    field = TEXT_INPUTS[request.task]
    validate_length(field, request.text)
    _require_words(request)
    if request.task == "design" and not request.instruction.strip():
        raise InputError(Message("{instruction} is empty. Describe the voice, such as: A calm, deep male voice."))
    _validate_characters(Field(field), request.text)
    _validate_characters(Field("instruction"), request.instruction)
    _validate_characters(Field("negative_prompt"), request.negative_prompt)
    for voice in _recordings(request):
        _validate_characters(Message("The transcript of {voice}", voice=voice.name), voice.transcript)


def _require_words(request: Request) -> None:
    if any(map(str.isalnum, request.text)):
        return
    field = Field(TEXT_INPUTS[request.task])
    problem = "has no words" if request.text.strip() else "is empty"
    wanted = "a sound" if request.task == "sound" else "the words to speak"
    raise InputError(Message("{field} {problem}. Type {wanted}.", field=field, problem=problem, wanted=wanted))


def _validate_characters(subject: Field | Message, text: str) -> None:
    broken = LONE_SURROGATE.search(text)
    if broken:
        template = "{subject} has a broken character at position {position}. Type it again."
        raise InputError(Message(template, subject=subject, position=broken.start() + 1))
    # Nobody can say such a run, and the official clean-up's time grows with the square of its length.
    longest_run = max(ASCII_RUN.findall(text), key=len, default="")
    if len(longest_run) > MAX_WORD_CHARS:
        template = "{subject} has {count:,} characters without a space, from {start!r} on. Remove them."
        raise InputError(Message(template, subject=subject, count=len(longest_run), start=longest_run[:20]))


def _validate_numbers(request: Request) -> None:
    require_range("seed", request.seed, 0, MAX_SEED)
    require_range("max_new_tokens", request.max_new_tokens, 1, MAX_TOKENS)
    require_range("speaker_count", request.speaker_count, 1, MAX_SPEAKERS)
    require_range("steps", request.steps, 1, MAX_DIFFUSION_STEPS)
    require_range("exaggeration", request.exaggeration, 0, MAX_EXAGGERATION)
    if request.codebooks is not None:
        require_range("n_vq_for_inference", request.codebooks, 0, math.inf)
    if request.frames is not None:
        require_range("duration_tokens", request.frames, 1, MAX_TOKENS)
    if request.seconds is not None:
        require_range("duration_seconds", request.seconds, MIN_SECONDS, from_request_frames(MAX_TOKENS))


def _validate_sampling(sampling: Sampling) -> None:
    require_range("temperature", sampling.temperature, 0, 5)
    require_range("top_p", sampling.top_p, 0, 1)
    require_range("repetition_penalty", sampling.repetition_penalty, 0, 5)


def _validate_dialogue(request: Request) -> None:
    script = request.text
    if request.normalize and not request.verbatim:
        script = dialogue.normalize(script)
    speakers = dialogue.speakers(script)
    if min(speakers, default=0) < 1:
        raise InputError(
            Message("{dialogue_text} needs speaker tags that count from 1, as in: [S1] Hello. [S2] Good morning.")
        )
    if max(speakers) > MAX_SPEAKERS:
        template = (
            "{dialogue_text} has [S{speaker}], but a dialogue has at most {limit} speakers. Use a script for more."
        )
        raise InputError(Message(template, speaker=max(speakers), limit=MAX_SPEAKERS))
    if max(speakers) > request.speaker_count:
        template = (
            "{dialogue_text} has [S{speaker}], but {speaker_count} is {count}. "
            "Raise {speaker_count} (at most {limit}) or change the tag."
        )
        raise InputError(Message(template, speaker=max(speakers), count=request.speaker_count, limit=MAX_SPEAKERS))
    if not dialogue.has_words(script):
        raise InputError(Message("{dialogue_text} has tags but no words. Type what each speaker says after the tag."))
