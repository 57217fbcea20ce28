"""Writes audio files with PyAV."""

import os
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, BinaryIO

import av
import torch

from ..core.cues import Cue
from ..core.errors import InputError
from ..core.storage import remove_abandoned, replacing, require_unprotected, writing
from ..core.types import Audio
from .chapters import chapter_marks
from .delivery import OPUS_RATE, SAMPLE_RATES, Encoding, Tags
from .sink import Sink
from .tagging import add_tags

# FFmpeg's container and encoder for each suffix.
FORMATS = {
    ".wav": ("wav", "pcm_s16le"),
    ".flac": ("flac", "flac"),
    ".mp3": ("mp3", "libmp3lame"),
    ".opus": ("opus", "libopus"),
    ".m4a": ("mp4", "aac"),
    ".m4b": ("mp4", "aac"),
}
CONTAINER_OPTIONS = {
    ".wav": {"rf64": "auto"},  # a file above 4 GB needs the RF64 header
    ".mp3": {"id3v2_version": "3"},  # the version of tags that the most players read
    # FFmpeg's `ipod` container sets these brands by itself, but PyAV will not put a cover into it.
    ".m4a": {"brand": "M4A "},
    ".m4b": {"brand": "M4B "},
}
# In kb/s. LAME's own choice for 24 kHz mono is 32, which audibly smears speech.
MONO_MP3_BITRATE = 96
STEREO_MP3_BITRATE = 128
PLAIN = Encoding()
NO_TAGS = Tags()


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


class Encoder:
    """Encodes audio piece by piece into an open file, which is whole at the end of the block.

    The file's failures are raised as `OSError`s.
    """

    def __init__(self, file: BinaryIO, suffix: str, encoding: Encoding = PLAIN, tags: Tags = NO_TAGS) -> None:
        self._format_name, self._codec_name = FORMATS[suffix.lower()]
        self._options = CONTAINER_OPTIONS.get(suffix.lower(), {})
        self._encoding = encoding
        self._tags = tags
        self._opened = ExitStack()
        self._sink = self._opened.enter_context(Sink(file))
        self._stream: av.AudioStream | None = None

    def __enter__(self) -> "Encoder":
        return self

    def write(self, audio: Audio) -> None:
        """Append the audio. The first call sets the file's channels, and its rate unless the encoding has one."""
        if self._stream is None:
            self._stream = self._open(audio)
        for start in range(0, audio.samples.shape[1], audio.rate):
            second = audio.samples[:, start : start + audio.rate].clamp(-1, 1)
            self._container.mux(self._stream.encode(to_frame(second, audio.rate)))
            self._sink.raise_failure()

    def set_chapters(self, chapters: Sequence[Cue]) -> None:
        """Mark an M4B's chapters, after the last `write`. A cue's text is the chapter's title."""
        self._container.set_chapters(chapter_marks(chapters))

    def __exit__(self, kind: type[BaseException] | None, failure: BaseException | None, trace: Any) -> None:
        if failure is not None:
            with suppress(OSError, av.FFmpegError):  # the first failure is the one to report
                self._opened.__exit__(kind, failure, trace)
        elif self._stream is not None:
            with self._opened:
                self._container.mux(self._stream.encode(None))  # what the encoder still holds

    def _open(self, audio: Audio) -> av.AudioStream:
        self._container = self._opened.enter_context(av.open(self._sink, "w", self._format_name, self._options))
        channels = len(audio.samples)
        stream = self._container.add_stream(self._codec_name, self._rate_for(audio), layout=layout(channels))
        assert isinstance(stream, av.AudioStream)
        if self._encoding.bitrate:
            stream.bit_rate = 1000 * self._encoding.bitrate
        elif self._format_name == "mp3":
            stream.bit_rate = 1000 * (MONO_MP3_BITRATE if channels == 1 else STEREO_MP3_BITRATE)
        add_tags(self._container, self._tags)
        return stream

    def _rate_for(self, audio: Audio) -> int:
        """The rate that was asked for, or else the audio's own. A lossy format takes the next one that it knows."""
        if self._format_name == "opus":
            return OPUS_RATE
        rate = self._encoding.sample_rate or audio.rate
        if self._format_name in ("wav", "flac"):
            return rate
        return min((known for known in SAMPLE_RATES if known >= rate), default=max(SAMPLE_RATES))


class AudioWriter:
    """Writes audio piece by piece into a file of its own, which takes the place of `path` once it is whole."""

    def __init__(self, path: str | Path, encoding: Encoding = PLAIN, tags: Tags = NO_TAGS) -> None:
        self.path = Path(path)
        check_destination(self.path)
        self.seconds = 0.0
        self._encoding = encoding
        self._tags = tags
        self._opened = ExitStack()
        self._encoder: Encoder | None = None

    def __enter__(self) -> "AudioWriter":
        return self

    def write(self, audio: Audio) -> None:
        with writing(self.path):
            if self._encoder is None:
                self._encoder = self._open()
            self._encoder.write(audio)
        self.seconds += audio.seconds

    def set_chapters(self, chapters: Sequence[Cue]) -> None:
        """Mark an M4B's chapters, after the last `write`. A cue's text is the chapter's title."""
        assert self._encoder is not None
        self._encoder.set_chapters(chapters)

    def __exit__(self, kind: type[BaseException] | None, failure: BaseException | None, trace: Any) -> None:
        if failure is not None:
            with suppress(OSError):  # the first failure is the one to report
                self._opened.__exit__(kind, failure, trace)
        else:
            with writing(self.path):
                self._opened.close()

    def _open(self) -> Encoder:
        remove_abandoned(self.path.parent)
        file = self._opened.enter_context(replacing(self.path))
        return self._opened.enter_context(Encoder(file, self.path.suffix, self._encoding, self._tags))


def layout(channels: int) -> str:
    """FFmpeg's name for one or two channels."""
    return "mono" if channels == 1 else "stereo"


def to_frame(samples: torch.Tensor, rate: int) -> av.AudioFrame:
    """Wrap [channels, samples] for an encoder or a filter."""
    frame = av.AudioFrame.from_ndarray(samples.contiguous().numpy(), "fltp", layout(len(samples)))
    frame.sample_rate = rate
    return frame
