"""Finds the faults of a reference recording that make a clone fail, and mends those that can be mended."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from ..audio import silence
from ..audio.loudness import levelled, loudness
from ..audio.signal import REFERENCE_LEVEL_DB
from ..audio.silence import MAX_SEARCH_SECONDS
from ..core.messages import Message
from ..core.types import Audio, Voice, from_request_frames
from ..engine.model_info import ModelInfo
from ..text.languages import expected_frames
from .music import has_held_notes

ADVICE = "Use 10 to 20 s of one clear speaker."
MAX_SECONDS = 30.0
MIN_RATE = 16000
MIN_LUFS = -35.0
SILENCE_LUFS = -70.0  # the meter ignores anything quieter
MIN_MIX_LEVEL = 0.2  # of the first channel's; a quieter mix means that the channels cancel each other
MAX_SPEECH_GAP_SECONDS = 0.5  # a shorter gap counts as speech
MIN_SPEECH_SHARE = 0.4
MIN_OPENING_SHARE = 0.5
CLIPPED_LEVEL = 0.99
MAX_CLIPPED_SHARE = 0.001
CONTRAST_WINDOW_SECONDS = 0.03
MIN_CONTRAST_DB = 15.0  # between the loud and the quiet moments
MAX_TRANSCRIPT_RATIO = 2.5  # a transcript this many times too long or too short belongs to another recording


class Fault(NamedTuple):
    problem: str  # it follows the voice's name in a sentence
    advice: str
    repair: str = ""  # what was done about it, if anything can be


def inspect(voice: Voice, model: ModelInfo | None = None, mend: bool = True) -> tuple[Voice, list[str]]:
    """The voice to use, and a warning for each fault. Without `mend` the voice stays as it is."""
    faults: list[Fault] = []
    mended = _without_wrong_transcript(voice, model, faults)
    mended = _shortened(mended, faults)
    mended = _without_cancelling_channels(mended, faults)
    mended = _with_speech_first(mended, model, faults)
    faults += _unmendable_faults(mended.audio, (model or ModelInfo).shortest_reference)
    mended = _loud_enough(mended, faults)
    warnings = [_warning(voice, fault, mend) for fault in faults]
    return (mended if mend else voice), warnings


def fits_transcript(voice: Voice, model: ModelInfo | None) -> bool:
    """Whether the transcript is empty, or takes roughly as long to say as the recording lasts."""
    if not voice.transcript.strip():
        return True
    if model is None:
        expected_seconds = from_request_frames(expected_frames(voice.transcript))
    else:
        expected_seconds = model.expected_frames(voice.transcript) / model.frame_rate
    # The added seconds allow for short recordings, and for the silence around the words.
    has_too_many_words = expected_seconds > MAX_TRANSCRIPT_RATIO * voice.audio.seconds + 1
    has_too_few_words = voice.audio.seconds > MAX_TRANSCRIPT_RATIO * expected_seconds + 3
    return not has_too_many_words and not has_too_few_words


def _warning(voice: Voice, fault: Fault, mend: bool) -> str:
    remedy = fault.repair if mend and fault.repair else fault.advice
    return Message("{voice_name} {problem}. {remedy}", voice_name=voice.name, problem=fault.problem, remedy=remedy)


def _without_wrong_transcript(voice: Voice, model: ModelInfo | None, faults: list[Fault]) -> Voice:
    if fits_transcript(voice, model):
        return voice
    problem = f"lasts {voice.audio.seconds:.1f} s, which does not fit its transcript"
    faults.append(Fault(problem, "Type its words.", "That was left out."))
    return replace(voice, transcript="")


def _shortened(voice: Voice, faults: list[Fault]) -> Voice:
    if voice.audio.seconds <= MAX_SECONDS:
        return voice
    audio = silence.from_first_sound_to_a_pause(voice.audio)
    repair = f"Only {audio.seconds:.1f} s are used, up to a pause"
    if voice.transcript:
        repair += ", without the transcript"
    length = f"{voice.audio.seconds:.0f} s"
    if voice.audio.seconds >= MAX_SEARCH_SECONDS:
        length = f"{MAX_SEARCH_SECONDS / 60:.0f} minutes or more"
    faults.append(Fault(f"lasts {length}, which is slower and no better", ADVICE, f"{repair}."))
    return replace(voice, audio=audio, transcript="")


def _without_cancelling_channels(voice: Voice, faults: list[Fault]) -> Voice:
    samples = voice.audio.samples
    if len(samples) > 1 and samples.mean(0).std() < MIN_MIX_LEVEL * samples[0].std():
        faults.append(Fault("has channels that cancel each other out", "Use one of them.", "Only the first is used."))
        return replace(voice, audio=Audio(samples[:1], voice.audio.rate))
    return voice


def _with_speech_first(voice: Voice, model: ModelInfo | None, faults: list[Fault]) -> Voice:
    """Chatterbox listens mainly to the start of a reference, and would clone a silence there."""
    opening = model.heard_opening if model else None
    if opening is None or voice.audio.seconds <= opening:
        return voice
    spans = silence.sounds(voice.audio, MAX_SPEECH_GAP_SECONDS)
    early_speech = sum(min(end, opening) - start for start, end in spans if start < opening)
    if not spans or spans[-1][1] <= opening or early_speech >= MIN_OPENING_SHARE * opening:
        return voice
    margin = MAX_SPEECH_GAP_SECONDS / 2
    pieces = [silence.excerpt(voice.audio, start - margin, end + margin).samples for start, end in spans]
    problem = f"is mostly silent in its first {opening:g} s, from which the model takes the voice"
    faults.append(Fault(problem, "Cut the silence out.", "Its long pauses were cut out."))
    return replace(voice, audio=Audio(torch.cat(pieces, 1), voice.audio.rate))


def _loud_enough(voice: Voice, faults: list[Fault]) -> Voice:
    audio = voice.audio
    lufs = loudness(audio.samples, audio.rate)
    if lufs >= MIN_LUFS:
        return voice
    faults.append(Fault(f"is very quiet ({max(lufs, SILENCE_LUFS):.0f} LUFS)", "Turn it up.", "It was turned up."))
    return replace(voice, audio=Audio(levelled(audio.samples, audio.rate, REFERENCE_LEVEL_DB), audio.rate))


def _unmendable_faults(audio: Audio, min_speech_seconds: float) -> Iterator[Fault]:
    speech_seconds = sum(end - start for start, end in silence.sounds(audio, MAX_SPEECH_GAP_SECONDS))
    if speech_seconds < min_speech_seconds:
        yield Fault(f"has only {speech_seconds:.1f} s of speech, which can give gibberish", ADVICE)
    elif speech_seconds < MIN_SPEECH_SHARE * audio.seconds:
        yield Fault("is mostly silence, so the clone may pause at length", "Cut the long pauses out.")
    clipped_share = (audio.samples.abs() >= CLIPPED_LEVEL).float().mean()
    if clipped_share > MAX_CLIPPED_SHARE:
        yield Fault("is clipped, and the clone copies distortion", "Record it again at a lower level.")
    if _never_gets_quiet(audio):
        yield Fault("never gets quiet, which means noise or music, and the clone copies those", ADVICE)
    elif has_held_notes(audio):
        yield Fault("seems to have music or a hum behind the voice, and the clone copies that", ADVICE)
    if audio.rate < MIN_RATE:
        yield Fault(f"has only {audio.rate} Hz, so the clone will sound dull", "Use 24000 Hz or more.")


def _never_gets_quiet(audio: Audio) -> bool:
    if audio.seconds <= 1:
        return False  # a single word need not have a quiet moment
    quiet, loud = np.percentile(silence.levels(audio, CONTRAST_WINDOW_SECONDS), [5, 90])
    return bool(loud < quiet * 10 ** (MIN_CONTRAST_DB / 20))
