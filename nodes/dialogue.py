"""MOSS-TTS Dialogue."""

from typing import Any

from ..mosstts import Request, Sampling
from ..mosstts.core.types import MAX_SPEAKERS
from ..utils.audio_utils import to_voice
from . import widgets
from .base import SpeechNode

SPEAKER_INPUTS = {n: (f"s{n}_reference_audio", f"s{n}_prompt_text") for n in range(1, MAX_SPEAKERS + 1)}


class MossTTSDialogue(SpeechNode):
    DESCRIPTION = "Speaks a conversation of up to five speakers, tagged [S1] to [S5]. Made for MOSS-TTSD."
    SAMPLING = Sampling(1.1, 0.9, 50, 1.1)

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        speakers: widgets.Inputs = {}
        for n, (audio, transcript) in SPEAKER_INPUTS.items():
            speakers[audio] = widgets.socket("AUDIO", f"The voice of [S{n}].")
            words = {transcript: widgets.line(f"The words spoken in {audio}. They make the clone closer.")}
            speakers |= widgets.advanced(words) if n > 2 else words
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
                **speakers,
                **widgets.mode(),
                **widgets.language(),
                **widgets.handles(),
                **widgets.long_form(),
            },
            "hidden": widgets.HIDDEN,
        }

    def request(
        self, warnings: list[str], dialogue_text: str, speaker_count: int, normalize_text: bool, **speakers: Any
    ) -> Request:
        voices = []
        for audio, transcript in SPEAKER_INPUTS.values():
            voices.append(to_voice(speakers.get(audio), audio, speakers.get(transcript, ""), warnings))
            if speakers.get(transcript, "").strip() and voices[-1] is None:
                warnings.append(f"{transcript} was ignored: there is no {audio}.")
        return Request(
            dialogue_text, task="dialogue", voices=tuple(voices), speaker_count=speaker_count, normalize=normalize_text
        )
