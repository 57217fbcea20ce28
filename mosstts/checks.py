"""Refuses a bad request before anything large loads, and names each input that a model cannot use."""

import math
import re
from dataclasses import replace

from .audio.signal import is_silent
from .catalog import Ability, ModelInfo
from .errors import InputError
from .text import dialogue
from .text.languages import language_name
from .types import FRAMES_PER_SECOND, LARGEST_SEED, MOST_SPEAKERS, MOST_TOKENS, Request, Sampling, Task, Voice

LONGEST_WORD = 1000
SAMPLE_RATES = (1000, 768000)
TEXT_INPUTS: dict[Task, str] = {
    "speech": "text",
    "design": "text",
    "sound": "ambient_sound",
    "dialogue": "dialogue_text",
}
TASK_NAMES: dict[Task, str] = {
    "speech": "plain speech and cloning",
    "design": "voice design",
    "sound": "sound effects",
    "dialogue": "dialogue",
}


def check(request: Request) -> None:
    _check_text(request)
    _check_numbers(request)
    if request.sampling is not None:
        _check_sampling(request.sampling)
    for voice in (*request.voices, request.prefix):
        if voice is not None:
            _check_voice(voice)
    if request.prefix is not None and not request.prefix.transcript.strip():
        raise InputError("prefix_text is empty. To continue prefix_audio, type the words that are spoken in it.")
    if request.task == "dialogue":
        _check_script(request)


def fit(request: Request, model: ModelInfo) -> tuple[Request, list[str]]:
    """The request without what the model cannot use, and a warning for each such thing."""
    warnings = _unknown_words(request, model)
    if request.task not in model.tasks:
        made_for = TASK_NAMES[model.tasks[0]]
        warnings.append(
            f"{model.label} was made for {made_for}, not {TASK_NAMES[request.task]}: the result may be poor."
        )

    def ignore(name: str, reason: str) -> None:
        warnings.append(f"{name} was ignored: {model.label} {reason}.")

    request = replace(
        request, language=language_name(request.language), voices=_usable_voices(request, model, warnings)
    )
    if request.prefix and not model.can(Ability.CONTINUE):
        ignore(request.prefix.name, "cannot continue a recording")
        request = replace(request, prefix=None)
    if request.target_frames and request.task != "sound" and (request.prefix or not model.can(Ability.DURATION)):
        ignore(
            "Duration control", "has none while it continues a recording" if request.prefix else "has none for speech"
        )
        request = replace(request, frames=None, seconds=None)
    if request.task == "sound" and model.dialogue_template:
        ignore("duration_seconds", "has no duration control")
    if request.codebooks and not model.can(Ability.FEWER_CODEBOOKS):
        ignore("n_vq_for_inference", "always uses all of its codebooks")
        request = replace(request, codebooks=None)
    if request.language and request.language not in model.languages:
        warnings.append(f"language: {model.label} was not trained on {request.language}.")
    return request, warnings


def require_range(name: str, value: float, lowest: float, highest: float) -> None:
    if not lowest <= value <= highest:
        raise InputError(f"{name} is {value}. Set it between {lowest} and {highest}.")


def _check_text(request: Request) -> None:
    name = TEXT_INPUTS[request.task]
    if not any(character.isalnum() for character in request.text):
        problem = "has no words" if request.text.strip() else "is empty"
        raise InputError(f"{name} {problem}. Type {'a sound' if request.task == 'sound' else 'the words to speak'}.")
    if request.task == "design" and not request.instruction.strip():
        raise InputError("instruction is empty. Describe the voice, such as: A calm, deep male voice.")
    transcripts = {f"The transcript of {v.name}": v.transcript for v in (*request.voices, request.prefix) if v}
    for input_name, text in {name: request.text, "instruction": request.instruction, **transcripts}.items():
        if broken := re.search("[\ud800-\udfff]", text):
            raise InputError(f"{input_name} has a broken character at position {broken.start() + 1}. Type it again.")
        # Nobody can say it, and the clean-up's time grows with the square of such a run.
        if blob := next((run for run in re.findall("[!-~]+", text) if len(run) > LONGEST_WORD), None):
            raise InputError(
                f"{input_name} has {len(blob):,} characters without a space, from {blob[:20]!r} on. Remove them."
            )


def _check_numbers(request: Request) -> None:
    require_range("seed", request.seed, 0, LARGEST_SEED)
    require_range("max_new_tokens", request.max_new_tokens, 1, MOST_TOKENS)
    require_range("speaker_count", request.speaker_count, 1, MOST_SPEAKERS)
    require_range("n_vq_for_inference", request.codebooks or 0, 0, math.inf)
    if request.frames is not None:
        require_range("duration_tokens", request.frames, 1, MOST_TOKENS)
    if request.seconds is not None:
        require_range("duration_seconds", request.seconds, 1 / FRAMES_PER_SECOND, MOST_TOKENS / FRAMES_PER_SECOND)


def _check_sampling(sampling: Sampling) -> None:
    require_range("temperature", sampling.temperature, 0, 5)
    require_range("top_p", sampling.top_p, 0, 1)
    require_range("top_k", sampling.top_k, 1, 500)
    require_range("repetition_penalty", sampling.repetition_penalty, 0, 5)


def _check_voice(voice: Voice) -> None:
    samples = voice.audio.samples
    if samples.ndim != 2 or not samples.is_floating_point():
        raise InputError(f"{voice.name} is not floating-point [channels, samples] audio. Load it again.")
    require_range(f"The sample rate of {voice.name}", voice.audio.rate, *SAMPLE_RATES)
    if not samples.numel() or samples.shape[1] * FRAMES_PER_SECOND < voice.audio.rate:
        raise InputError(
            f"{voice.name} is too short: {voice.audio.seconds:.3f} s, and the least is {1 / FRAMES_PER_SECOND} s. "
            "Use 10 to 20 s of clear speech."
        )
    if not samples.isfinite().all():
        raise InputError(f"{voice.name} has samples that are not finite. Check the node or file that it comes from.")
    if is_silent(samples):
        raise InputError(f"{voice.name} is silent. Use 10 to 20 s of clear speech.")


def _check_script(request: Request) -> None:
    script = dialogue.normalize(request.text) if request.normalize else request.text
    speakers = dialogue.speakers(script)
    if not speakers or 0 in speakers:
        raise InputError("dialogue_text needs speaker tags that count from 1, as in: [S1] Hello. [S2] Good morning.")
    if max(speakers) > request.speaker_count:
        raise InputError(
            f"dialogue_text has [S{max(speakers)}], but speaker_count is {request.speaker_count}. "
            f"Raise speaker_count (at most {MOST_SPEAKERS}) or change the tag."
        )
    if not dialogue.has_words(script):
        raise InputError("dialogue_text has tags but no words. Type what each speaker says after the tag.")


def _usable_voices(request: Request, model: ModelInfo, warnings: list[str]) -> tuple[Voice | None, ...]:
    usable: list[Voice | None] = []
    for speaker, voice in enumerate(request.voices, 1):
        reason = None
        if not model.can(Ability.CLONE):
            reason = f"{model.label} cannot clone a voice"
        elif request.task == "dialogue" and speaker > request.speaker_count:
            reason = f"speaker_count is {request.speaker_count}"
        elif any(usable) and not model.can(Ability.SEVERAL_VOICES):
            reason = f"{model.label} takes only one reference"
        if voice and reason:
            warnings.append(f"{voice.name} was ignored: {reason}.")
        usable.append(None if reason else voice)
    return tuple(usable)


def _unknown_words(request: Request, model: ModelInfo) -> list[str]:
    if model.vocabulary is None or request.task == "sound":
        return []
    words = dict.fromkeys(re.findall(r"[^\W_]+", re.sub(r"\[S?\d+\]", " ", request.text).lower()))
    unknown = [word for word in words if word not in model.vocabulary]
    remedy = (
        f"It is a test model that knows only these {len(model.vocabulary)} words: {' '.join(sorted(model.vocabulary))}."
    )
    if len(unknown) == len(words):
        raise InputError(f"{model.label} knows no word in {TEXT_INPUTS[request.task]}. {remedy} Choose a real model.")
    return [f"{model.label} skips {', '.join(unknown[:20])}. {remedy}"] if unknown else []
