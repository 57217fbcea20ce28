"""MOSS-TTS Dialogue."""

from typing import Any

from ..mosstts import Request, Sampling, Voice
from ..mosstts.core.messages import Field, Message
from ..mosstts.core.types import MAX_SPEAKERS
from ..utils.audio_utils import to_voice
from . import widgets
from .base import SpeechNode

SPEAKER_NUMBERS = range(1, MAX_SPEAKERS + 1)
# The transcripts of later speakers are advanced inputs.
SPEAKERS_IN_FIRST_VIEW = 2


class MossTTSDialogue(SpeechNode):
    DESCRIPTION = "Speaks a conversation of up to five speakers, tagged [S1] to [S5]. Made for MOSS-TTSD."
    SAMPLING = Sampling(temperature=1.1, top_p=0.9, top_k=50, repetition_penalty=1.1)

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        tidy = widgets.switch(True, "Tidy quotes, colons and laughter as the model knows them. auto keeps the meaning.")
        return {
            "required": {
                **widgets.pipe(),
                "dialogue_text": widgets.text(
                    "The script, with a tag before each turn.", "[S1] Hello. [S2] Good morning."
                ),
                "speaker_count": widgets.integer(2, 1, MAX_SPEAKERS, "How many speakers the script has."),
                **widgets.advanced({"normalize_text": tidy}),
                **widgets.sampling(cls.SAMPLING),
            },
            "optional": {
                **_speaker_inputs(),
                **widgets.mode(),
                **widgets.language(),
                **widgets.handles(),
                **widgets.long_form(),
                **widgets.directing(),
            },
            "hidden": widgets.HIDDEN,
        }

    def request(
        self, warnings: list[str], dialogue_text: str, speaker_count: int, normalize_text: bool, **speakers: Any
    ) -> Request:
        voices = tuple(_speaker_voice(number, speakers, warnings) for number in SPEAKER_NUMBERS)
        return Request(
            dialogue_text, task="dialogue", voices=voices, speaker_count=speaker_count, normalize=normalize_text
        )


def _input_names(number: int) -> tuple[str, str]:
    """The names of a speaker's two inputs: the recording and its transcript."""
    return f"s{number}_reference_audio", f"s{number}_prompt_text"


def _speaker_inputs() -> widgets.Inputs:
    inputs: widgets.Inputs = {}
    for number in SPEAKER_NUMBERS:
        audio_name, transcript_name = _input_names(number)
        inputs[audio_name] = widgets.socket("AUDIO", f"The voice of [S{number}].")
        transcript = {transcript_name: widgets.line(f"The words spoken in {audio_name}. They make the clone closer.")}
        inputs |= transcript if number <= SPEAKERS_IN_FIRST_VIEW else widgets.advanced(transcript)
    return inputs


def _speaker_voice(number: int, inputs: dict[str, Any], warnings: list[str]) -> Voice | None:
    audio_name, transcript_name = _input_names(number)
    transcript = inputs.get(transcript_name, "")
    voice = to_voice(inputs.get(audio_name), audio_name, transcript, warnings)
    if voice is None and transcript.strip():
        warnings.append(
            Message("{text} was ignored: there is no {audio}.", text=Field(transcript_name), audio=Field(audio_name))
        )
    return voice
