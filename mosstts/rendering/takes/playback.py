"""A stored take as a file that a browser plays, so that the user can compare a segment's takes."""

import io
import wave
from pathlib import Path

import torch

from ...audio.loudness import levelled
from ..options import DEFAULT_LUFS
from . import segment_file
from .resume import SUFFIX
from .segment_audio import FULL_SCALE

BYTES_PER_SAMPLE = 2


def stored_take_as_wav(folder: Path, key: str) -> bytes | None:
    """The take, or None if it is gone or damaged. It is levelled, because the louder of two takes seems the better."""
    try:
        take = segment_file.decode(key, (folder / f"{key}{SUFFIX}").read_bytes())
    except OSError:
        return None
    if take is None:
        return None
    samples = take.audio.samples
    if take.seconds:
        samples = levelled(samples, take.rate, DEFAULT_LUFS)
    interleaved = (samples.T.clamp(-1, 1) * FULL_SCALE).round().to(torch.int16)
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setnchannels(len(samples))
        writer.setsampwidth(BYTES_PER_SAMPLE)
        writer.setframerate(take.rate)
        writer.writeframes(interleaved.numpy().tobytes())
    return file.getvalue()
