"""MOSS-TTS Generate."""

from dataclasses import replace
from typing import Any

from ..mosstts import Request, Voice
from ..mosstts.core.messages import Message
from ..mosstts.core.types import MAX_TOKENS
from ..mosstts.engine.model_info import Ability, ModelInfo
from ..utils.audio_utils import ComfyAudio, chosen_voice, to_voice
from ..utils.pipe import Pipe
from . import widgets
from .base import SpeechNode, manner_fields


class MossTTSGenerate(SpeechNode):
    DESCRIPTION = "Speaks a text: in any voice, in a cloned one, or as the continuation of a recording."

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        duration = {
            "enable_duration_control": widgets.switch(False, "Ask the model for the length in duration_tokens."),
            "duration_tokens": widgets.integer(325, 1, MAX_TOKENS, "The length to aim for. 12.5 make a second."),
        }
        rarely_used = {
            "prefix_text": widgets.line("The words spoken in prefix_audio."),
            "n_vq_for_inference": widgets.integer(
                0, 0, 32, "On Local 1.7B, fewer codebooks are faster and rougher. 0 is all of them."
            ),
        }
        reference_text = "The words spoken in the reference, with which CosyVoice3 copies its manner too."
        return {
            "required": {
                **widgets.pipe(),
                "text": widgets.text("The words to speak: a sentence or a book. [pause 2s] is silence.", "What to say"),
                **widgets.sampling(cls.SAMPLING),
                **widgets.advanced(duration),
            },
            "optional": {
                **widgets.reference_audio(),
                **widgets.mode(),
                **widgets.language(),
                "prefix_audio": widgets.socket("AUDIO", "A recording to continue. The result holds only the new part."),
                **widgets.advanced(rarely_used),
                **widgets.handles(),
                **widgets.voice(),
                **widgets.long_form(),
                **widgets.directing(),
                **widgets.quote_voice(),
                **widgets.advanced({"reference_text": widgets.line(reference_text)}),
                **widgets.manner(),
            },
            "hidden": widgets.HIDDEN,
        }

    def generate(self, moss_pipe: Pipe, **inputs: Any) -> dict[str, Any]:
        return super().generate(moss_pipe, model=moss_pipe.model.info, **inputs)

    def request(
        self,
        warnings: list[str],
        model: ModelInfo,
        text: str,
        enable_duration_control: bool,
        duration_tokens: int,
        reference_audio: ComfyAudio | None = None,
        prefix_audio: ComfyAudio | None = None,
        prefix_text: str = "",
        n_vq_for_inference: int = 0,
        voice: Voice | None = None,
        reference_text: str = "",
        **manner: Any,
    ) -> Request:
        if prefix_text.strip() and prefix_audio is None:
            warnings.append(Message("{prefix_text} was ignored: there is no {prefix_audio}."))
        voice = chosen_voice(voice, reference_audio, warnings)
        if reference_text.strip():
            voice = _with_transcript(voice, reference_text.strip(), model, warnings)
        return Request(
            text,
            voices=(voice,),
            prefix=to_voice(prefix_audio, "prefix_audio", prefix_text, warnings),
            frames=duration_tokens if enable_duration_control else None,
            codebooks=n_vq_for_inference or None,
            **manner_fields(**manner),
        )


def _with_transcript(voice: Voice | None, transcript: str, model: ModelInfo, warnings: list[str]) -> Voice | None:
    if voice is None:
        warnings.append(Message("{reference_text} was ignored: there is no {reference_audio}."))
    elif not model.can(Ability.TRANSCRIPT):
        template = "{reference_text} was ignored: {model} clones from the recording alone."
        warnings.append(Message(template, model=model.label))
    else:
        return replace(voice, transcript=transcript)
    return voice
