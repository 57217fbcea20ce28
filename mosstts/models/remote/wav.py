"""The WAV files that go to a server and come back from it."""

import base64
import io
import wave

import torch

from ...audio.reading import decode_audio
from ...core.types import Audio

RIFF_HEADER_BYTES = 8  # "RIFF", and the size of all that follows
# A program that streams does not know the size, and writes about 2 or 4 GiB in its place.
MIN_PLACEHOLDER_SIZE = 0x7FFF_0000
MAX_EMPTY_BYTES = 100  # a header and no samples
MIN_RATE = 8000
MAX_RATE = 192_000


def data_url(audio: Audio) -> str:
    """Return the audio as a WAV file inside a data: address."""
    return f"data:audio/wav;base64,{base64.b64encode(encode(audio)).decode()}"


def encode(audio: Audio) -> bytes:
    """Return the audio as a 16-bit WAV file."""
    samples = (audio.samples.T.clamp(-1, 1) * 32767).round().short().contiguous()
    data = io.BytesIO()
    with wave.open(data, "wb") as file:
        file.setnchannels(len(audio.samples))
        file.setsampwidth(2)
        file.setframerate(audio.rate)
        file.writeframes(samples.numpy().tobytes())
    return data.getvalue()


def ends_early(data: bytes) -> bool:
    """Whether `data` is a WAV file that is shorter than its header says."""
    if not data.startswith(b"RIFF"):
        return False
    stated_size = int.from_bytes(data[4:RIFF_HEADER_BYTES], "little")
    return len(data) - RIFF_HEADER_BYTES < stated_size < MIN_PLACEHOLDER_SIZE


def decode(data: bytes, empty_rate: int) -> Audio | None:
    """Return the audio in a reply, or None if it is not usable. A file without samples gets `empty_rate`."""
    audio = decode_audio(io.BytesIO(data), "wav")
    if audio is None:
        is_empty = data.startswith(b"RIFF") and len(data) < MAX_EMPTY_BYTES
        return Audio(torch.zeros(1, 0), empty_rate) if is_empty else None
    # Resampling from a rate such as 1 Hz would exhaust memory.
    if not MIN_RATE <= audio.rate <= MAX_RATE or not audio.samples.isfinite().all():
        return None
    return audio
