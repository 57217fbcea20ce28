"""Reads the sound of audio and video files with PyAV, as a player would play it."""

import io
import math
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import BinaryIO, cast

import av
import numpy as np
import psutil
import torch
from torch import Tensor

from ..core.cues import clock
from ..core.errors import InputError
from ..core.types import Audio, OnProgress, Progress, ignore_progress

Source = str | Path | BinaryIO

MAX_SECONDS = 24 * 3600
MAX_DRIFT_SECONDS = 0.04  # timestamps are rounded, so a frame that is this near to its time is left where it is
MAX_OVERLAP_SECONDS = 0.5  # a clock that goes back further has started anew, as in files that were joined
MAX_BROADCAST_GAP_SECONDS = 10.0  # in a format whose clock may jump, FFmpeg too takes a longer gap for a jump
MAX_READ_FAILURES = 100  # in a row
MIN_REPORTED_DAMAGE_SECONDS = 0.2
PIECE_SAMPLES = 1 << 18
# A playlist names other files and addresses, which FFmpeg would open unless no protocol is allowed.
NO_OTHER_FILES = {"protocol_whitelist": "none"}


class NoSoundError(InputError):
    """A file holds no audio that can be decoded."""


class _MediaFile:
    """Tells FFmpeg of a seek that fails, as a damaged file's may. PyAV would print the exception, or raise it later."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.name = getattr(file, "name", "<none>")  # its suffix helps FFmpeg to tell the format
        self.read = file.read
        self.tell = file.tell

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        try:
            return self._file.seek(offset, whence)
        except (OSError, ValueError, OverflowError):
            return -1


def read_audio(path: str | Path, max_seconds: float = math.inf) -> Audio:
    """The default track of any file that FFmpeg knows, up to `max_seconds`. Surround sound is mixed down to stereo."""
    return Soundtrack(path).read(max_seconds)


def decode_audio(file: BinaryIO, container_name: str | None = None) -> Audio | None:
    """The audio in an open file, or None if it has none that can be used. `container_name` forces a format."""
    try:
        return Soundtrack(file, container_name).read()
    except InputError:
        return None


@contextmanager
def open_media(source: Source, container_name: str | None = None) -> Iterator[av.container.InputContainer | None]:
    """The file's container, or None if FFmpeg does not know its format."""
    with ExitStack() as opened:
        if isinstance(source, str | Path):
            try:
                # FFmpeg gets an open file, because it would take a name with a colon for a network address.
                source = opened.enter_context(Path(source).open("rb"))
            except OSError as error:
                raise InputError.unreadable(source, error) from None  # type: ignore[arg-type]
        source.seek(0)
        try:
            file = _MediaFile(source)
            container = opened.enter_context(
                av.open(file, "r", container_name, container_options=NO_OTHER_FILES, metadata_errors="ignore")
            )
        except (av.FFmpegError, ValueError, OSError):
            container = None
        yield container


def start_seconds(container: av.container.InputContainer) -> float:
    """The timestamp that a player shows as 0:00, from which subtitles count."""
    return (container.start_time or 0) / av.time_base


def readable_packets(container: av.container.InputContainer, stream: av.stream.Stream) -> Iterator[av.Packet]:
    """The stream's packets. Reading goes on after a damaged stretch of the file."""
    failures = 0
    while failures < MAX_READ_FAILURES:
        try:
            for packet in container.demux(stream):
                failures = 0
                yield packet
        except av.FFmpegError:
            failures += 1
        except IndexError:  # PyAV ends in this way if a further stream turned up while it read
            return
        else:
            return


class Soundtrack:
    """A file's default audio track. It is decoded anew for each use, so a whole film takes no memory."""

    def __init__(self, source: Source, container_name: str | None = None, name: str = "") -> None:
        self._source = source
        self._container_name = container_name
        self._name = name or str(source)
        self.warnings: list[str] = []  # of the last reading
        with self._opened() as (container, stream):
            first = next(_Decoder(container, stream).frames(), None)
            self.stated_seconds = (container.duration or 0) / av.time_base  # only good for showing progress
        if first is None or first.sample_rate <= 0:
            raise self._no_sound()
        self.rate = first.sample_rate
        self.channels = min(first.layout.nb_channels, 2)

    def pieces(self, rate: int) -> Iterator[Tensor]:
        """The track from 0:00 on at that rate, as [channels, samples]. A gap in it is silence."""
        with self._opened() as (container, stream):
            decoder = _Decoder(container, stream)
            placer = _Placer(container, rate, self.channels, self._name)
            yield from _gathered(placer.samples(decoder.frames()))
        self.warnings = []
        if decoder.lost_seconds >= MIN_REPORTED_DAMAGE_SECONDS:
            self.warnings.append(
                f"{self._name} is damaged from {clock(decoder.first_loss)} on, and about "
                f"{decoder.lost_seconds:.1f} s of its sound are missing. Use a whole copy if you have one."
            )

    def read(self, max_seconds: float = math.inf, on_progress: OnProgress = ignore_progress) -> Audio:
        """The track in memory, up to `max_seconds`."""
        wanted = round(min(max_seconds, MAX_SECONDS) * self.rate)
        free_bytes = psutil.virtual_memory().available
        kept = []
        length = 0
        with closing(self.pieces_with_progress(on_progress)) as pieces:
            for piece in pieces:
                kept.append(piece[:, : wanted - length])
                length += kept[-1].shape[1]
                if 2 * length * self.channels * piece.element_size() > free_bytes:  # joining them makes a copy
                    raise InputError(f"{self._name} is too long for the free RAM. Cut it into parts.")
                if length >= wanted:
                    break
        if not kept:
            raise self._no_sound()
        return Audio(torch.cat(kept, 1), self.rate)

    def pieces_with_progress(self, on_progress: OnProgress) -> Generator[Tensor, None, None]:
        """The pieces at the track's own rate."""
        seconds = 0.0
        for piece in self.pieces(self.rate):
            seconds += piece.shape[1] / self.rate
            on_progress(Progress("checking", int(seconds), math.ceil(max(seconds, self.stated_seconds)), "the sound"))
            yield piece

    @contextmanager
    def _opened(self) -> Iterator[tuple[av.container.InputContainer, av.AudioStream]]:
        with open_media(self._source, self._container_name) as container:
            stream = _default_track(container) if container else None
            if container is None or stream is None:
                raise self._no_sound()
            yield container, stream

    def _no_sound(self) -> NoSoundError:
        return NoSoundError(
            f"{self._name} holds no audio that can be decoded. Use a whole WAV, FLAC, MP3 or video file."
        )


def _default_track(container: av.container.InputContainer) -> av.AudioStream | None:
    """The first track that is marked as the default, or else the first. One without a decoder does not count."""
    tracks = [stream for stream in container.streams.audio if stream.codec_context is not None]
    marked = [stream for stream in tracks if stream.disposition & av.stream.Disposition.default]
    return next(iter(marked or tracks), None)


class _Decoder:
    """Decodes a track, and skips the packets that are damaged or that are no audio, such as a tag between two MP3s."""

    def __init__(self, container: av.container.InputContainer, stream: av.AudioStream) -> None:
        self._container = container
        self._stream = stream
        self.lost_seconds = 0.0
        self.first_loss = 0.0

    def frames(self) -> Iterator[av.AudioFrame]:
        for packet in readable_packets(self._container, self._stream):
            try:
                frames = self._stream.decode(packet)
            except av.FFmpegError:
                self._note_loss(packet)
            else:
                yield from frames

    def _note_loss(self, packet: av.Packet) -> None:
        tick = float(self._stream.time_base or 0)
        if not self.lost_seconds:
            self.first_loss = max(0.0, (packet.pts or 0) * tick - start_seconds(self._container))
        self.lost_seconds += (packet.duration or 0) * tick


class _Placer:
    """Puts frames where their timestamps say, in one rate and one layout, although both may change within a file."""

    def __init__(self, container: av.container.InputContainer, rate: int, channels: int, name: str) -> None:
        self._rate = rate
        self._channels = channels
        self._name = name
        self._origin = start_seconds(container)
        may_jump = container.format.flags & cast(int, av.format.Flags.ts_discont.value)
        self._max_gap = MAX_BROADCAST_GAP_SECONDS if may_jump else math.inf
        self._seconds = 0.0  # that have been placed
        self._frame_format: tuple[str, str, int] | None = None
        self._converter: av.AudioResampler | None = None

    def samples(self, frames: Iterator[av.AudioFrame]) -> Iterator[np.ndarray]:
        for frame in frames:
            gap = self._gap_before(frame)
            if gap < 0:
                continue  # its time is filled already
            self._seconds += gap + frame.samples / frame.sample_rate
            if self._seconds > MAX_SECONDS:
                raise InputError(f"{self._name} is longer than {MAX_SECONDS // 3600} hours. Cut it into parts.")
            yield from self._silence(round(gap * self._rate))
            yield from self._converted(frame)
        yield from self._convert(None)

    def _gap_before(self, frame: av.AudioFrame) -> float:
        if frame.time is None:
            return 0.0
        gap = frame.time - self._origin - self._seconds
        is_jump = gap < -MAX_OVERLAP_SECONDS or (gap > self._max_gap and self._seconds > 0)
        if is_jump:
            self._origin += gap
        return 0.0 if is_jump or abs(gap) <= MAX_DRIFT_SECONDS else gap

    def _silence(self, length: int) -> Iterator[np.ndarray]:
        for start in range(0, length, PIECE_SAMPLES):
            yield np.zeros((self._channels, min(PIECE_SAMPLES, length - start)), np.float32)

    def _converted(self, frame: av.AudioFrame) -> Iterator[np.ndarray]:
        frame_format = (frame.format.name, frame.layout.name, frame.sample_rate)
        if frame_format != self._frame_format:
            yield from self._convert(None)
            self._frame_format = frame_format
            self._converter = av.AudioResampler("fltp", "mono" if self._channels == 1 else "stereo", self._rate)
        frame.pts = None
        yield from self._convert(frame)

    def _convert(self, frame: av.AudioFrame | None) -> list[np.ndarray]:
        """None gives what the converter still holds."""
        if self._converter is None:
            return []
        try:
            return [converted.to_ndarray() for converted in self._converter.resample(frame)]
        except (av.FFmpegError, ValueError):
            raise InputError(f"{self._name} has sound in a form that cannot be converted. Save it as WAV.") from None


def _gathered(arrays: Iterator[np.ndarray]) -> Iterator[Tensor]:
    """Joins a codec's short frames into pieces of a few seconds."""
    waiting = []
    length = 0
    for array in arrays:
        waiting.append(array)
        length += array.shape[1]
        if length >= PIECE_SAMPLES:
            yield torch.from_numpy(np.concatenate(waiting, 1))
            waiting = []
            length = 0
    if length:
        yield torch.from_numpy(np.concatenate(waiting, 1))
