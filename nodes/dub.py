"""MOSS-TTS Dub."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .. import mosstts
from ..mosstts import Request, Voice
from ..utils import folders
from ..utils.audio_utils import ComfyAudio, chosen_voice, to_audio
from ..utils.file_state import library_state
from . import widgets
from .base import SpeechNode

if TYPE_CHECKING:
    from ..mosstts import Engine, Rendering


class MossTTSDub(SpeechNode):
    DESCRIPTION = "Speaks subtitles at their times, ready to join to the video."
    OPTION_INPUTS = (*SpeechNode.OPTION_INPUTS, "cast", "background")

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
                **widgets.directing(with_speed=False),
            },
            "hidden": widgets.HIDDEN,
        }

    @classmethod
    def IS_CHANGED(cls, subtitles: str | None = None, **_: Any) -> str:
        return library_state(subtitles)

    def request(
        self, warnings: list[str], subtitles: str, voice: Voice | None = None, reference_audio: ComfyAudio | None = None
    ) -> Request:
        return Request(subtitles, voices=(chosen_voice(voice, reference_audio, warnings),))

    def render(self, engine: Engine, request: Request, **options: Any) -> Rendering:
        warnings: list[str] = []
        if options.get("background") is not None:
            options["background"] = to_audio(options["background"], "background", warnings)
        rendering = mosstts.render_dub(engine, request, library=folders.voice_library(), **options)
        return rendering.with_warnings(warnings)
