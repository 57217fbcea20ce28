"""Admits a request: validates it, and adapts it to a model. What the model cannot use is named in a warning."""

import re
from dataclasses import replace
from typing import NamedTuple

from ..core.errors import InputError
from ..core.messages import Field, Message
from ..core.types import DEFAULT_REQUEST, SPEECH_GUIDANCE, Request, Task, Voice
from ..text.dialogue import TYPED_TAG
from ..text.language_signs import tell_language
from ..text.languages import language_name
from . import catalog
from .model_info import Ability, ModelInfo
from .references import no_voice_error, within_limits
from .text_warnings import text_warnings
from .validation import require_guidance, validate_for_model, validate_request

MAX_LISTED_WORDS = 20
MAX_LISTED_TAGS = 8
DEFAULT_LANGUAGE = "English"
TASK_NAMES: dict[Task, str] = {
    "speech": "plain speech and cloning",
    "design": "voice design",
    "sound": "sound effects",
    "dialogue": "dialogue",
}
# The models that a warning recommends for each task. Those for speech also clone and continue a recording.
RECOMMENDED_MODELS: dict[Task, tuple[ModelInfo, ...]] = {
    "speech": (catalog.LOCAL_V15, catalog.NANO),
    "design": (catalog.VOICE_GENERATOR,),
    "sound": (catalog.SOUND_EFFECT_V2,),
    "dialogue": (catalog.TTSD,),
}


class AdmittedRequest(Request):
    """A request that has been validated and adapted to its model. `adapt_request` lets it pass unchanged.

    `dataclasses.replace` keeps the class, so a request that is derived from it is not checked either, and has to be
    right by construction. The class adds no field, because resume keys hash them all.
    """


def adapt_request(
    request: Request, model: ModelInfo, by_turns: bool = False, in_segments: bool = False
) -> tuple[AdmittedRequest, list[str]]:
    """The request as `model` can take it, and a warning for each input that was left out or may not work.

    With `by_turns`, each turn of a dialogue will be a take of its own.
    With `in_segments`, each segment may get a voice and a language of its own, and the caller checks those.
    """
    if isinstance(request, AdmittedRequest):
        return request, []
    validate_request(request)
    validate_for_model(request, model)
    adapter = _Adapter(replace(request, language=language_name(request.language)), model, by_turns, in_segments)
    adapter.check_vocabulary()
    adapter.check_task()
    adapter.check_tags()
    adapter.adapt_language()
    adapter.check_language()
    adapter.adapt_settings()
    adapter.check_sampling()
    adapter.adapt_duration()
    adapter.adapt_voices()
    if model.needs_reference and not in_segments and not any(adapter.request.voices):
        raise no_voice_error(model)
    return AdmittedRequest(**vars(adapter.request)), adapter.warnings


def with_guidance(request: Request, guidance: float | None, model: ModelInfo) -> Request:
    """The request with the guidance that a user typed, if any. It is checked here, since 4 would pass for no choice."""
    if guidance is None:
        return request
    require_guidance(guidance, model)
    return replace(request, guidance=guidance)


def recommend_model(task: Task) -> str:
    """A sentence that names the models which are made for `task`."""
    labels = " or ".join(model.label for model in RECOMMENDED_MODELS[task])
    return f"For {TASK_NAMES[task]}, choose {labels}."


class _Setting(NamedTuple):
    """A setting that only some models take."""

    attribute: str  # of `Request`
    field: str  # the input that sets it
    abilities: Ability  # any one of them will do
    lack: str  # said of a model without them
    task: Task | None = None  # the warning recommends a model for this task


_SETTINGS = (
    _Setting("prefix", "prefix_audio", Ability.CONTINUE, "cannot continue a recording", "speech"),
    _Setting("instruction", "instruction", Ability.INSTRUCTION, "takes no instruction"),
    _Setting("language", "language", Ability.LANGUAGE_TAG, "has no language tag"),
    _Setting("codebooks", "n_vq_for_inference", Ability.FEWER_CODEBOOKS, "always uses all of its codebooks"),
    _Setting("steps", "steps", Ability.GUIDANCE, "is not a diffusion model"),
    _Setting("guidance", "guidance", Ability.GUIDANCE | Ability.EXAGGERATION, "has no such setting"),
    _Setting("negative_prompt", "negative_prompt", Ability.GUIDANCE, "is not a diffusion model"),
    _Setting("exaggeration", "exaggeration", Ability.EXAGGERATION, "has no such setting"),
)


class _Adapter:
    """Holds a request and its warnings while each step adapts one part of it."""

    def __init__(self, request: Request, model: ModelInfo, by_turns: bool, in_segments: bool) -> None:
        self.request = request
        self.warnings: list[str] = []
        self._model = model
        self._by_turns = by_turns
        self._in_segments = in_segments

    def check_vocabulary(self) -> None:
        """Names the words that a test model does not know."""
        vocabulary = self._model.vocabulary
        if vocabulary is None or self.request.task == "sound" or self.request.verbatim:
            return
        untagged = re.sub(r"\[S?\d+\]", " ", self.request.text)
        words = dict.fromkeys(re.findall(r"[^\W_]+", untagged.lower()))
        unknown = [word for word in words if word not in vocabulary]
        reason = f"It is a test model that knows only these {len(vocabulary)} words: {' '.join(sorted(vocabulary))}."
        if len(unknown) == len(words):
            raise InputError(f"{self._model.label} knows none of these words. {reason} Choose a real model.")
        if unknown:
            self.warnings.append(f"{self._model.label} skips {', '.join(unknown[:MAX_LISTED_WORDS])}. {reason}")

    def check_task(self) -> None:
        task = self.request.task
        if task in self._model.tasks:
            return
        warning = Message(
            "{model} was made for {own_task}, not {task}: {outcome}. {advice}",
            model=self._model.label,
            own_task=TASK_NAMES[self._model.tasks[0]],
            task=TASK_NAMES[task],
            outcome=self._outcome_of_wrong_task(),
            advice=recommend_model(task),
        )
        self.warnings.append(warning)

    def check_tags(self) -> None:
        """Names what looks like a tag, on a model that has tags and lacks this one."""
        tags = self._model.tags
        if not tags or self.request.verbatim:
            return
        text = TYPED_TAG.sub(" ", self.request.text) if self._by_turns else self.request.text
        if unknown := tags.unknown(text):
            listed = ", ".join(unknown[:MAX_LISTED_TAGS]) + (" and more" if len(unknown) > MAX_LISTED_TAGS else "")
            self.warnings.append(
                f"{self._model.label} has no tag {listed}, and may read that aloud. The manual lists each model's tags."
            )

    def adapt_language(self) -> None:
        """Gives a language to a model that needs one, and names what the model would misread."""
        model = self._model
        if model.needs_language and self.request.language not in model.languages:
            self._choose_language()
        if not (model.needs_language and self._in_segments):
            self.warnings += text_warnings(model, self.request.text, self.request.language)

    def adapt_settings(self) -> None:
        """Puts each setting that the model cannot use back to its default."""
        if not self.request.instruction.strip() and self._model.can(Ability.TRANSCRIPT):
            self.request = replace(self.request, instruction="")  # a stray space must not displace the transcript
        for setting in _SETTINGS:
            default = getattr(DEFAULT_REQUEST, setting.attribute)
            if getattr(self.request, setting.attribute) != default and not self._model.abilities & setting.abilities:
                self._warn_ignored(Field(setting.field), self._about_model(setting.lack), setting.task)
                self.request = replace(self.request, **{setting.attribute: default})
        if self._model.can(Ability.EXAGGERATION) and self.request.guidance == DEFAULT_REQUEST.guidance:
            self.request = replace(self.request, guidance=SPEECH_GUIDANCE)
        # A design that has lost its instruction is plain speech.
        if self.request.task == "design" and not self.request.instruction:
            self.request = replace(self.request, task="speech")

    def check_language(self) -> None:
        name = self.request.language
        if name and name not in self._model.languages:
            template = "{language}: {model} was not trained on {name}."
            self.warnings.append(Message(template, model=self._model.label, name=name))

    def check_sampling(self) -> None:
        """Warns of sampling settings that were given to a diffusion model."""
        if not self._model.can(Ability.GUIDANCE):
            return
        has_own_sampling = self.request.sampling not in (None, self._model.sampling)
        if has_own_sampling or self.request.max_new_tokens != DEFAULT_REQUEST.max_new_tokens:
            lack = Message("has no {temperature}, {top_p}, {top_k}, {repetition_penalty} or {max_new_tokens}")
            self._warn_ignored("Sampling", self._about_model(lack))

    def adapt_duration(self) -> None:
        if not self.request.target_frames:
            return
        # A model that was made for sounds always takes their length.
        if self.request.task == "sound" and "sound" in self._model.tasks:
            return
        if self.request.prefix:
            self._drop_duration("has none while it continues a recording")
        elif not self._model.can(Ability.DURATION):
            self._drop_duration("has none for speech")

    def adapt_voices(self) -> None:
        usable: list[Voice | None] = []
        for speaker, voice in enumerate(self.request.voices, 1):
            usable.append(self._usable_voice(voice, speaker, is_first=not any(usable)))
        self.request = replace(self.request, voices=tuple(usable))

    def _choose_language(self) -> None:
        name, is_sure = tell_language(self.request.text)
        chosen = name or DEFAULT_LANGUAGE
        if self.request.language:
            template = "{language}: {model} was not trained on {named}, so it reads the text as {chosen}."
            self.warnings.append(Message(template, model=self._model.label, named=self.request.language, chosen=chosen))
        elif not is_sure and name != DEFAULT_LANGUAGE:
            template = "The text's language is not clear, so {model} reads it as {chosen}. Set {language}."
            self.warnings.append(Message(template, model=self._model.label, chosen=chosen))
        self.request = replace(self.request, language=chosen)

    def _outcome_of_wrong_task(self) -> str:
        if self.request.task == "sound" and not self._model.can(Ability.SOUND):
            return Message("it reads {ambient_sound} aloud")
        if self._by_turns:
            return "it speaks each turn on its own"
        return "the result may be poor"

    def _drop_duration(self, lack: str) -> None:
        field = Field("duration_seconds" if self.request.frames is None else "duration_tokens")
        reason = Message("{lack}, so {field} has no effect", lack=self._about_model(lack), field=field)
        self._warn_ignored("Duration control", reason)
        self.request = replace(self.request, frames=None, seconds=None)

    def _usable_voice(self, voice: Voice | None, speaker: int, is_first: bool) -> Voice | None:
        """As much of the voice as the model can use."""
        if voice is None:
            return None
        if not self._model.can(Ability.CLONE):
            self._warn_ignored(voice.name, self._about_model("cannot clone a voice"), "speech")
            return None
        obstacle = self._obstacle_to_voice(speaker, is_first)
        if obstacle:
            self._warn_ignored(voice.name, obstacle)
            return None
        voice, warnings = within_limits(voice, self._model)
        self.warnings += warnings
        obstacle = self._obstacle_to_transcript() if voice.transcript.strip() else None
        if obstacle:
            self._warn_ignored(Message("The transcript of {voice}", voice=voice.name), obstacle)
            return replace(voice, transcript="")
        return voice

    def _obstacle_to_transcript(self) -> str | None:
        if self._model.can(Ability.TRANSCRIPT):
            return self._about_model(Message("follows {instruction} instead")) if self.request.instruction else None
        # In a dialogue, a reference with a transcript is continued as well as cloned.
        if self.request.task == "dialogue" and not self._model.can(Ability.CLONE_AND_CONTINUE):
            return self._about_model("clones from the recording alone")
        return None

    def _obstacle_to_voice(self, speaker: int, is_first: bool) -> str | None:
        """Why a model that clones cannot use this speaker's voice, if it cannot."""
        if self.request.prefix and not self._model.can(Ability.CLONE_AND_CONTINUE):
            return self._about_model("takes the voice of the recording that it continues")
        if self.request.task == "dialogue" and speaker > self.request.speaker_count:
            return Message("{speaker_count} is {count}", count=self.request.speaker_count)
        if is_first or self._by_turns or self._model.can(Ability.SEVERAL_VOICES):
            return None
        return self._about_model("takes only one reference")

    def _about_model(self, predicate: str) -> Message:
        return Message("{model} {predicate}", model=self._model.label, predicate=predicate)

    def _warn_ignored(self, subject: str | Field, reason: str, task: Task | None = None) -> None:
        """With `task`, the warning goes on to recommend a model for it."""
        warning = Message("{subject} was ignored: {reason}.", subject=subject, reason=reason)
        if task is not None:
            warning = Message("{warning} {advice}", warning=warning, advice=recommend_model(task))
        self.warnings.append(warning)
