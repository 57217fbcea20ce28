"""Readies the end of a recording that a model continues."""

from dataclasses import replace

import numpy as np

from ..audio import silence
from ..audio.signal import pad
from ..core.messages import Message
from ..core.types import Audio, Voice

EXAMINED_SECONDS = 30.0  # at the recording's end
END_SECONDS = 0.02
MAX_ENCODER_PADDING_SECONDS = 0.1  # the silence that MP3 and AAC add after a cut
MAX_END_BELOW_LOUD_DB = 25.0  # a word that was finished has died away further than this
MIN_END_ABOVE_QUIET_DB = 6.0  # a quieter end is the room's noise
# After less silence a model may take the broken word for unsaid, and say it again.
CLOSING_PAUSE_SECONDS = 0.6


def close_last_word(voice: Voice, mend: bool = True) -> tuple[Voice, list[str]]:
    """The voice with a pause after a word that its recording breaks off, which a model would finish first.

    The recording is not cut back instead, because nothing says which words of its transcript would go with the cut.
    """
    if not _stops_in_a_word(voice.audio):
        return voice, []
    problem = Message("{voice_name} seems to stop in the middle of a word", voice_name=voice.name)
    if not mend:
        return voice, [Message("{problem}, which the model will finish first. End it at a pause.", problem=problem)]
    faded = silence.excerpt(voice.audio, 0, voice.audio.seconds)
    template = "{problem}, so a pause was added. End it at a pause, or end its transcript with the whole of that word."
    return replace(voice, audio=pad(faded, 0, CLOSING_PAUSE_SECONDS)), [Message(template, problem=problem)]


def _stops_in_a_word(audio: Audio) -> bool:
    ending = Audio(audio.samples[:, -round(EXAMINED_SECONDS * audio.rate) :], audio.rate)
    spans = silence.sounds(ending)
    if not spans or ending.seconds - spans[-1][1] > MAX_ENCODER_PADDING_SECONDS:
        return False
    end = round(spans[-1][1] * audio.rate)
    start = max(0, end - round(END_SECONDS * audio.rate))
    end_level = float(ending.samples[:, start:end].square().mean().sqrt())
    quiet, loud = np.percentile(silence.levels(ending, END_SECONDS), [5, 95])
    threshold = max(loud * 10 ** (-MAX_END_BELOW_LOUD_DB / 20), quiet * 10 ** (MIN_END_ABOVE_QUIET_DB / 20))
    return bool(end_level > threshold)
