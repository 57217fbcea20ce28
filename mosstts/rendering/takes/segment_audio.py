"""A segment's best take, in the form that is stored for resuming."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from ...audio import silence
from ...core.types import Audio, Take

FULL_SCALE = 32767
# The silence that stays around the speech, in case the take becomes a reference.
LEAD_IN_SECONDS = 0.1
LEAD_OUT_SECONDS = 0.3


@dataclass(frozen=True, eq=False)
class SegmentAudio:
    """The samples are rounded to 16 bits at once, so that a resumed render gives the same audio as an unbroken one.

    The fields' names are those of resume format 1.
    """

    levels: Tensor  # [channels, samples], int16
    peak: float  # the amplitude that FULL_SCALE stands for
    rate: int
    fault: str  # empty for a good take
    attempts: int
    steps: int  # of all the attempts together
    settings: str
    warnings: tuple[str, ...]

    @classmethod
    def from_take(cls, take: Take, fault: str, attempts: int, steps: int) -> SegmentAudio:
        audio = _around_speech(take.audio)
        peak = float(audio.samples.abs().max()) if audio.seconds else 0.0
        levels = (audio.samples * (FULL_SCALE / (peak or 1))).round().to(torch.int16)
        return cls(levels, peak, audio.rate, fault, attempts, steps, take.settings, take.warnings)

    @property
    def audio(self) -> Audio:
        return Audio(self.levels.float() * (self.peak / FULL_SCALE), self.rate)

    @property
    def seconds(self) -> float:
        return self.levels.shape[1] / self.rate


def _around_speech(audio: Audio) -> Audio:
    sounds = silence.sounds(audio)
    if not sounds:
        return Audio(audio.samples[:, :0], audio.rate)
    return silence.excerpt(audio, sounds[0][0] - LEAD_IN_SECONDS, sounds[-1][1] + LEAD_OUT_SECONDS)
