"""MOSS-TTS Convert Voice."""

from typing import Any

from .. import mosstts
from ..mosstts import InputError, Voice
from ..mosstts.core.messages import Message
from ..utils import backend, canvas
from ..utils.audio_utils import ComfyAudio, chosen_voice, to_audio, to_comfy
from ..utils.constants import CATEGORY
from ..utils.pipe import Pipe
from . import widgets


class MossTTSConvertVoice:
    DESCRIPTION = "Says a recording again in another voice, with its words and timing. For Chatterbox and CosyVoice3."
    CATEGORY = CATEGORY
    FUNCTION = "convert"
    RETURN_TYPES = ("AUDIO", "STRING")
    RETURN_NAMES = ("audio", "report")
    OUTPUT_TOOLTIPS = ("The recording in the new voice, as 24 kHz mono.", "The model, the speed and any warnings.")

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {
            "required": {
                **widgets.pipe(),
                "audio": widgets.socket("AUDIO", "The speech to convert, of any length up to 6 hours."),
                **widgets.seed(),
            },
            "optional": {**widgets.reference_audio(), **widgets.voice()},
            "hidden": widgets.HIDDEN,
        }

    def convert(
        self,
        moss_pipe: Pipe,
        audio: ComfyAudio | None,
        seed: int,
        reference_audio: ComfyAudio | None = None,
        voice: Voice | None = None,
        node_id: str | None = None,
    ) -> dict[str, Any]:
        if audio is None:
            raise InputError(Message("{audio} holds nothing; a video may have no sound. Connect a recording."))
        warnings: list[str] = []
        recording = to_audio(audio, "audio", warnings)
        voice = chosen_voice(voice, reference_audio, warnings)
        with backend.NodeProgress(node_id, warnings) as on_progress:
            result = mosstts.convert_voice(moss_pipe.model, recording, voice, seed=seed, on_progress=on_progress)
        result = result.with_warnings(warnings)
        return canvas.node_result((to_comfy(result.audio), result.report), result.warnings, result.summary)
