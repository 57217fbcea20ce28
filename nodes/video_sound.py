"""MOSS-TTS Video Sound."""

from typing import Any

from ..mosstts import InputError
from ..mosstts.core.cues import clock
from ..mosstts.core.messages import Message
from ..utils import backend, canvas, videos
from ..utils.audio_utils import to_comfy
from ..utils.constants import CATEGORY
from . import widgets


class MossTTSVideoSound:
    DESCRIPTION = "Takes a video's sound without loading its frames, so that a whole film fits in memory."
    CATEGORY = CATEGORY
    FUNCTION = "read"
    RETURN_TYPES = ("AUDIO",)
    RETURN_NAMES = ("audio",)
    OUTPUT_TOOLTIPS = ("The default track, in step with the picture.",)

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {"required": {"video": widgets.socket("VIDEO", "From Load Video.")}, "hidden": widgets.HIDDEN}

    def read(self, video: Any, node_id: str | None = None) -> dict[str, Any]:
        warnings: list[str] = []
        soundtrack = videos.to_video(video, warnings).soundtrack()
        if soundtrack is None:
            raise InputError(Message("{video} has no sound. Choose a video that has some."))
        with backend.NodeProgress(node_id, warnings) as on_progress:
            audio = soundtrack.read(on_progress=on_progress)
        summary = f"Length: {clock(audio.seconds)} at {audio.rate} Hz"
        return canvas.node_result((to_comfy(audio),), [*warnings, *soundtrack.warnings], summary)
