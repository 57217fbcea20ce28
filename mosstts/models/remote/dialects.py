"""What each server makes of a request, as read in sglang-omni 0.1.9 and vllm-omni 0.30.0.

Both drop an unknown field in silence, so whatever one cannot use is left out here, with a warning.
"""

import base64
import io
import re
import wave
from abc import ABC, abstractmethod
from dataclasses import asdict, replace
from typing import Any
from weakref import WeakKeyDictionary

from ...audio.signal import conform, pad
from ...core.errors import InputError
from ...core.types import FRAMES_PER_SECOND, Audio, Request, Voice
from ...engine import catalog
from ...engine.catalog import Ability, ModelInfo
from ...text import dialogue

SHORTEST_REFERENCE, LONGEST_REFERENCE = 1.0, 30.0
MAX_SEED = 2**63 - 1
# What a server's tokenizer or template would take for a control: <|im_end|>, <user_inst>, ${token:9}, {text}.
CONTROL_OPENING = re.compile(r"<(?=\||/?user_inst)|\{(?=\w+[}:])")

Body = dict[str, Any]


class Dialect(ABC):
    title: str
    serves: tuple[ModelInfo, ...]

    def __init__(self, model: ModelInfo) -> None:
        self.model = replace(
            model, label=f"{model.label} on {self.title}", abilities=model.abilities & self.abilities(model)
        )
        self._references: WeakKeyDictionary[Audio, str] = WeakKeyDictionary()

    @abstractmethod
    def abilities(self, model: ModelInfo) -> Ability:
        """Those that the server passes on."""

    @abstractmethod
    def own_fields(self, request: Request, warnings: list[str]) -> Body: ...

    def body(self, request: Request, warnings: list[str]) -> Body:
        """`request` is fitted to `model` already."""
        cleans = request.task == "dialogue" and request.normalize and not request.verbatim
        fields = {
            "input": _as_text(dialogue.normalize(request.text) if cleans else request.text),
            "response_format": "wav",
            "language": request.language,
            "instructions": _as_text(request.instruction.strip()) or None,
            "max_new_tokens": request.max_new_tokens,
            "seed": request.seed & MAX_SEED,
            **self.own_fields(request, warnings),
        }
        return {name: value for name, value in fields.items() if value is not None}

    def reference(self, voice: Voice | None, warnings: list[str]) -> str | None:
        if voice is None:
            return None
        if voice.audio.seconds > LONGEST_REFERENCE:
            warnings.append(f"{voice.name} was cut to the {LONGEST_REFERENCE:g} s that are sent to a server.")
        if voice.audio not in self._references:
            audio = Audio(voice.audio.samples[:, : round(LONGEST_REFERENCE * voice.audio.rate)], voice.audio.rate)
            audio = conform(pad(audio, 0, max(0.0, SHORTEST_REFERENCE + 0.01 - audio.seconds)), *self.model.output)
            self._references[voice.audio] = f"data:audio/wav;base64,{base64.b64encode(_wav(audio)).decode()}"
        return self._references[voice.audio]

    def ignored(self, name: str, reason: str) -> str:
        return f"{name} was ignored: {self.title} {reason}."


class SGLang(Dialect):
    title = "SGLang-Omni"
    serves = (catalog.TTS, catalog.TTS_V15, catalog.LOCAL_V15)
    DELAY_LANGUAGES = "Chinese English Japanese Korean German French Russian Portuguese Spanish Italian".split()  # noqa: SIM905

    def abilities(self, model: ModelInfo) -> Ability:
        return Ability.CLONE | Ability.DURATION | Ability.LANGUAGE_TAG | Ability.INSTRUCTION

    def own_fields(self, request: Request, warnings: list[str]) -> Body:
        voice = next(filter(None, request.voices), None)
        fields: Body = {"ref_audio": self.reference(voice, warnings), "token_count": request.target_frames}
        if request.language and self.model.family == "delay" and request.language not in self.DELAY_LANGUAGES:
            warnings.append(self.ignored("language", f"refuses {request.language} for this model"))
            fields["language"] = None
        if (sampling := request.sampling) and sampling != self.model.sampling:
            warnings.append(f"{self.title} applies temperature, top_p and top_k to the choice of when to stop as well.")
            usable = replace(
                sampling, top_p=max(sampling.top_p, 1e-6), repetition_penalty=sampling.repetition_penalty or 1.0
            )
            fields |= asdict(usable)
        return fields


class VLLM(Dialect):
    title = "vLLM-Omni"
    serves = tuple(m for m in catalog.MODELS if m not in (catalog.LOCAL, catalog.SOUND_EFFECT_V2, catalog.DEMO))
    LONGEST_INSTRUCTION = 500

    def abilities(self, model: ModelInfo) -> Ability:
        by_task = {
            "speech": Ability.CLONE | Ability.LANGUAGE_TAG,
            "dialogue": Ability.CLONE | Ability.LANGUAGE_TAG | Ability.SEVERAL_VOICES,
            "design": Ability.INSTRUCTION | Ability.LANGUAGE_TAG,
            "sound": Ability.SOUND,
        }
        found = Ability.CONTINUE if model.family == "local15" else Ability(0)
        for task in model.tasks:
            found |= by_task[task]
        return found

    def own_fields(self, request: Request, warnings: list[str]) -> Body:
        if request.sampling not in (None, self.model.sampling):
            warnings.append(self.ignored("Sampling", "has its own temperature, top_p, top_k and repetition_penalty"))
        if self.model.family == "delay":
            warnings.append(self.ignored("seed", "does not use it for this model's audio"))
        if len(request.instruction) > self.LONGEST_INSTRUCTION:
            raise InputError(
                f"instruction is longer than the {self.LONGEST_INSTRUCTION} characters of {self.title}. Shorten it."
            )
        if request.task == "sound" and self.model.can(Ability.SOUND):
            seconds = request.target_frames and (request.target_frames + 0.5) / FRAMES_PER_SECOND
            return {"input": "", "ambient_sound": _as_text(request.text.strip()), "duration_seconds": seconds}
        if request.prefix is not None:
            return {
                "ref_audio": self.reference(request.prefix, warnings),
                "ref_text": _as_text(request.prefix.transcript),
            }
        first, second = (*request.voices, None, None)[:2]
        if first is None and self.model.can(Ability.CLONE) and not request.instruction:
            raise InputError(
                f"{self.title} speaks only in a cloned voice. Give it a reference, or each character a voice."
            )
        warnings += [self.ignored(voice.name, "takes two references at most") for voice in request.voices[2:] if voice]
        return {"ref_audio": self.reference(first, warnings), "ref_audio_2": self.reference(second, warnings)}


DIALECTS: dict[str, type[Dialect]] = {"sglang-omni": SGLang, "vllm-omni": VLLM}


def _as_text(text: str) -> str:
    return CONTROL_OPENING.sub(r"\g<0> ", text)


def _wav(audio: Audio) -> bytes:
    data = io.BytesIO()
    with wave.open(data, "wb") as file:
        file.setparams((len(audio.samples), 2, audio.rate, 0, "NONE", ""))
        file.writeframes((audio.samples.T.clamp(-1, 1) * 32767).round().short().contiguous().numpy().tobytes())
    return data.getvalue()
