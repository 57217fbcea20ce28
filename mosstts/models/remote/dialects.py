"""Turns a request into the JSON that each kind of server takes, and reads from its reply how the take ended.

This follows the source of sglang-omni 0.1.9 and vllm-omni 0.30.0. Both silently drop a field that they do not know,
so whatever a server cannot use is left out here, with a warning.
"""

import math
import re
from abc import ABC, abstractmethod
from dataclasses import asdict, replace
from typing import Any
from weakref import WeakKeyDictionary

from ...audio.signal import conform, pad
from ...core.errors import InputError
from ...core.messages import Field, Message
from ...core.types import FRAMES_PER_SECOND, Audio, Request, Sampling, Voice
from ...engine import catalog
from ...engine.model_info import Ability, ModelInfo
from ...text import dialogue
from . import take_json, wav
from .transport import Reply

# The servers take references of 1 to 30 s. The minimum is a little more, so that rounding cannot fall short of it.
MIN_REFERENCE_SECONDS = 1.01
MAX_REFERENCE_SECONDS = 30.0
MAX_SEED = 2**63 - 1
# The start of what a server's tokenizer or template would take for a control: <|im_end|>, <user_inst>, ${token:9}
# or {text}.
CONTROL_OPENING = re.compile(r"<(?=\||/?user_inst)|\{(?=\w+[}:])")

Body = dict[str, Any]


class Dialect(ABC):
    """One kind of server, with one model. Methods that take `warnings` append to it."""

    title: str
    serves: tuple[ModelInfo, ...]
    steps_header: str  # in a reply, the number of steps that the take took
    route = "/v1/audio/speech"

    def __init__(self, model: ModelInfo) -> None:
        abilities = model.abilities & self.abilities(model)
        self.model = replace(model, label=f"{model.label} on {self.title}", abilities=abilities)
        self._data_urls: WeakKeyDictionary[Audio, str] = WeakKeyDictionary()  # a long text sends one voice many times

    @abstractmethod
    def abilities(self, model: ModelInfo) -> Ability:
        """Return the abilities that the server passes on to the model."""

    @abstractmethod
    def own_fields(self, request: Request, warnings: list[str]) -> Body:
        """Return the fields in which this server differs from the other. None removes a shared field."""

    @abstractmethod
    def was_cut(self, request: Request, reply: Reply, steps: int) -> bool:
        """Whether a limit ended the take before the model did."""

    def body(self, request: Request, warnings: list[str]) -> Body:
        """Return the JSON for a request that is already adapted to `model`."""
        text = request.text
        if request.task == "dialogue" and request.normalize and not request.verbatim:
            text = dialogue.normalize(text)
        fields = {
            "input": _escaped(text),
            "response_format": "wav",
            "language": request.language,
            "instructions": _escaped(request.instruction.strip()) or None,
            "max_new_tokens": request.max_new_tokens,
            "seed": request.seed & MAX_SEED,
            **self.own_fields(request, warnings),
        }
        return {name: value for name, value in fields.items() if value is not None}

    def _reference(self, voice: Voice | None, warnings: list[str]) -> str | None:
        """Return the voice as the value of a ref_audio field."""
        if voice is None:
            return None
        if voice.audio.seconds > MAX_REFERENCE_SECONDS:
            warnings.append(f"{voice.name} was cut to the {MAX_REFERENCE_SECONDS:g} s that are sent to a server.")
        if voice.audio not in self._data_urls:
            audio = conform(_with_allowed_length(voice.audio), *self.model.output)
            self._data_urls[voice.audio] = wav.data_url(audio)
        return self._data_urls[voice.audio]

    def _ignored(self, what: Field | str, reason: str) -> Message:
        return Message("{what} was ignored: {server} {reason}.", what=what, server=self.title, reason=reason)


class SGLang(Dialect):
    title = "SGLang-Omni"
    serves = (catalog.TTS, catalog.TTS_V15, catalog.LOCAL_V15)
    steps_header = "X-Completion-Tokens"
    # For a Delay model it refuses any other language.
    DELAY_LANGUAGES = "Chinese English Japanese Korean German French Russian Portuguese Spanish Italian".split()  # noqa: SIM905
    MIN_TOP_P = 1e-6

    def abilities(self, model: ModelInfo) -> Ability:
        return Ability.CLONE | Ability.DURATION | Ability.LANGUAGE_TAG | Ability.INSTRUCTION

    def own_fields(self, request: Request, warnings: list[str]) -> Body:
        voice = next(filter(None, request.voices), None)
        fields: Body = {"ref_audio": self._reference(voice, warnings), "token_count": request.target_frames}
        if request.language and self._refuses_language(request.language):
            warnings.append(self._ignored(Field("language"), f"refuses {request.language} for this model"))
            fields["language"] = None
        if request.sampling is not None and request.sampling != self.model.sampling:
            fields |= self._sampling_fields(request.sampling, warnings)
        return fields

    def was_cut(self, request: Request, reply: Reply, steps: int) -> bool:
        if "X-Finish-Reason" in reply.headers:  # a proxy may drop it
            return reply.headers["X-Finish-Reason"] == "length"
        return steps >= request.max_new_tokens

    def _refuses_language(self, language: str) -> bool:
        return self.model.family == "delay" and language not in self.DELAY_LANGUAGES

    def _sampling_fields(self, sampling: Sampling, warnings: list[str]) -> Body:
        warnings.append(
            Message(
                "{server} applies {temperature}, {top_p} and {top_k} to the choice of when to stop as well.",
                server=self.title,
            )
        )
        # The server refuses 0 for these two, so it gets the values that have the same effect.
        top_p = max(sampling.top_p, self.MIN_TOP_P)
        repetition_penalty = sampling.repetition_penalty or 1.0
        return asdict(replace(sampling, top_p=top_p, repetition_penalty=repetition_penalty))


class VLLM(Dialect):
    title = "vLLM-Omni"
    serves = (
        catalog.TTS,
        catalog.TTSD,
        catalog.VOICE_GENERATOR,
        catalog.SOUND_EFFECT,
        catalog.TTS_V15,
        catalog.LOCAL_V15,
        catalog.NANO,
        catalog.REALTIME,
    )
    steps_header = "X-VLLM-OMNI-OUTPUT-TOKENS"
    MAX_INSTRUCTION_CHARS = 500
    MAX_POSITIONS = 4096  # the prompt and the take together: max_model_len in all of its MOSS deploy files
    MAX_TEMPLATE_POSITIONS = 128  # the fixed part of a prompt
    BYTES_PER_TEXT_TOKEN = 3  # one Chinese character; English has about 4

    def abilities(self, model: ModelInfo) -> Ability:
        by_task = {
            "speech": Ability.CLONE | Ability.LANGUAGE_TAG,
            "dialogue": Ability.CLONE | Ability.LANGUAGE_TAG | Ability.SEVERAL_VOICES,
            "design": Ability.INSTRUCTION | Ability.LANGUAGE_TAG,
            "sound": Ability.SOUND,
        }
        abilities = Ability(0)
        for task in model.tasks:
            abilities |= by_task[task]
        if model.family == "local15":
            abilities |= Ability.CONTINUE
        return abilities

    def own_fields(self, request: Request, warnings: list[str]) -> Body:
        self._check_settings(request, warnings)
        if request.task == "sound" and self.model.can(Ability.SOUND):
            return self._sound_fields(request)
        if request.prefix is not None:
            return {
                "ref_audio": self._reference(request.prefix, warnings),
                "ref_text": _escaped(request.prefix.transcript),
            }
        return self._voice_fields(request, warnings)

    def was_cut(self, request: Request, reply: Reply, steps: int) -> bool:
        """The reply gives neither the reason for the ending nor the prompt's length, so the length is estimated."""
        if steps >= request.max_new_tokens:
            return True
        if steps > self.MAX_POSITIONS:  # this server's limit was raised
            return False
        return steps + self._prompt_positions(request, reply) >= self.MAX_POSITIONS

    def _prompt_positions(self, request: Request, reply: Reply) -> int:
        """Estimate the prompt's length, on the high side: a needless warning is better than lost words."""
        text = request.text + request.instruction
        recordings = [voice for voice in request.voices[:2] if voice]
        if request.prefix is not None:
            text += request.prefix.transcript
            recordings = [request.prefix]
        estimated_tokens = len(text.encode(errors="replace")) // self.BYTES_PER_TEXT_TOKEN
        positions = self.MAX_TEMPLATE_POSITIONS + max(estimated_tokens, reply.count("X-VLLM-OMNI-INPUT-TEXT-TOKENS"))
        for recording in recordings:
            seconds = min(recording.audio.seconds, MAX_REFERENCE_SECONDS)
            positions += math.ceil(seconds * self.model.frame_rate) + delay_steps(self.model)
        return positions

    def _check_settings(self, request: Request, warnings: list[str]) -> None:
        if request.sampling not in (None, self.model.sampling):
            reason = Message("has its own {temperature}, {top_p}, {top_k} and {repetition_penalty}")
            warnings.append(self._ignored("Sampling", reason))
        if self.model.family == "delay":
            warnings.append(self._ignored(Field("seed"), "does not use it for this model's audio"))
        if len(request.instruction) > self.MAX_INSTRUCTION_CHARS:
            raise InputError(
                Message(
                    "{instruction} is longer than the {count} characters of {server}. Shorten it.",
                    count=self.MAX_INSTRUCTION_CHARS,
                    server=self.title,
                )
            )

    def _sound_fields(self, request: Request) -> Body:
        fields: Body = {"input": "", "ambient_sound": _escaped(request.text.strip())}
        if request.target_frames:
            # The server rounds down to whole frames, so the extra half keeps it from losing one.
            fields["duration_seconds"] = (request.target_frames + 0.5) / FRAMES_PER_SECOND
        return fields

    def _voice_fields(self, request: Request, warnings: list[str]) -> Body:
        first, second = (*request.voices, None, None)[:2]
        if first is None and self.model.can(Ability.CLONE) and not request.instruction:
            raise InputError(
                f"{self.title} speaks only in a cloned voice. Give it a reference, or each character a voice."
            )
        if first is not None and second is None and self._has_second_speaker(request):
            warnings.append(
                f"[S2] has no reference, so {self.title} gives it the voice of [S1]. Give [S2] a reference of its own."
            )
        for voice in filter(None, request.voices[2:]):
            warnings.append(self._ignored(voice.name, "takes two references at most"))
        return {"ref_audio": self._reference(first, warnings), "ref_audio_2": self._reference(second, warnings)}

    def _has_second_speaker(self, request: Request) -> bool:
        if request.task != "dialogue" or not self.model.can(Ability.SEVERAL_VOICES):
            return False
        return 2 in dialogue.speakers(dialogue.tidy_tags(request.text, request.normalize))


class Mosstts(Dialect):
    """Our own server takes the request as it is, so the model speaks there just as it does here."""

    title = "mosstts serve"
    serves = catalog.MODELS
    steps_header = take_json.STEPS_HEADER
    route = take_json.ROUTE

    def abilities(self, model: ModelInfo) -> Ability:
        return model.abilities & ~Ability.CONVERT

    def body(self, request: Request, warnings: list[str]) -> Body:
        return self.own_fields(request, warnings)

    def own_fields(self, request: Request, warnings: list[str]) -> Body:
        voices = tuple(map(self._conformed, request.voices))
        return take_json.request_to_json(replace(request, voices=voices, prefix=self._conformed(request.prefix)))

    def was_cut(self, request: Request, reply: Reply, steps: int) -> bool:
        return reply.headers.get(take_json.ENDING_HEADER) == "length"

    def _conformed(self, voice: Voice | None) -> Voice | None:
        return voice and replace(voice, audio=conform(voice.audio, *self.model.output))


DIALECTS: dict[str, type[Dialect]] = {"sglang-omni": SGLang, "vllm-omni": VLLM, "mosstts": Mosstts}


def delay_steps(model: ModelInfo) -> int:
    """Return how many more steps than frames the model needs. The delay pattern adds one for each codebook."""
    if model.family != "delay":
        return 0
    return model.signs.codebooks or 0


def _escaped(text: str) -> str:
    """Put a space into each spelling of a control, so that the server reads it as text."""
    return CONTROL_OPENING.sub(r"\g<0> ", text)


def _with_allowed_length(audio: Audio) -> Audio:
    """Cut a reference that is too long for a server, and pad one that is too short with silence."""
    max_samples = round(MAX_REFERENCE_SECONDS * audio.rate)
    audio = Audio(audio.samples[:, :max_samples], audio.rate)
    return pad(audio, 0, max(0.0, MIN_REFERENCE_SECONDS - audio.seconds))
