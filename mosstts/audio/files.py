"""Audio files, through PyAV."""

import os
from pathlib import Path

import av
import numpy as np
import torch

from ..errors import InputError
from ..types import Audio

# By suffix: the container and the encoder.
FORMATS = {
    ".wav": ("wav", "pcm_s16le"),
    ".flac": ("flac", "flac"),
    ".mp3": ("mp3", "libmp3lame"),
    ".opus": ("opus", "libopus"),
}


def read_audio(path: str | Path) -> Audio:
    """The first audio stream of any file that FFmpeg knows."""
    to_float = av.AudioResampler(format="fltp")
    try:
        # An open file, because FFmpeg would take a name with a colon for an address.
        with Path(path).open("rb") as file, av.open(file, "r", metadata_errors="ignore") as container:
            decoded = container.decode(audio=0) if container.streams.audio else ()
            frames = [converted for frame in decoded for converted in to_float.resample(frame)]
    except (av.FFmpegError, ValueError):
        frames = []
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Check the path.") from None
    if not frames:
        raise InputError(f"{path} holds no audio that can be decoded. Use a whole WAV, FLAC, MP3 or video file.")
    return Audio(torch.from_numpy(np.concatenate([frame.to_ndarray() for frame in frames], 1)), frames[0].sample_rate)


def check_destination(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"{path} has no known audio format. End its name with one of {', '.join(FORMATS)}.")
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"{path} cannot be written. Name a file in a folder that exists and may be written to.")


def write_audio(audio: Audio, path: str | Path) -> None:
    """In the format that the suffix names. A file that was there stays until the new one is whole."""
    path = Path(path)
    check_destination(path)
    container_name, encoder = FORMATS[path.suffix.lower()]
    layout = "mono" if len(audio.samples) == 1 else "stereo"
    partial = path.with_name(f"{path.name}.part")
    try:
        with partial.open("wb") as file, av.open(file, "w", container_name) as container:
            stream = container.add_stream(encoder, audio.rate, layout=layout)
            assert isinstance(stream, av.AudioStream)
            for second in audio.samples.split(audio.rate, 1):
                frame = av.AudioFrame.from_ndarray(second.clamp(-1, 1).contiguous().numpy(), "fltp", layout)
                frame.sample_rate = audio.rate
                container.mux(stream.encode(frame))
            container.mux(stream.encode(None))
        partial.replace(path)
    except OSError as error:
        raise InputError(f"{path} cannot be written ({error.strerror}). Check the folder and its free space.") from None
    finally:
        partial.unlink(missing_ok=True)
