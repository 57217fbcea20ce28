"""Encodes audio into bytes that can be sent on at once, for a pipe or a socket."""

import io
from typing import NamedTuple

import av
import torch

from ...core.types import Audio
from ..files import layout, to_frame


class Format(NamedTuple):
    media_type: str
    container: str  # FFmpeg's names
    encoder: str
    rate: int | None = None  # None keeps the audio's own
    channels: int | None = None
    bits_per_channel: int | None = None  # in a second
    options: tuple[tuple[str, str], ...] = ()  # the encoder's


FAST_LAME = (("compression_level", "7"),)  # half the default's time, which on a CPU is taken from the model

# By their names in OpenAI's API.
FORMATS = {
    "mp3": Format("audio/mpeg", "mp3", "libmp3lame", bits_per_channel=64_000, options=FAST_LAME),
    "opus": Format("audio/ogg", "opus", "libopus", rate=48000, bits_per_channel=48_000),
    "aac": Format("audio/aac", "adts", "aac", bits_per_channel=64_000),
    "flac": Format("audio/flac", "flac", "flac"),
    "wav": Format("audio/wav", "wav", "pcm_s16le"),
    "pcm": Format("audio/pcm", "s16le", "pcm_s16le", rate=24000, channels=1),
}
MUXER_OPTIONS = {
    "flush_packets": "1",
    "fflags": "bitexact",  # no encoder's name, so that a WAV header has the 44 bytes that simple players skip
    "page_duration": "100000",  # microseconds; Ogg would hold back a whole second
}


class _Pipe:
    """A file without `seek`, so that FFmpeg writes headers that leave the length open."""

    def __init__(self, buffer: io.BytesIO) -> None:
        self.write = buffer.write


class StreamEncoder:
    """With `whole`, all the bytes come from `finish`, and their header states the length."""

    def __init__(self, format: Format, rate: int, channels: int, whole: bool = False) -> None:
        self._whole = whole
        self._channels = format.channels or channels
        self._buffer = io.BytesIO()
        file = self._buffer if whole else _Pipe(self._buffer)
        self._container = av.open(file, "w", format.container, container_options=dict(MUXER_OPTIONS))
        stream = self._container.add_stream(
            format.encoder, format.rate or rate, dict(format.options), layout=layout(self._channels)
        )
        assert isinstance(stream, av.AudioStream)
        if format.bits_per_channel:
            stream.bit_rate = format.bits_per_channel * self._channels
        self._stream = stream

    def feed(self, audio: Audio) -> bytes:
        samples = audio.samples.numpy()  # torch would start threads for each encoding thread, and slow the model
        for start in range(0, samples.shape[1], audio.rate):
            second = samples[:, start : start + audio.rate].clip(-1, 1)
            if len(second) > self._channels:
                second = second.mean(0, keepdims=True)
            self._container.mux(self._stream.encode(to_frame(torch.from_numpy(second), audio.rate)))
        return b"" if self._whole else self._take_bytes()

    def finish(self) -> bytes:
        self._container.mux(self._stream.encode(None))  # what the encoder still holds
        self._container.close()
        return self._take_bytes()

    def _take_bytes(self) -> bytes:
        data = self._buffer.getvalue()
        self._buffer.seek(0)
        self._buffer.truncate()
        return data
