"""Refuses a bad request before anything large loads."""

import math
import re

from ..audio.signal import is_silent
from ..core.errors import InputError
from ..core.types import (
    FRAMES_PER_SECOND,
    MAX_DIFFUSION_STEPS,
    MAX_GUIDANCE,
    MAX_SEED,
    MAX_SPEAKERS,
    MAX_TEXT_CHARS,
    MAX_TOKENS,
    Request,
    Sampling,
    Task,
    Voice,
)
from ..text import dialogue

LONGEST_WORD = 1000
SAMPLE_RATES = (1000, 768000)
TEXT_INPUTS: dict[Task, str] = {
    "speech": "text",
    "design": "text",
    "sound": "ambient_sound",
    "dialogue": "dialogue_text",
}


def validate_request(request: Request) -> None:
    _check_text(request)
    _check_numbers(request)
    if request.sampling is not None:
        _check_sampling(request.sampling)
    for voice in (*request.voices, request.prefix):
        if voice is not None:
            validate_voice(voice)
    if request.prefix is not None and not request.prefix.transcript.strip():
        raise InputError("prefix_text is empty. To continue prefix_audio, type the words that are spoken in it.")
    if request.task == "dialogue":
        _check_script(request)


def require_range(name: str, value: float, lowest: float, highest: float) -> None:
    if not lowest <= value <= highest:
        raise InputError(f"{name} is {value}. Set it between {lowest} and {highest}.")


def validate_length(name: str, text: str) -> None:
    if len(text) > MAX_TEXT_CHARS:
        raise InputError(
            f"{name} has {len(text):,} characters, and the limit is {MAX_TEXT_CHARS:,}. Render it in parts."
        )


def _check_text(request: Request) -> None:
    name = TEXT_INPUTS[request.task]
    validate_length(name, request.text)
    if not any(character.isalnum() for character in request.text):
        problem = "has no words" if request.text.strip() else "is empty"
        raise InputError(f"{name} {problem}. Type {'a sound' if request.task == 'sound' else 'the words to speak'}.")
    if request.task == "design" and not request.instruction.strip():
        raise InputError("instruction is empty. Describe the voice, such as: A calm, deep male voice.")
    transcripts = {f"The transcript of {v.name}": v.transcript for v in (*request.voices, request.prefix) if v}
    for input_name, text in {
        name: request.text,
        "instruction": request.instruction,
        "negative_prompt": request.negative_prompt,
        **transcripts,
    }.items():
        if broken := re.search("[\ud800-\udfff]", text):
            raise InputError(f"{input_name} has a broken character at position {broken.start() + 1}. Type it again.")
        # Nobody can say it, and the clean-up's time grows with the square of such a run.
        if blob := next((run for run in re.findall("[!-~]+", text) if len(run) > LONGEST_WORD), None):
            raise InputError(
                f"{input_name} has {len(blob):,} characters without a space, from {blob[:20]!r} on. Remove them."
            )


def _check_numbers(request: Request) -> None:
    require_range("seed", request.seed, 0, MAX_SEED)
    require_range("max_new_tokens", request.max_new_tokens, 1, MAX_TOKENS)
    require_range("speaker_count", request.speaker_count, 1, MAX_SPEAKERS)
    require_range("n_vq_for_inference", request.codebooks or 0, 0, math.inf)
    require_range("steps", request.steps, 1, MAX_DIFFUSION_STEPS)
    require_range("guidance", request.guidance, 1, MAX_GUIDANCE)
    if request.frames is not None:
        require_range("duration_tokens", request.frames, 1, MAX_TOKENS)
    if request.seconds is not None:
        require_range("duration_seconds", request.seconds, 1 / FRAMES_PER_SECOND, MAX_TOKENS / FRAMES_PER_SECOND)


def _check_sampling(sampling: Sampling) -> None:
    require_range("temperature", sampling.temperature, 0, 5)
    require_range("top_p", sampling.top_p, 0, 1)
    require_range("top_k", sampling.top_k, 1, 500)
    require_range("repetition_penalty", sampling.repetition_penalty, 0, 5)


def validate_voice(voice: Voice) -> None:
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
    script = dialogue.normalize(request.text) if request.normalize and not request.verbatim else request.text
    speakers = dialogue.speakers(script)
    if not speakers or 0 in speakers:
        raise InputError("dialogue_text needs speaker tags that count from 1, as in: [S1] Hello. [S2] Good morning.")
    if max(speakers) > request.speaker_count:
        raise InputError(
            f"dialogue_text has [S{max(speakers)}], but speaker_count is {request.speaker_count}. "
            f"Raise speaker_count (at most {MAX_SPEAKERS}) or change the tag."
        )
    if not dialogue.has_words(script):
        raise InputError("dialogue_text has tags but no words. Type what each speaker says after the tag.")
