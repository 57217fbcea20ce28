"""MOSS-TTS Voice, Save Voice and Load Voice."""

from dataclasses import replace
from typing import Any

from ..mosstts import InputError, Voice
from ..mosstts.core.types import Listener
from ..utils import backend, folders
from ..utils.audio_utils import ComfyAudio, to_comfy, to_voice
from ..utils.constants import CATEGORY, VOICE
from . import widgets

VOICE_TOOLTIP = "For Generate, Dub, Cast or Save Voice. It serves every model that clones."
NO_VOICES = "(no saved voices)"


class MossTTSVoice:
    DESCRIPTION = "Checks a recording for what makes clones fail, and prepares it as a voice."
    CATEGORY = CATEGORY
    FUNCTION = "prepare"
    RETURN_TYPES = (VOICE, "STRING")
    RETURN_NAMES = ("voice", "report")
    OUTPUT_TOOLTIPS = (VOICE_TOOLTIP, "What was found, and what was mended.")

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {
            "required": {"audio": widgets.socket("AUDIO", "10 to 20 s of one clear speaker.")},
            "optional": {
                "transcript": widgets.line("The words spoken in it. Cloning works without them."),
                "listener": widgets.listener("Writes the transcript, where that is empty."),
            },
            "hidden": widgets.HIDDEN,
        }

    def prepare(
        self, audio: ComfyAudio, transcript: str = "", listener: Listener | None = None, node_id: str | None = None
    ) -> dict[str, Any]:
        from ..mosstts.engine.validation import validate_voice
        from ..mosstts.voices.inspection import inspect

        warnings: list[str] = []
        if (voice := to_voice(audio, "The recording", transcript.strip(), warnings)) is None:
            raise InputError("audio holds nothing; a video may have no sound. Connect a recording.")
        validate_voice(voice)
        voice, notes = inspect(voice)
        if listener is not None and not voice.transcript:
            with backend.NodeProgress(node_id) as on_progress:
                voice = replace(voice, transcript=listener.hear(voice.audio, None, on_progress).text)
        summary = (
            f"Length: {voice.audio.seconds:.1f} s at {voice.audio.rate} Hz\nTranscript: {voice.transcript or 'none'}"
        )
        report = "\n".join([summary, *(f"Warning: {warning}" for warning in warnings + notes)])
        return backend.node_result((replace(voice, name="voice"), report), warnings + notes, summary)


class MossTTSSaveVoice:
    DESCRIPTION = "Keeps a voice in the library, as one file that serves every model and can be shared."
    CATEGORY = CATEGORY
    FUNCTION = "save"
    OUTPUT_NODE = True
    RETURN_TYPES = (VOICE,)
    RETURN_NAMES = ("voice",)
    OUTPUT_TOOLTIPS = (VOICE_TOOLTIP,)

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {
            "required": {
                "voice": widgets.socket(VOICE, "From MOSS-TTS Voice."),
                "name": widgets.line("A script's character of this name gets the voice. One that had it is kept too."),
            }
        }

    def save(self, voice: Voice, name: str) -> dict[str, Any]:
        library = folders.voice_library()
        warnings = library.save(voice, name)
        return backend.node_result((voice,), warnings, f"Saved as {library.path(name)}")


class MossTTSLoadVoice:
    DESCRIPTION = "Takes a voice from the library. Press R to list those that were saved since the page loaded."
    CATEGORY = CATEGORY
    FUNCTION = "load"
    RETURN_TYPES = (VOICE, "AUDIO")
    RETURN_NAMES = ("voice", "audio")
    OUTPUT_TOOLTIPS = (VOICE_TOOLTIP, "Its recording.")

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {"required": {"name": widgets.choice(folders.voice_library().names() or [NO_VOICES], "A saved voice.")}}

    @classmethod
    def VALIDATE_INPUTS(cls, name: str) -> bool:
        """The library, not the menu, says whether it has the name, in any case and with a plain message."""
        return True

    @classmethod
    def IS_CHANGED(cls, name: str | None = None) -> str:
        return folders.library_state(name)

    def load(self, name: str) -> tuple[Voice, dict[str, Any]]:
        voice = folders.voice_library().load(name)
        return voice, to_comfy(voice.audio)
