"""MOSS-TTS Sound Effect."""

from typing import Any

from ..mosstts import Request, Sampling
from . import widgets
from .base import GeneratingNode


class MossTTSSoundEffect(GeneratingNode):
    DESCRIPTION = "Makes a sound or an ambience from its description. Made for the SoundEffect models."
    SAMPLING = Sampling(1.5, 0.6, 50, 1.2)

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {
            "required": {
                **widgets.pipe(),
                "ambient_sound": widgets.text("The sound, in English or Chinese.", "The sound, in words"),
                "duration_seconds": widgets.number(5.0, 0.5, 60.0, 0.1, "The length to aim for."),
                **widgets.sampling(cls.SAMPLING),
            },
            "optional": {**widgets.mode(), **widgets.handles()},
            "hidden": widgets.HIDDEN,
        }

    def request(self, warnings: list[str], ambient_sound: str, duration_seconds: float) -> Request:
        return Request(ambient_sound, task="sound", seconds=duration_seconds)
