"""MOSS-TTS Voice Design."""

from typing import Any

from ..mosstts import Request, Sampling
from . import widgets
from .base import SpeechNode


class MossTTSVoiceDesign(SpeechNode):
    DESCRIPTION = "Speaks a text in a voice that you describe in words. Made for MOSS-VoiceGenerator."
    SAMPLING = Sampling(temperature=1.5, top_p=0.6, top_k=50, repetition_penalty=1.1)

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {
            "required": {
                **widgets.pipe(),
                "text": widgets.text("The words to speak.", "What to say"),
                "instruction": widgets.text("The voice: its age, sex, mood, pace and accent.", "The voice, in words"),
                **widgets.sampling(cls.SAMPLING),
            },
            "optional": {
                **widgets.mode(),
                **widgets.language(),
                **widgets.handles(),
                **widgets.long_form(),
                **widgets.directing(),
            },
            "hidden": widgets.HIDDEN,
        }

    def request(self, warnings: list[str], text: str, instruction: str) -> Request:
        return Request(text, task="design", instruction=instruction)
