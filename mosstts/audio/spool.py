"""Audio that waits on the disk, so that it can be read more than once in flat memory."""

import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..core.types import Audio

BYTES_PER_SAMPLE = 4


class Spool:
    """A file without a name, which the system removes even after a crash. Its failures are `OSError`s."""

    def __init__(self, folder: Path) -> None:
        self.rate = 0
        self.channels = 0
        self.length = 0  # in samples
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 - `close` closes it

    def close(self) -> None:
        with suppress(OSError):  # on a full disk, closing tries the failed write again
            self._file.close()

    def write(self, audio: Audio) -> None:
        """Appends the audio. All pieces have the same rate and channels."""
        self.rate = audio.rate
        self.channels = len(audio.samples)
        for second in audio.samples.split(audio.rate, 1):
            # Silence is skipped, since most of a character's track is silent. A gap in a file reads as zeros.
            if second.any():
                self._seek(self.length)
                self._file.write(second.T.float().numpy().tobytes())
            self.length += second.shape[1]

    def read(self, start: int, end: int) -> Tensor:
        """The samples from `start` to `end`, with silence where those lie outside the audio."""
        samples = np.zeros((end - start, self.channels), np.float32)
        first = max(start, 0)
        if first < end:
            self._seek(first)
            self._file.readinto(samples[first - start :].data)
        return torch.from_numpy(samples.T)

    def _seek(self, sample: int) -> None:
        self._file.seek(sample * self.channels * BYTES_PER_SAMPLE)
