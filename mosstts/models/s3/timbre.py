"""What a flow needs of a reference to speak in its voice."""

from dataclasses import dataclass

from torch import Tensor

SAMPLE_RATE = 24000
TOKENS_PER_SECOND = 25
FRAMES_PER_TOKEN = 2  # of the mel spectrogram
SAMPLES_PER_FRAME = 480
SAMPLES_PER_TOKEN = FRAMES_PER_TOKEN * SAMPLES_PER_FRAME
MEL_BANDS = 80


@dataclass(frozen=True, eq=False)
class Timbre:
    """All of it is on the CPU."""

    tokens: Tensor  # [tokens]: the reference's speech tokens, which go before the new ones
    mel: Tensor  # [frames, MEL_BANDS]
    xvector: Tensor  # [192]: the speaker's embedding by CAM++, not yet scaled to length 1
