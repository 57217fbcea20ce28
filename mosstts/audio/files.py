"""Writes audio files with PyAV."""

import os
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import av
import torch

from ..core.cues import Cue
from ..core.errors import InputError
from ..core.storage import remove_abandoned, replacing, require_unprotected, writing
from ..core.types import Audio
from .chapters import chapter_marks
from .sink import Sink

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
    require_unprotected(path)


def write_audio(audio: Audio, path: str | Path) -> None:
    """Write the audio in the format that the suffix names. A file that was there stays until the new one is whole."""
    with AudioWriter(path) as writer:
        writer.write(audio)


class AudioWriter:
    """Writes audio piece by piece into a file of its own, which takes the place of `path` once it is whole."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        check_destination(self.path)
        self.seconds = 0.0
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
                self._sink.raise_failure()
        self.seconds += audio.seconds

    def set_chapters(self, chapters: Sequence[Cue]) -> None:
        """Mark an M4B's chapters, after the last `write`. A cue's text is the chapter's title."""
        self._container.set_chapters(chapter_marks(chapters))

    def __exit__(self, kind: type[BaseException] | None, failure: BaseException | None, trace: Any) -> None:
        if failure is not None:
            with suppress(OSError, av.FFmpegError):  # the first failure is the one to report
                self._opened.__exit__(kind, failure, trace)
        elif self._stream is not None:
            with writing(self.path), self._opened:
                self._container.mux(self._stream.encode(None))  # what the encoder still holds

    def _open(self, audio: Audio) -> av.AudioStream:
        container, encoder = FORMATS[self.path.suffix.lower()]
        remove_abandoned(self.path.parent)
        self._sink = self._opened.enter_context(Sink(self._opened.enter_context(replacing(self.path))))
        rate = OPUS_RATE if container == "opus" else audio.rate
        # A WAV file above 4 GB needs the RF64 header.
        options = {"rf64": "auto"} if container == "wav" else {}
        self._container = self._opened.enter_context(av.open(self._sink, "w", container, options))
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
