"""Writes audio files with PyAV."""

import os
from contextlib import ExitStack, suppress
from pathlib import Path

import av
import torch

from ..core.errors import InputError
from ..core.storage import move, writing
from ..core.types import Audio

# FFmpeg's container and encoder for each suffix.
FORMATS = {
    ".wav": ("wav", "pcm_s16le"),
    ".flac": ("flac", "flac"),
    ".mp3": ("mp3", "libmp3lame"),
    ".opus": ("opus", "libopus"),
    ".m4a": ("ipod", "aac"),
    ".m4b": ("ipod", "aac"),
}
OPUS_RATE = 48000  # Opus takes few other rates


def check_destination(path: Path) -> None:
    """Refuse a path that audio could not be written to, before any is made."""
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"{path} has no known audio format. End its name with one of {', '.join(FORMATS)}.")
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"{path} cannot be written. Name a file in a folder that exists and may be written to.")


def write_audio(audio: Audio, path: str | Path) -> None:
    """Write the audio in the format that the suffix names. A file that was there stays until the new one is whole."""
    with AudioWriter(path) as writer:
        writer.write(audio)


class AudioWriter:
    """Writes audio piece by piece into NAME.part, which takes the file's place once it is whole."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        check_destination(self.path)
        self.seconds = 0.0
        self._partial = self.path.with_name(f"{self.path.name}.part")
        self._opened = ExitStack()
        self._stream: av.AudioStream | None = None

    def __enter__(self) -> "AudioWriter":
        return self

    def write(self, audio: Audio) -> None:
        """Append the audio. The first call sets the file's rate and channels."""
        with writing(self.path):
            if self._stream is None:
                self._stream = self._open(audio)
            for start in range(0, audio.samples.shape[1], audio.rate):
                second = audio.samples[:, start : start + audio.rate].clamp(-1, 1)
                self._container.mux(self._stream.encode(to_frame(second, audio.rate)))
        self.seconds += audio.seconds

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            if failure is None and self._stream is not None:
                with writing(self.path):
                    self._container.mux(self._stream.encode(None))  # what the encoder still holds
                    self._opened.close()
                    move(self._partial, self.path)
        finally:
            with suppress(OSError, av.FFmpegError):
                self._opened.close()
            with suppress(OSError):
                self._partial.unlink()

    def _open(self, audio: Audio) -> av.AudioStream:
        container, encoder = FORMATS[self.path.suffix.lower()]
        file = self._opened.enter_context(self._partial.open("wb"))
        rate = OPUS_RATE if container == "opus" else audio.rate
        # A WAV file above 4 GB needs the RF64 header.
        options = {"rf64": "auto"} if container == "wav" else {}
        self._container = self._opened.enter_context(av.open(file, "w", container, options))
        stream = self._container.add_stream(encoder, rate, layout=layout(len(audio.samples)))
        assert isinstance(stream, av.AudioStream)
        return stream


def layout(channels: int) -> str:
    """FFmpeg's name for one or two channels."""
    return "mono" if channels == 1 else "stereo"


def to_frame(samples: torch.Tensor, rate: int) -> av.AudioFrame:
    """Wrap [channels, samples] for an encoder or a filter."""
    frame = av.AudioFrame.from_ndarray(samples.contiguous().numpy(), "fltp", layout(len(samples)))
    frame.sample_rate = rate
    return frame
