"""Puts finished segments one after another, level and with their pauses."""

from collections.abc import Callable, Iterable

import psutil
import torch

from ..audio import silence
from ..audio.loudness import levelled
from ..core.cues import Cue, clock
from ..core.errors import GenerationError, InputError
from ..core.types import Audio, Request
from .report import RenderStats
from .takes.resume import SegmentAudio
from .takes.segments import Segment

DEFAULT_LOUDNESS = -20.0


class Timeline:
    """Keeps the audio, or hands each piece to `write` and forgets it."""

    def __init__(self, rate: int, channels: int, write: Callable[[Audio], None] | None) -> None:
        self.rate, self.channels = rate, channels
        self.cues: list[Cue] = []
        self._length = 0
        self._pieces: list[Audio] = []
        self._write = write or self._pieces.append

    @property
    def seconds(self) -> float:
        return self._length / self.rate

    def add(self, audio: Audio) -> None:
        self._length += audio.samples.shape[1]
        self._write(audio)

    def wait(self, seconds: float) -> None:
        if length := round(seconds * self.rate):
            self.add(Audio(torch.zeros(1, 1).expand(self.channels, length), self.rate))

    def wait_until(self, seconds: float) -> None:
        self.wait(seconds - self.seconds)

    def audio(self) -> Audio:
        """Empties the timeline as it copies, so that a long render is never held twice."""
        samples = torch.empty(self.channels, sum(piece.samples.shape[1] for piece in self._pieces))
        end = samples.shape[1]
        while self._pieces:
            piece = self._pieces.pop().samples
            samples[:, end - piece.shape[1] : end] = piece
            end -= piece.shape[1]
        return Audio(samples, self.rate)


def polished(finished: SegmentAudio, loudness: float | None) -> Audio:
    """From its first sound to its last, at the target loudness."""
    audio = silence.trimmed(finished.audio)
    target = DEFAULT_LOUDNESS if loudness is None else loudness
    return Audio(levelled(audio.samples, audio.rate, target), audio.rate) if audio.seconds else audio


def report_doubt(stats: RenderStats, segment: Segment, finished: SegmentAudio, seconds: float) -> None:
    if finished.fault:
        words = segment.words if len(segment.words) <= 60 else f"{segment.words[:57]}..."
        tries = f"in the best of {finished.attempts} takes" if finished.attempts > 1 else "in its only take"
        stats.warn(f"At {clock(seconds)}, “{words}” {finished.fault}, {tries}. Reword it, or try another seed.")


def require_sound(cues: Iterable[Cue], request: Request) -> None:
    if not any(cue.end > cue.start for cue in cues):
        first = "Raise max_new_tokens, try" if request.max_new_tokens < Request.max_new_tokens else "Try"
        raise GenerationError(f"The model gave no audio. {first} another seed, or check the text and the reference.")


def require_memory(seconds: float, rate: int, channels: int, copies: int = 1) -> None:
    """Before hours of work whose result could not be held."""
    needed, free = 4 * seconds * rate * channels * (copies + 0.5), psutil.virtual_memory().available
    if needed > free:
        raise InputError(
            f"About {seconds / 3600:.1f} hours of audio need {needed / 2**30:.0f} GiB of RAM, "
            f"and {free / 2**30:.0f} GiB are free. "
            "Render the text in parts, or with the mosstts command, which writes as it goes."
        )
