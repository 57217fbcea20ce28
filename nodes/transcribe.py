"""The node MOSS-TTS Transcribe, which makes timed subtitles from a recording."""

from typing import Any

from ..mosstts import InputError
from ..mosstts.core.messages import Message
from ..mosstts.core.types import Listener
from ..mosstts.text import languages
from ..utils import backend, canvas
from ..utils.audio_utils import ComfyAudio, to_audio
from ..utils.constants import AUTO, CATEGORY
from . import widgets
from .base import SpeechNode


class MossTTSTranscribe:
    DESCRIPTION = "Writes down what a recording or a video says, as timed subtitles that Dub can speak."
    CATEGORY = CATEGORY
    FUNCTION = "transcribe"
    RETURN_TYPES = ("STRING", "STRING")
    RETURN_NAMES = ("subtitles", "text")
    OUTPUT_TOOLTIPS = ("The words with their times, as SRT.", "The words alone.")
    VALIDATE_INPUTS = SpeechNode.VALIDATE_INPUTS

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {
            "required": {
                "listener": widgets.listener("Whisper, from MOSS-TTS Listener. A larger one makes fewer mistakes."),
                "audio": widgets.socket("AUDIO", "The recording, or a video's sound."),
            },
            "optional": {
                "language": widgets.choice([AUTO, *languages.ALL], "The language that is spoken. auto finds it out.")
            },
            "hidden": widgets.HIDDEN,
        }

    def transcribe(
        self, listener: Listener, audio: ComfyAudio | None, language: str = AUTO, node_id: str | None = None
    ) -> dict[str, Any]:
        from ..mosstts.listening.transcription import transcribe

        if audio is None:
            raise InputError(Message("{audio} holds nothing; a video may have no sound. Connect a recording."))
        warnings: list[str] = []
        recording = to_audio(audio, "audio", warnings)
        with backend.NodeProgress(node_id, warnings) as on_progress:
            transcript = transcribe(listener, recording, language=language, on_progress=on_progress)
        return canvas.node_result((transcript.subtitles, transcript.text), warnings, transcript.summary)
