"""A request as the values of a prompt's fields, whichever family writes the prompt."""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch

from ...core.types import Audio, Request, Voice
from ...engine.catalog import Ability, ModelInfo
from ...text import dialogue


@dataclass(frozen=True)
class Turn:
    text: str | None = None
    references: tuple[Audio | None, ...] = ()  # by speaker; empty without any audio
    prefix: Audio | None = None
    instruction: str | None = None
    frames: int | None = None
    sound: str | None = None
    language: str | None = None

    @classmethod
    def of(cls, request: Request, model: ModelInfo) -> Turn:
        """All of the request's audio has the codec's rate and channels."""
        voices = request.voices if any(request.voices) else ()
        turn = cls(
            references=tuple(voice.audio if voice else None for voice in voices),
            prefix=request.prefix.audio if request.prefix else None,
            instruction=request.instruction.strip() or None,
            frames=request.target_frames,
            language=request.language,
        )
        if request.task == "sound" and model.can(Ability.SOUND):
            return replace(turn, sound=request.text.strip())
        if request.task == "dialogue":
            return turn._as_dialogue(request)
        return replace(turn, text=(request.prefix.transcript if request.prefix else "") + request.text)

    def fields(self, scene: bool = False) -> str:
        """The part of the user's message between the references and the text."""
        values = {
            "Instruction": self.instruction,
            "Tokens": self.frames,
            "Quality": None,
            "Sound Event": None,
            "Ambient Sound": self.sound,
            "Language": self.language,
            **({"Scene": None} if scene else {}),
        }
        return "".join(f"\n- {name}:\n{value}" for name, value in values.items()) + "\n- Text:\n"

    def _as_dialogue(self, request: Request) -> Turn:
        """References that have a transcript are also continued, which the makers advise."""
        clean = dialogue.normalize if request.normalize and not request.verbatim else str.strip
        script = clean(request.text.strip())
        references = (self.references + (None,) * request.speaker_count)[: request.speaker_count]
        turn = replace(self, text=script, references=references if self.references else ())
        spoken: dict[int, Voice] = {n: v for n, v in enumerate(request.voices, 1) if v and v.transcript.strip()}
        if not spoken:
            return turn
        recordings = [voice.audio for voice in spoken.values()]
        return replace(
            turn,
            text=clean(dialogue.after_transcripts(script, {n: voice.transcript for n, voice in spoken.items()})),
            prefix=Audio(torch.cat([audio.samples for audio in recordings], 1), recordings[0].rate),
        )
