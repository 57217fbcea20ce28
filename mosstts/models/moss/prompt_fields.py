"""A request as the values of a prompt's fields, whichever family writes the prompt."""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch

from ...core.types import Audio, Request
from ...engine.model_info import Ability, ModelInfo
from ...text import dialogue


@dataclass(frozen=True)
class PromptFields:
    """A field that is None is spelled `None` in the prompt, as in the official code."""

    text: str | None = None
    references: tuple[Audio | None, ...] = ()  # by speaker; empty if no speaker has one
    prefix: Audio | None = None
    instruction: str | None = None
    frames: int | None = None
    sound: str | None = None
    language: str | None = None

    @classmethod
    def of(cls, request: Request, model: ModelInfo) -> PromptFields:
        fields = cls(
            references=_references(request),
            prefix=request.prefix.audio if request.prefix else None,
            instruction=request.instruction.strip() or None,
            frames=request.target_frames,
            language=request.language,
        )
        if request.task == "sound" and model.can(Ability.SOUND):
            return replace(fields, sound=request.text.strip())
        if request.task == "dialogue":
            return fields._with_dialogue(request)
        transcript = request.prefix.transcript if request.prefix else ""
        return replace(fields, text=transcript + request.text)

    def settings_text(self, with_scene: bool = False) -> str:
        """The part of the user's message between the references and the text."""
        values = {
            "Instruction": self.instruction,
            "Tokens": self.frames,
            "Quality": None,
            "Sound Event": None,
            "Ambient Sound": self.sound,
            "Language": self.language,
        }
        if with_scene:
            values["Scene"] = None
        lines = [f"\n- {name}:\n{value}" for name, value in values.items()]
        return "".join(lines) + "\n- Text:\n"

    def _with_dialogue(self, request: Request) -> PromptFields:
        """References that have a transcript are also continued, which the makers advise."""
        clean = dialogue.normalize if request.normalize and not request.verbatim else str.strip
        script = clean(request.text.strip())
        fields = replace(self, text=script)
        if self.references:
            padded = self.references + (None,) * request.speaker_count
            fields = replace(fields, references=padded[: request.speaker_count])

        transcripts = {}
        recordings = []
        for speaker, voice in enumerate(request.voices, 1):
            if voice and voice.transcript.strip():
                transcripts[speaker] = voice.transcript
                recordings.append(voice.audio)
        if not recordings:
            return fields
        prefix = Audio(torch.cat([audio.samples for audio in recordings], 1), recordings[0].rate)
        return replace(fields, text=clean(dialogue.after_transcripts(script, transcripts)), prefix=prefix)


def _references(request: Request) -> tuple[Audio | None, ...]:
    if not any(request.voices):
        return ()
    return tuple(voice.audio if voice else None for voice in request.voices)
