"""MOSS-TTS Sound Effect."""

from typing import Any

from ..mosstts import Request, Sampling
from ..mosstts.core.types import MAX_DIFFUSION_STEPS, MAX_GUIDANCE
from . import widgets
from .base import GeneratingNode


class MossTTSSoundEffect(GeneratingNode):
    DESCRIPTION = "Makes a sound or an ambience from its description. Made for the SoundEffect models."
    SAMPLING = Sampling(temperature=1.5, top_p=0.6, top_k=50, repetition_penalty=1.2)

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        diffusion = {
            "steps": widgets.integer(
                Request.steps, 1, MAX_DIFFUSION_STEPS, "For v2.0: fewer steps are faster and rougher."
            ),
            "guidance": widgets.number(
                Request.guidance,
                1.0,
                MAX_GUIDANCE,
                0.1,
                "For v2.0: how closely to follow the text. 1 is fastest.",
            ),
            "negative_prompt": widgets.line("For v2.0: what the sound should not have."),
        }
        return {
            "required": {
                **widgets.pipe(),
                "ambient_sound": widgets.text("The sound, in English or Chinese.", "The sound, in words"),
                "duration_seconds": widgets.number(
                    5.0, 0.5, 60.0, 0.1, "The length: exact in auto, and only aimed at in a single take."
                ),
                **widgets.sampling(cls.SAMPLING),
            },
            "optional": {
                **widgets.mode(),
                **widgets.advanced(diffusion),
                **widgets.handles(),
                "loop": widgets.switch(False, "Fade the end into the start, so that the clip repeats without a click."),
            },
            "hidden": widgets.HIDDEN,
        }

    def request(self, warnings: list[str], ambient_sound: str, duration_seconds: float, **diffusion: Any) -> Request:
        return Request(ambient_sound, task="sound", seconds=duration_seconds, **diffusion)
