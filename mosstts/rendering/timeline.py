"""Audio and silence, put one after another."""

import psutil
import torch

from ..core.cues import Cue
from ..core.errors import InputError
from ..core.types import Audio
from .options import WriteAudio

BYTES_PER_SAMPLE = 4
SPARE_COPIES = 0.5  # of the audio, for takes that run longer than expected


class Timeline:
    """Keeps the pieces that are added, or hands each to `write` and forgets it."""

    def __init__(self, rate: int, channels: int, write: WriteAudio | None = None) -> None:
        self.rate = rate
        self.channels = channels
        self.cues: list[Cue] = []
        self._length = 0  # in samples
        self._pieces: list[Audio] = []
        self._write = write or self._pieces.append

    @property
    def seconds(self) -> float:
        return self._length / self.rate

    def add(self, audio: Audio) -> None:
        self._length += audio.samples.shape[1]
        self._write(audio)

    def add_silence(self, seconds: float) -> Audio:
        """Returns what was added."""
        length = max(0, round(seconds * self.rate))
        # An expanded tensor takes no memory, however long the silence is.
        silence = Audio(torch.zeros(1, 1).expand(self.channels, length), self.rate)
        if length:
            self.add(silence)
        return silence

    def pad_to(self, seconds: float) -> None:
        """Adds silence up to that time."""
        self.add_silence(seconds - self.seconds)

    def audio(self) -> Audio:
        """The kept pieces as one. Each is dropped once it is copied, so that a long render is never held twice."""
        end = sum(piece.samples.shape[1] for piece in self._pieces)
        samples = torch.empty(self.channels, end)
        while self._pieces:
            piece = self._pieces.pop().samples
            start = end - piece.shape[1]
            samples[:, start:end] = piece
            end = start
        return Audio(samples, self.rate)


def require_memory(seconds: float, rate: int, channels: int, copies: int = 1) -> None:
    """Refuses a render whose result would not fit in RAM, before hours of work go into it."""
    needed_bytes = BYTES_PER_SAMPLE * seconds * rate * channels * (copies + SPARE_COPIES)
    free_bytes = psutil.virtual_memory().available
    if needed_bytes > free_bytes:
        raise InputError(
            f"About {seconds / 3600:.1f} hours of audio need {needed_bytes / 2**30:.0f} GiB of RAM, "
            f"and {free_bytes / 2**30:.0f} GiB are free. "
            "Make it in parts, or with the mosstts command, which writes as it goes."
        )
