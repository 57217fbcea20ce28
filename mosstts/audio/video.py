"""Gives a video a new soundtrack. Its picture is copied packet by packet, so it keeps its quality and its times."""

import io
import os
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from ..core.errors import InputError
from ..core.storage import remove_abandoned, replacing, require_unprotected, writing
from ..core.types import Audio
from .files import layout, to_frame
from .reading import MAX_SECONDS, NoSoundError, Soundtrack, Source, open_media, readable_packets, start_seconds
from .sink import Sink

VIDEO_FORMATS = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska"}
SOUND_RATE = 48000
BITS_A_CHANNEL = 96_000  # a second
APPLE_HEVC_TAG = "hvc1"  # Apple's players refuse HEVC under FFmpeg's own tag


class Video:
    """A file with a moving picture."""

    def __init__(self, source: Source, name: str = "") -> None:
        self.source = source
        self.name = name or str(source)
        with open_media(source) as container:
            picture = _picture_of(container, self.name)
            assert container is not None
            self.codec = picture.codec_context.name
            self.seconds = _picture_seconds(container, picture)
        if not 0 < self.seconds <= MAX_SECONDS:
            raise InputError(f"{self.name} is empty, or longer than {MAX_SECONDS // 3600} hours. Use another video.")

    def soundtrack(self) -> Soundtrack | None:
        """Its own sound, if it has any."""
        try:
            return Soundtrack(self.source, name=self.name)
        except NoSoundError:
            return None

    def fits(self, suffix: str) -> bool:
        """Whether a file with that suffix can hold the picture. Only FFmpeg's trying it tells for sure."""
        with open_media(self.source) as container:
            picture = _picture_of(container, self.name)
            try:
                with av.open(io.BytesIO(), "w", VIDEO_FORMATS[suffix]) as trial:
                    _add_copy_of(picture, trial)
                    trial.start_encoding()
            except (av.FFmpegError, ValueError):
                return False
        return True


def check_video_destination(path: Path, video: Video) -> None:
    """Refuses a path that the video could not be written to, before any audio is made."""
    if path.suffix.lower() not in VIDEO_FORMATS:
        raise InputError(f"{path} has no known video format. End its name with one of {', '.join(VIDEO_FORMATS)}.")
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"{path} cannot be written. Name a file in a folder that exists and may be written to.")
    require_unprotected(path)
    if not video.fits(path.suffix.lower()):
        others = " or ".join(filter(video.fits, VIDEO_FORMATS))
        remedy = f"End the output's name with {others}." if others else "Convert it to H.264."
        raise InputError(f"A {path.suffix} file cannot hold the {video.codec} picture of {video.name}. {remedy}")


class VideoWriter:
    """Writes `video` with the audio that it is given piece by piece. The file takes the place of `path` once whole."""

    def __init__(self, path: str | Path, video: Video) -> None:
        self.path = Path(path)
        check_video_destination(self.path, video)
        self.seconds = 0.0
        self._video = video
        self._opened = ExitStack()
        self._sound: av.AudioStream | None = None

    def __enter__(self) -> "VideoWriter":
        return self

    def write(self, audio: Audio) -> None:
        """Appends the audio, and the picture that goes with it. The first call sets the channels."""
        with writing(self.path):
            if self._sound is None:
                self._sound = self._open(len(audio.samples))
            for start in range(0, audio.samples.shape[1], audio.rate):
                second = audio.samples[:, start : start + audio.rate].clamp(-1, 1)
                frame = to_frame(second, audio.rate)
                frame.time_base = Fraction(1, audio.rate)
                frame.pts = round(self.seconds * audio.rate)
                self.seconds += second.shape[1] / audio.rate
                self._copy_picture(until=self.seconds)
                self._container.mux(self._sound.encode(frame))
                self._sink.raise_failure()

    def __exit__(self, kind: type[BaseException] | None, failure: BaseException | None, trace: Any) -> None:
        if failure is not None:
            with suppress(OSError, av.FFmpegError):  # the first failure is the one to report
                self._opened.__exit__(kind, failure, trace)
        elif self._sound is not None:
            with writing(self.path), self._opened:
                self._container.mux(self._sound.encode(None))  # what the encoder still holds
                self._copy_picture(until=float("inf"))

    def _open(self, channels: int) -> av.AudioStream:
        remove_abandoned(self.path.parent)
        self._sink = self._opened.enter_context(Sink(self._opened.enter_context(replacing(self.path))))
        source = self._opened.enter_context(open_media(self._video.source))
        picture = _picture_of(source, self._video.name)
        assert source is not None
        self._container = self._opened.enter_context(av.open(self._sink, "w", VIDEO_FORMATS[self.path.suffix.lower()]))
        self._picture = _add_copy_of(picture, self._container)
        self._packets = _packets_from_zero(source, picture)
        self._copied_seconds = 0.0
        sound = self._container.add_stream("aac", SOUND_RATE, layout=layout(channels))
        assert isinstance(sound, av.AudioStream)
        sound.bit_rate = BITS_A_CHANNEL * channels
        return sound

    def _copy_picture(self, until: float) -> None:
        while self._copied_seconds < until and (packet := next(self._packets, None)) is not None:
            self._copied_seconds = float((packet.dts or packet.pts or 0) * packet.time_base)
            packet.stream = self._picture
            try:
                self._container.mux(packet)
            except av.FFmpegError as error:
                self._sink.raise_failure()
                raise InputError(
                    f"The picture of {self._video.name} cannot be copied ({error.strerror}). Convert it to H.264."
                ) from None


def _picture_of(container: av.container.InputContainer | None, name: str) -> av.VideoStream:
    """The first video stream that is not a cover."""
    for stream in container.streams.video if container else ():
        if stream.codec_context is not None and not stream.disposition & av.stream.Disposition.attached_pic:
            return stream
    raise InputError(f"{name} holds no picture that can be read. Use a whole video, such as an MP4.")


def _picture_seconds(container: av.container.InputContainer, picture: av.VideoStream) -> float:
    """When the picture ends. Matroska states only the whole file's length, and a browser's recording states none."""
    if picture.duration and picture.time_base:
        return float(((picture.start_time or 0) + picture.duration) * picture.time_base) - start_seconds(container)
    ends = (
        (packet.pts + (packet.duration or 0)) * packet.time_base
        for packet in _packets_from_zero(container, picture)
        if packet.pts is not None
    )
    return float(max(ends, default=0))


def _add_copy_of(picture: av.VideoStream, container: av.container.OutputContainer) -> av.VideoStream:
    # `opaque` keeps PyAV from looking for an encoder, which a copy does not need.
    copy = container.add_stream_from_template(picture, opaque=True)
    copy.time_base = picture.time_base
    if picture.sample_aspect_ratio:  # a DVD's rip may state its wide pixels only in the container
        copy.codec_context.sample_aspect_ratio = picture.sample_aspect_ratio
    if picture.codec_context.name == "hevc" and container.format.name != "matroska":
        copy.codec_context.codec_tag = APPLE_HEVC_TAG
    return copy


def _packets_from_zero(container: av.container.InputContainer, picture: av.VideoStream) -> Iterator[av.Packet]:
    """The picture's packets, with times that count from the player's 0:00 as the new sound does."""
    origin = round(start_seconds(container) / picture.time_base) if picture.time_base else 0
    for packet in readable_packets(container, picture):
        if not packet.size:
            continue
        if packet.pts is not None:
            packet.pts -= origin
        if packet.dts is not None:
            packet.dts -= origin
        yield packet
