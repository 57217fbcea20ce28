"""Transcribes a recording of any length into subtitles, one window of Whisper at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import torch

from ..audio import silence
from ..core.cues import Cue, clock, to_srt
from ..core.errors import InputError
from ..core.messages import Message
from ..core.types import Audio, Listener, OnProgress, Progress, ignore_progress
from ..engine.validation import SAMPLE_RATE_RANGE, require_range
from ..text.languages import NAMES, language_name
from ..text.split import UNSPACED_STOPS, ends_sentence
from .cueing import cues_of_words
from .whisper import MAX_WINDOW_SECONDS

LEAD_SECONDS = 0.3  # of silence that a window keeps before its first sound
MIN_WINDOW_SECONDS = 0.3  # a shorter rest of the recording holds no word
MIN_STEP_SECONDS = 1.0
EDGE_SECONDS = 1.0  # a word this near to a window's end may have been cut off
OVERLAP_SECONDS = 5.0  # of a window without words. Whisper may miss speech that starts at its very end


@dataclass(frozen=True)
class Transcript:
    cues: list[Cue]
    languages: tuple[str, ...]  # the codes of those that were heard, in the order in which they came

    @property
    def subtitles(self) -> str:
        """The text of an SRT file."""
        return to_srt(self.cues)

    @property
    def text(self) -> str:
        """The words without their times."""
        return "".join(cue.text + ("" if cue.text[-1] in UNSPACED_STOPS else " ") for cue in self.cues).strip()

    @property
    def summary(self) -> str:
        names = ", ".join(NAMES.get(code, code) for code in self.languages)
        span = f"from {clock(self.cues[0].start)} to {clock(self.cues[-1].end)}"
        return f"Cues: {len(self.cues)}, {span}\nLanguage: {names}"


def transcribe(
    listener: Listener,
    audio: Audio | Iterable[Audio],
    *,
    language: str | None = None,
    seconds: float = 0.0,
    on_progress: OnProgress = ignore_progress,
) -> Transcript:
    """What is said in a recording, and when.

    A recording that comes in pieces is never held whole, and `seconds` tells the progress how long it is.
    """
    language = language_name(language)
    if isinstance(audio, Audio):
        seconds = audio.seconds
        audio = [audio]
    recording = _Recording(audio)
    cues: list[Cue] = []
    codes: list[str] = []

    def report(progress: Progress) -> None:
        if progress.stage == "listening":
            progress = Progress("listening", int(recording.position), int(max(seconds, recording.position)) + 1)
        on_progress(progress)

    while (window := recording.window()).seconds >= MIN_WINDOW_SECONDS:
        report(Progress("listening", 0, 1))
        silent_seconds = _opening_silence(window) - LEAD_SECONDS
        if silent_seconds > LEAD_SECONDS:
            recording.advance(silent_seconds)
            continue
        words, code, loop_end = listener.time_words(window, language, report)
        window_cues, heard_seconds = _settled_cues(words, window)
        if not window_cues and loop_end is not None:
            heard_seconds = min(heard_seconds, loop_end)
        if window_cues and code not in codes:
            codes.append(code)
        offset = recording.position
        cues += [replace(cue, start=offset + cue.start, end=offset + cue.end) for cue in window_cues]
        recording.advance(max(heard_seconds, MIN_STEP_SECONDS))
    if not cues:
        raise InputError(Message("No speech was heard in {audio}. Check its sound, or set {language}."))
    return Transcript(cues, tuple(codes))


class _Recording:
    """A window that moves forward over the pieces of a recording, in mono."""

    def __init__(self, pieces: Iterable[Audio]) -> None:
        self._pieces = _checked_mono_seconds(pieces)
        self._samples = torch.zeros(1, 0)
        self._rate = 1
        self._passed_samples = 0

    @property
    def position(self) -> float:
        """The second at which the window starts."""
        return self._passed_samples / self._rate

    def window(self) -> Audio:
        held = [self._samples]
        length = self._samples.shape[1]
        while length < MAX_WINDOW_SECONDS * self._rate and (piece := next(self._pieces, None)):
            held.append(piece.samples)
            length += piece.samples.shape[1]
            self._rate = piece.rate
        self._samples = torch.cat(held, 1)
        return Audio(self._samples[:, : MAX_WINDOW_SECONDS * self._rate], self._rate)

    def advance(self, seconds: float) -> None:
        count = round(seconds * self._rate)
        self._samples = self._samples[:, count:]
        self._passed_samples += count


def _checked_mono_seconds(pieces: Iterable[Audio]) -> Iterator[Audio]:
    """The pieces in mono, and cut to a second at most, so that no long one is ever copied."""
    for piece in pieces:
        require_range(Message("The sample rate of {audio}"), piece.rate, *SAMPLE_RATE_RANGE)
        for start in range(0, piece.samples.shape[1], piece.rate):
            samples = piece.samples[:, start : start + piece.rate].mean(0, keepdim=True)
            if not samples.isfinite().all():
                raise InputError(Message("{audio} has samples that are not finite. Check where it comes from."))
            yield Audio(samples, piece.rate)


def _opening_silence(window: Audio) -> float:
    """Only true silence is skipped, because speech may be far quieter than the other sounds of a film."""
    is_audible = silence.levels(window) > silence.SILENT_RMS
    if not is_audible.any():
        return window.seconds + LEAD_SECONDS
    return float(is_audible.argmax() / len(is_audible) * window.seconds)


def _settled_cues(words: list[Cue], window: Audio) -> tuple[list[Cue], float]:
    """The cues that are final, and the second from which the recording has to be heard again."""
    is_last_window = window.seconds < MAX_WINDOW_SECONDS
    cues = cues_of_words(words, window)
    if not cues:
        return [], window.seconds - (0 if is_last_window else OVERLAP_SECONDS)
    last = cues[-1]
    is_at_edge = not is_last_window and last.end > window.seconds - EDGE_SECONDS
    if len(cues) > 1 and (is_at_edge or not ends_sentence(last.text)):
        return cues[:-1], max(cues[-2].end, last.start - LEAD_SECONDS)
    if is_at_edge and last.start > MIN_STEP_SECONDS + LEAD_SECONDS:
        return [], last.start - LEAD_SECONDS
    # Whisper may stop early, as it does at a long pause, so what follows its last word is heard again.
    if is_last_window and window.seconds - last.end < EDGE_SECONDS / 2:
        return cues, window.seconds
    return cues, last.end
