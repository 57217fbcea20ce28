"""The level to which Chatterbox Turbo brings a reference."""

import math

from torch import Tensor

from ...core.errors import require_package
from ..s3.timbre import SAMPLE_RATE

REFERENCE_LUFS = -27.0


def reference_gain(samples: Tensor) -> float:
    """The factor for at least 0.4 s of mono samples at `SAMPLE_RATE`. It is 1 for silence.

    The makers measure with pyloudnorm's defaults. `audio/loudness.py` follows the standard more closely, which would
    give another voice.
    """
    pyloudnorm = require_package("pyloudnorm", "pyloudnorm", "Measuring loudness")
    loudness = float(pyloudnorm.Meter(SAMPLE_RATE).integrated_loudness(samples.numpy()))
    return 10 ** ((REFERENCE_LUFS - loudness) / 20) if math.isfinite(loudness) else 1.0
