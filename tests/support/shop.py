"""Checks a finished file as a shop would, with none of the product's own meters."""

from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
import pyloudnorm
from scipy.signal import resample_poly

WINDOW_SECONDS = 0.05
SPEECH_DB = -55


class Inspected(NamedTuple):
    samples: np.ndarray  # [channels, samples]
    rate: int
    bitrates: set[int]  # of the packets, in kb/s
    tags: dict[str, str]
    cover: bytes | None


def inspect(path: Path) -> Inspected:
    with av.open(str(path)) as container:
        sound = container.streams.audio[0]
        tags = {name.lower(): text for name, text in {**sound.metadata, **container.metadata}.items()}
        packets = [packet for packet in container.demux() if packet.size]
        cover = next((bytes(packet) for packet in packets if packet.stream.type == "video"), None)
        packets = [packet for packet in packets if packet.stream.type == "audio"]
        planar = av.AudioResampler(format="fltp")
        frames = [piece for packet in packets for frame in packet.decode() for piece in planar.resample(frame)]
        bitrates = {round(packet.size / float(packet.duration * packet.time_base) / 125) for packet in packets[1:-2]}
        return Inspected(np.hstack([frame.to_ndarray() for frame in frames]), sound.rate, bitrates, tags, cover)


def decibels(power):
    return 10 * np.log10(np.maximum(power, 1e-20))


def true_peak(file: Inspected) -> float:
    return decibels(np.square(resample_poly(file.samples, 4, 1, axis=1)).max())


def assert_audiobook(path: Path) -> Inspected:
    file = inspect(path)
    assert (path.suffix, file.rate, len(file.samples), file.bitrates) == (".mp3", 44100, 1, {192})
    assert -23 <= decibels(np.square(file.samples).mean()) <= -18 and true_peak(file) < -3
    size = round(WINDOW_SECONDS * file.rate)
    windows = decibels(np.square(file.samples[0, : file.samples.shape[1] // size * size]).reshape(-1, size).mean(1))
    first, *_, last = np.flatnonzero(windows > SPEECH_DB)
    assert 0.5 <= first * WINDOW_SECONDS <= 1 and 1 <= (len(windows) - 1 - last) * WINDOW_SECONDS <= 5
    assert windows.min() > -90 and max(windows[: first - 3].max(), windows[last + 4 :].max()) < -60
    return file


def assert_podcast(path: Path) -> Inspected:
    file = inspect(path)
    assert (path.suffix, file.rate, file.bitrates) == (".mp3", 44100, {128})
    assert abs(pyloudnorm.Meter(file.rate).integrated_loudness(file.samples.T) + 16) < 0.5 and true_peak(file) < -1
    return file
