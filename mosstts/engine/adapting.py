"""Fits a request to a model. Whatever the model cannot use is left out and named in a warning."""

import re
from dataclasses import replace
from typing import Any

from ..core.errors import InputError
from ..core.types import DEFAULT_REQUEST, Request, Task, Voice
from ..text.languages import language_name
from .catalog import Ability, ModelInfo
from .validation import validate_request

TASK_NAMES: dict[Task, str] = {
    "speech": "plain speech and cloning",
    "design": "voice design",
    "sound": "sound effects",
    "dialogue": "dialogue",
}
# A request's field, the input behind it, the ability that it needs, and what a model without that lacks.
NEEDS = (
    ("prefix", "prefix_audio", Ability.CONTINUE, "cannot continue a recording"),
    ("instruction", "instruction", Ability.INSTRUCTION, "takes no instruction"),
    ("language", "language", Ability.LANGUAGE_TAG, "has no language tag"),
    ("codebooks", "n_vq_for_inference", Ability.FEWER_CODEBOOKS, "always uses all of its codebooks"),
    ("steps", "steps", Ability.GUIDANCE, "is not a diffusion model"),
    ("guidance", "guidance", Ability.GUIDANCE, "is not a diffusion model"),
    ("negative_prompt", "negative_prompt", Ability.GUIDANCE, "is not a diffusion model"),
)


def adapt_request(request: Request, model: ModelInfo, by_turns: bool = False) -> tuple[Request, list[str]]:
    """With `by_turns`, each turn of a dialogue will be a take of its own."""
    validate_request(request)
    fitting = Fitting(replace(request, language=language_name(request.language)), model, by_turns)
    fitting.fit_task()
    fitting.fit_fields()
    fitting.fit_duration()
    fitting.fit_voices()
    return fitting.request, fitting.warnings


class Fitting:
    def __init__(self, request: Request, model: ModelInfo, by_turns: bool) -> None:
        self.by_turns = by_turns
        self.request = request
        self.model = model
        self.warnings = _unknown_words(request, model)

    def fit_task(self) -> None:
        task, model = self.request.task, self.model
        if task in model.tasks:
            return
        outcome = "the result may be poor"
        if self.by_turns:
            outcome = "it speaks each turn on its own"
        if task == "sound" and not model.can(Ability.SOUND):
            outcome = "it reads ambient_sound aloud"
        self.warnings.append(
            f"{model.label} was made for {TASK_NAMES[model.tasks[0]]}, not {TASK_NAMES[task]}: {outcome}."
        )

    def fit_fields(self) -> None:
        for field, name, ability, lack in NEEDS:
            if getattr(self.request, field) != getattr(DEFAULT_REQUEST, field) and not self.model.can(ability):
                self._ignore(name, lack, **{field: getattr(DEFAULT_REQUEST, field)})
        if self.request.task == "design" and not self.request.instruction:
            self.request = replace(self.request, task="speech")
        request, model = self.request, self.model
        if request.language and request.language not in model.languages:
            self.warnings.append(f"language: {model.label} was not trained on {request.language}.")
        sampled = (
            request.sampling not in (None, model.sampling) or request.max_new_tokens != DEFAULT_REQUEST.max_new_tokens
        )
        if sampled and model.can(Ability.GUIDANCE):
            self._ignore("Sampling", "has no temperature, top_p, top_k, repetition_penalty or max_new_tokens")

    def fit_duration(self) -> None:
        request, model = self.request, self.model
        # A model that was made for sounds always takes their length.
        if not request.target_frames or (request.task == "sound" and "sound" in model.tasks):
            return
        if request.prefix or not model.can(Ability.DURATION):
            lack = "has none while it continues a recording" if request.prefix else "has none for speech"
            self._ignore("Duration control", lack, frames=None, seconds=None)

    def fit_voices(self) -> None:
        usable: list[Voice | None] = []
        for speaker, voice in enumerate(self.request.voices, 1):
            if voice and (reason := self._obstacle(speaker, is_first=not any(usable))):
                self.warnings.append(f"{voice.name} was ignored: {reason}.")
                voice = None
            continued = voice and voice.transcript.strip() and self.request.task == "dialogue"
            if voice and continued and not self.model.can(Ability.CLONE_AND_CONTINUE):
                self._ignore(f"The transcript of {voice.name}", "clones from the recording alone")
                voice = replace(voice, transcript="")
            usable.append(voice)
        self.request = replace(self.request, voices=tuple(usable))

    def _obstacle(self, speaker: int, is_first: bool) -> str | None:
        request, model = self.request, self.model
        if not model.can(Ability.CLONE):
            return f"{model.label} cannot clone a voice"
        if request.prefix and not model.can(Ability.CLONE_AND_CONTINUE):
            return f"{model.label} takes the voice of the recording that it continues"
        if request.task == "dialogue" and speaker > request.speaker_count:
            return f"speaker_count is {request.speaker_count}"
        if not is_first and not model.can(Ability.SEVERAL_VOICES) and not self.by_turns:
            return f"{model.label} takes only one reference"
        return None

    def _ignore(self, name: str, lack: str, **blanked: Any) -> None:
        self.warnings.append(f"{name} was ignored: {self.model.label} {lack}.")
        self.request = replace(self.request, **blanked)


def _unknown_words(request: Request, model: ModelInfo) -> list[str]:
    # A verbatim text is a piece of one that was checked whole.
    if model.vocabulary is None or request.task == "sound" or request.verbatim:
        return []
    words = dict.fromkeys(re.findall(r"[^\W_]+", re.sub(r"\[S?\d+\]", " ", request.text).lower()))
    unknown = [word for word in words if word not in model.vocabulary]
    remedy = (
        f"It is a test model that knows only these {len(model.vocabulary)} words: {' '.join(sorted(model.vocabulary))}."
    )
    if len(unknown) == len(words):
        raise InputError(f"{model.label} knows none of these words. {remedy} Choose a real model.")
    return [f"{model.label} skips {', '.join(unknown[:20])}. {remedy}"] if unknown else []
