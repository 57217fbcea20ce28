"""The lengths that a recording needs before its spectra can be taken."""

import torch.nn.functional as F
from torch import Tensor

from ...core.errors import InputError
from ...core.types import Audio
from .spectra import ENCODER_RATE
from .timbre import TOKENS_PER_SECOND

MIN_REFERENCE_SECONDS = 0.5  # the loudness meter needs 0.4 s, and the speaker's embedding several frames


def require_reference_length(audio: Audio) -> None:
    if audio.seconds < MIN_REFERENCE_SECONDS:
        raise InputError(
            f"The reference is {audio.seconds:.2f} s long, and this model needs at least {MIN_REFERENCE_SECONDS} s. "
            "Use 5 to 10 s of clear speech."
        )


def at_least_one_token(samples: Tensor) -> Tensor:
    """Samples at `ENCODER_RATE`, filled with silence if they are too few for a speech token."""
    return F.pad(samples, (0, max(0, ENCODER_RATE // TOKENS_PER_SECOND - len(samples))))
