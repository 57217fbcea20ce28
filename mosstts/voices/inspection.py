"""Finds what makes a clone fail, says it in plain words, and mends what can be mended."""

from dataclasses import replace

import numpy as np

from ..audio import silence
from ..audio.loudness import levelled, loudness
from ..audio.signal import REFERENCE_LEVEL_DB
from ..core.types import FRAMES_PER_SECOND, Audio, Voice
from ..engine.catalog import ModelInfo
from ..text.languages import expected_frames

ADVICE = "Use 10 to 20 s of one clear speaker."
LONGEST_SECONDS, CUT_BETWEEN = 30.0, (12.0, 20.0)
LOWEST_RATE = 16000
CLIPPED_SHARE = 0.001
QUIET_LUFS = -35.0
LEAST_CONTRAST_DB = 15.0
MISMATCH = 2.5  # a transcript this many times too long or too short belongs to another recording


def inspect(voice: Voice, model: ModelInfo | None = None, mend: bool = True) -> tuple[Voice, list[str]]:
    """The voice to use, and what is wrong with it. Without `mend` the voice stays as it is."""
    audio, transcript, notes = voice.audio, voice.transcript, []

    def note(fault: str, remedy: str, mended: str | None = None) -> None:
        notes.append(f"{voice.name} {fault}. {mended if mend and mended else remedy}")

    if not fits_transcript(voice, model):
        note(f"lasts {audio.seconds:.1f} s, which does not fit its transcript", "Type its words.", "That was left out.")
        transcript = ""
    if audio.seconds > LONGEST_SECONDS:
        audio = _shortened(audio)
        kept = f"Only {audio.seconds:.1f} s are used, up to a pause{', without the transcript' * bool(transcript)}."
        note(f"lasts {voice.audio.seconds:.0f} s, which is slower and no better", ADVICE, kept)
        transcript = ""
    if len(audio.samples) > 1 and audio.samples.mean(0).std() < 0.2 * audio.samples[0].std():
        note("has channels that cancel each other out", "Use one of them.", "Only the first is used.")
        audio = Audio(audio.samples[:1], audio.rate)
    for fault, remedy in _lasting_faults(audio, model.shortest_reference if model else ModelInfo.shortest_reference):
        note(fault, remedy)
    if (level := loudness(audio.samples, audio.rate)) < QUIET_LUFS:
        note(f"is very quiet ({max(level, -70):.0f} LUFS)", "Turn it up.", "It was turned up.")
        audio = Audio(levelled(audio.samples, audio.rate, REFERENCE_LEVEL_DB), audio.rate)
    return (replace(voice, audio=audio, transcript=transcript) if mend else voice), notes


def fits_transcript(voice: Voice, model: ModelInfo | None) -> bool:
    if not voice.transcript.strip():
        return True
    frames = model.expected_frames(voice.transcript) if model else expected_frames(voice.transcript)
    expected, seconds = frames / FRAMES_PER_SECOND, voice.audio.seconds
    return expected <= MISMATCH * seconds + 1 and seconds <= MISMATCH * expected + 3


def _shortened(audio: Audio) -> Audio:
    start = next(iter(silence.sounds(audio)), (0.0, 0.0))[0]
    audio = silence.excerpt(audio, start - 0.1, start + LONGEST_SECONDS)
    return silence.excerpt(audio, 0, silence.best_cut(audio, *CUT_BETWEEN)) if audio.seconds > CUT_BETWEEN[1] else audio


def _lasting_faults(audio: Audio, shortest: float) -> list[tuple[str, str]]:
    faults, speech = [], sum(end - start for start, end in silence.sounds(audio, 0.5))
    if speech < shortest:
        faults.append((f"has only {speech:.1f} s of speech, which can give gibberish", ADVICE))
    elif speech < 0.4 * audio.seconds:
        faults.append(("is mostly silence, so the clone may pause at length", "Cut the long pauses out."))
    if (audio.samples.abs() >= 0.99).float().mean() > CLIPPED_SHARE:
        faults.append(("is clipped, and the clone copies distortion", "Record it again at a lower level."))
    quiet, loud = np.percentile(silence.levels(audio, 0.03), [5, 90])
    if audio.seconds > 1 and loud < quiet * 10 ** (LEAST_CONTRAST_DB / 20):
        faults.append(("never gets quiet, which means noise or music, and the clone copies those", ADVICE))
    if audio.rate < LOWEST_RATE:
        faults.append((f"has only {audio.rate} Hz, so the clone will sound dull", "Use 24000 Hz or more."))
    return faults
