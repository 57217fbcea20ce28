"""MOSS-TTS Dub."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .. import mosstts
from ..mosstts import Request, Voice
from ..utils import folders
from ..utils.audio_utils import ComfyAudio, one_voice, to_voice
from . import widgets
from .base import SpeechNode

if TYPE_CHECKING:
    from ..mosstts import Engine, Rendering


class MossTTSDub(SpeechNode):
    DESCRIPTION = "Speaks subtitles at their times, ready to join to the video."
    RENDER_INPUTS = ("cast", "background")

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {
            "required": {
                **widgets.pipe(),
                "subtitles": widgets.text("SRT, VTT or ASS. Paste it, or connect MOSS-TTS Load Text.", "Subtitles"),
                **widgets.sampling(cls.SAMPLING),
            },
            "optional": {
                **widgets.voice(),
                **widgets.reference_audio(),
                **widgets.cast(),
                **widgets.language(),
                **widgets.long_form(),
                "background": widgets.socket("AUDIO", "It is turned down under the speech, and sets the length."),
            },
            "hidden": widgets.HIDDEN,
        }

    @classmethod
    def IS_CHANGED(cls, subtitles: str | None = None, **_: Any) -> str:
        return folders.library_state(subtitles)

    def request(
        self, warnings: list[str], subtitles: str, voice: Voice | None = None, reference_audio: ComfyAudio | None = None
    ) -> Request:
        return Request(subtitles, voices=(one_voice(voice, reference_audio, warnings),))

    def render(self, engine: Engine, request: Request, **options: Any) -> Rendering:
        warnings: list[str] = []
        background = to_voice(options.pop("background", None), "background", "", warnings)
        options |= {"library": folders.voice_library(), "background": background and background.audio}
        return mosstts.render_dub(engine, request, **options).with_warnings(warnings)
