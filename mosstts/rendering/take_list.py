"""The `takes` output: each segment of a render, with its id, its place in the audio and the take that was used."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import torch

from ..core.types import Audio

TIME_DECIMALS = 3
PEAKS_PER_SECOND = 10
HIGHEST_PEAK = 255


@dataclass(frozen=True)
class ListedTake:
    id: str
    chapter: int | None  # its number, if the text has chapters
    speaker: str
    start: float  # in seconds. In a book, from the start of the chapter
    end: float
    text: str  # the user's own words
    take: int  # from 1
    doubt: str  # empty for a good take
    stored: Mapping[int, str] = field(default_factory=dict)  # the resume key of each of the segment's takes so far
    peaks: bytes = field(default=b"", repr=False)  # the take's outline, for a waveform

    def as_json(self) -> dict[str, object]:
        return {
            "id": self.id,
            "chapter": self.chapter,
            "speaker": self.speaker,
            "start": round(self.start, TIME_DECIMALS),
            "end": round(self.end, TIME_DECIMALS),
            "text": self.text,
            "take": self.take,
            "doubt": self.doubt,
        }


def peaks_of(audio: Audio) -> bytes:
    """The highest amplitude in each stretch of the audio, as a share of the highest of all."""
    if not audio.seconds:
        return b""
    amplitudes = audio.samples.abs().amax(0, keepdim=True)
    peaks = torch.nn.functional.max_pool1d(amplitudes, audio.rate // PEAKS_PER_SECOND, ceil_mode=True)[0]
    scaled = peaks * HIGHEST_PEAK / (float(peaks.max()) or 1)
    return scaled.round().to(torch.uint8).numpy().tobytes()


def takes_json(takes: Iterable[ListedTake]) -> str:
    """A JSON list with a segment on each line, so that a search for some words also shows their id."""
    lines = [json.dumps(take.as_json(), ensure_ascii=False) for take in takes]
    return "[\n" + ",\n".join(lines) + "\n]\n"
