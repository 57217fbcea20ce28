"""The sound under a dub, from memory or straight from a file."""

from collections.abc import Iterator

import torch
from torch import Tensor

from ..audio.reading import Soundtrack
from ..audio.signal import conform
from ..core.errors import InputError
from ..core.messages import Message
from ..core.types import Audio, OnProgress
from ..engine.validation import SAMPLE_RATE_RANGE

MAX_CHANNELS = 2


class Background:
    """Hands out its samples once, from start to end, and then silence."""

    def __init__(self, sound: Audio | Soundtrack, on_progress: OnProgress) -> None:
        """Refuses a sound that cannot be mixed. A file is decoded once for that, so that no damage ends a long run."""
        self._sound = sound
        self.rate = sound.rate
        lowest, highest = SAMPLE_RATE_RANGE
        if not lowest <= sound.rate <= highest:
            template = "{background} has {rate:,} samples a second. Save it at a usual rate, such as 48,000."
            raise InputError(Message(template, rate=sound.rate))
        if isinstance(sound, Soundtrack):
            self.channels = sound.channels
            length = sum(_checked(piece).shape[1] for piece in sound.pieces_with_progress(on_progress))
            self.warnings = sound.warnings
        else:
            self.channels = min(len(sound.samples), MAX_CHANNELS)
            length = _checked(sound.samples).shape[1]
            self.warnings = []
        self.seconds = length / sound.rate

    def reader(self, rate: int, channels: int) -> "BackgroundReader":
        if isinstance(self._sound, Soundtrack):
            return BackgroundReader(self._sound.pieces(rate), channels)
        return BackgroundReader(iter([conform(_at_most_stereo(self._sound), rate, channels).samples]), channels)


class BackgroundReader:
    def __init__(self, pieces: Iterator[Tensor], channels: int) -> None:
        self._pieces = pieces
        self._channels = channels
        self._rest = torch.zeros(channels, 0)

    def read(self, length: int) -> Tensor:
        """The next samples. After the last there is silence."""
        samples = torch.zeros(self._channels, length)
        filled = 0
        while filled < length:
            if not self._rest.shape[1]:
                piece = next(self._pieces, None)
                if piece is None:
                    break
                self._rest = piece
            count = min(length - filled, self._rest.shape[1])
            samples[:, filled : filled + count] = self._rest[:, :count]
            self._rest = self._rest[:, count:]
            filled += count
        return samples


def _checked(samples: Tensor) -> Tensor:
    if not samples.numel() or not samples.isfinite().all():
        raise InputError(
            Message("{background} is empty, or has samples that are not finite. Check where it comes from.")
        )
    return samples


def _at_most_stereo(audio: Audio) -> Audio:
    """Folds the further channels of surround sound equally into the left and the right."""
    if len(audio.samples) <= MAX_CHANNELS:
        return audio
    front = audio.samples[:MAX_CHANNELS]
    others = audio.samples[MAX_CHANNELS:].sum(0)
    return Audio((front + 0.5 * others) / 1.5, audio.rate)
