"""MOSS-TTS Voice, Save Voice and Load Voice."""

from dataclasses import replace
from typing import Any

from ..mosstts import InputError, Voice
from ..mosstts.core.messages import Message
from ..mosstts.core.types import Listener
from ..utils import backend, canvas, folders
from ..utils.audio_utils import ComfyAudio, to_audio, to_comfy
from ..utils.constants import CATEGORY, VOICE
from ..utils.file_state import SavedVoices, library_state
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
        self,
        audio: ComfyAudio | None,
        transcript: str = "",
        listener: Listener | None = None,
        node_id: str | None = None,
    ) -> dict[str, Any]:
        from ..mosstts.engine.validation import validate_voice
        from ..mosstts.voices.inspection import inspect

        if audio is None:
            raise InputError(Message("{audio} holds nothing; a video may have no sound. Connect a recording."))
        warnings: list[str] = []
        voice = Voice(to_audio(audio, "audio", warnings), transcript.strip(), "The recording")
        validate_voice(voice)
        voice, findings = inspect(voice)
        warnings += findings
        if listener is not None and not voice.transcript:
            with backend.NodeProgress(node_id, warnings) as on_progress:
                heard = listener.hear(voice.audio, None, on_progress)
            voice = replace(voice, transcript=heard.text)
        summary = _describe(voice)
        report = "\n".join([summary, *(f"Warning: {warning}" for warning in warnings)])
        # Later warnings call the voice by the input that it arrives at.
        voice = replace(voice, name=Message("{voice}"))
        return canvas.node_result((voice, report), warnings, summary)


def _describe(voice: Voice) -> str:
    length = f"Length: {voice.audio.seconds:.1f} s at {voice.audio.rate} Hz"
    return f"{length}\nTranscript: {voice.transcript or 'none'}"


class MossTTSSaveVoice:
    DESCRIPTION = "Keeps a voice in the library, as one file that serves every model and can be shared."
    CATEGORY = CATEGORY
    FUNCTION = "save"
    OUTPUT_NODE = True
    RETURN_TYPES = (VOICE,)
    RETURN_NAMES = ("voice",)
    OUTPUT_TOOLTIPS = (VOICE_TOOLTIP,)
    _saved = SavedVoices()

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {
            "required": {
                "voice": widgets.socket(VOICE, "From MOSS-TTS Voice."),
                "name": widgets.line("A script's character of this name gets the voice. One that had it is kept too."),
            }
        }

    @classmethod
    def IS_CHANGED(cls, name: str | None = None, **_: Any) -> int:
        return cls._saved.losses(name)

    def save(self, voice: Voice, name: str) -> dict[str, Any]:
        library = folders.voice_library()
        warnings = library.save(voice, name)
        self._saved.record(name)
        result = canvas.node_result((voice,), warnings, f"Saved as {library.path(name)}")
        # With these names, web/voices.js updates the menu of Load Voice.
        result["ui"]["moss_voices"] = library.names()
        return result


class MossTTSLoadVoice:
    DESCRIPTION = "Takes a voice from the library. Press R to list files that you have copied into its folder."
    CATEGORY = CATEGORY
    FUNCTION = "load"
    RETURN_TYPES = (VOICE, "AUDIO")
    RETURN_NAMES = ("voice", "audio")
    OUTPUT_TOOLTIPS = (VOICE_TOOLTIP, "Its recording.")

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        names = folders.voice_library().names() or [NO_VOICES]
        return {"required": {"name": widgets.choice(names, "A saved voice.")}}

    @classmethod
    def VALIDATE_INPUTS(cls, name: str) -> bool:
        """Replaces ComfyUI's check of the menu. `load` takes the name in any case, and has the clearer error."""
        return True

    @classmethod
    def IS_CHANGED(cls, name: str | None = None) -> str:
        return library_state(name)

    def load(self, name: str) -> tuple[Voice, dict[str, Any]]:
        voice = folders.voice_library().load(name)
        return voice, to_comfy(voice.audio)
