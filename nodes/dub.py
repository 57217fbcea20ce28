"""MOSS-TTS Dub."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from .. import mosstts
from ..mosstts import Request, Voice
from ..mosstts.core.types import DEFAULT_DUCK_DB, DUB_PACES, MAX_DUCK_DB
from ..utils import backend, folders, videos
from ..utils.audio_utils import ComfyAudio, chosen_voice, to_audio
from ..utils.file_state import library_state
from . import widgets
from .base import SpeechNode, manner_fields

if TYPE_CHECKING:
    from ..mosstts import Engine, Rendering


class MossTTSDub(SpeechNode):
    DESCRIPTION = "Speaks subtitles at their times, and puts the speech under a video's untouched picture."
    RETURN_TYPES = (*SpeechNode.RETURN_TYPES, "VIDEO")
    RETURN_NAMES = (*SpeechNode.RETURN_NAMES, "video")
    OUTPUT_TOOLTIPS = (*SpeechNode.OUTPUT_TOOLTIPS, "The video's own picture with the new sound, for Save Video.")
    OPTION_INPUTS = (*SpeechNode.OPTION_INPUTS, "cast", "background", "pace", "duck", "video", "mute_video")

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        pace = "natural hurries a line only if it would run into the next. fill stretches each line to its cue."
        duck = "How many dB the background goes down during each cue. 60 silences it."
        video = "Its picture is copied. Its sound is the background, unless another is connected."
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
                **widgets.advanced({"pace": widgets.choice(DUB_PACES, pace)}),
                "duck": widgets.number(DEFAULT_DUCK_DB, 0.0, MAX_DUCK_DB, 1.0, duck),
                "video": widgets.socket("VIDEO", video),
                "mute_video": widgets.switch(False, "Drops the video's own sound, and with it the old voices."),
                **widgets.manner(),
            },
            "hidden": widgets.HIDDEN,
        }

    @classmethod
    def IS_CHANGED(cls, subtitles: str | None = None, **_: Any) -> str:
        return library_state(subtitles)

    def request(
        self,
        warnings: list[str],
        subtitles: str,
        voice: Voice | None = None,
        reference_audio: ComfyAudio | None = None,
        **manner: Any,
    ) -> Request:
        return Request(subtitles, voices=(chosen_voice(voice, reference_audio, warnings),), **manner_fields(**manner))

    def render(self, engine: Engine, request: Request, **options: Any) -> Rendering:
        warnings: list[str] = []
        if options.get("background") is not None:
            options["background"] = to_audio(options["background"], "background", warnings)
        video = options.pop("video", None)
        if video is not None:
            video = videos.to_video(video, warnings)
            videos.require_savable(video)
        rendering = mosstts.render_dub(engine, request, library=folders.voice_library(), video=video, **options)
        if video is not None and not rendering.is_plan:
            rendering = replace(rendering, video=videos.with_sound(video, rendering.audio, options["on_progress"]))
        return rendering.with_warnings(warnings)

    def outputs(self, rendering: Rendering) -> dict[str, Any]:
        if rendering.video is not None:
            video = rendering.video
        elif rendering.is_plan:
            video = backend.blocker()
        else:
            video = backend.blocker("MOSS-TTS Dub has no video to give. Connect Load Video to its video input.")
        return super().outputs(rendering) | {"video": video}
