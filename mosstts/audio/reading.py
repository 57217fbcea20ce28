"""Reads the sound of audio and video files with PyAV."""

from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
import torch

from ..core.errors import InputError
from ..core.types import Audio


def read_audio(path: str | Path) -> Audio:
    """The first audio stream of any file that FFmpeg knows. Surround sound is mixed down to stereo."""
    try:
        # FFmpeg gets an open file, because it would take a name with a colon for a network address.
        with Path(path).open("rb") as file:
            audio = decode_audio(file)
    except OSError as error:
        raise InputError.unreadable(path, error) from None
    if audio is None:
        raise InputError(f"{path} holds no audio that can be decoded. Use a whole WAV, FLAC, MP3 or video file.")
    return audio


def decode_audio(file: BinaryIO, container_name: str | None = None) -> Audio | None:
    """The audio in an open file, or None if it has none that can be decoded. `container_name` forces a format."""
    try:
        with av.open(file, "r", container_name, metadata_errors="ignore") as container:
            frames = _decode_frames(container)
    except (av.FFmpegError, ValueError):
        return None
    if not frames:
        return None
    samples = np.concatenate([frame.to_ndarray() for frame in frames], 1)
    return Audio(torch.from_numpy(samples), frames[0].sample_rate)


def _decode_frames(container: av.container.InputContainer) -> list[av.AudioFrame]:
    """The first audio stream as planar float32, in one or two channels."""
    if not container.streams.audio:
        return []
    is_surround = container.streams.audio[0].layout.nb_channels > 2
    converter = av.AudioResampler(format="fltp", layout="stereo" if is_surround else None)
    frames = []
    for frame in container.decode(audio=0):
        frames += converter.resample(frame)
    return frames
