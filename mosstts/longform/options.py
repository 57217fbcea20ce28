"""How a text is rendered, beyond what one request holds."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..checks import require_range
from ..types import LONGEST_HANDLE, LOUDNESS_RANGE, Audio, Listener, OnProgress, ignore_progress


@dataclass(frozen=True)
class Options:
    single_take: bool = False  # one generation, exactly as the request says
    loop: bool = False  # for sounds
    head_handle: float = 0.0  # seconds of silence
    tail_handle: float = 0.0
    loudness: float | None = None  # LUFS. None: -20, or the level of the recording that is continued
    pronunciations: str = ""
    listener: Listener | None = None
    resume: Path | None = None  # the folder that keeps finished segments
    write: Callable[[Audio], None] | None = None  # takes the audio piece by piece, which is then not kept
    on_progress: OnProgress = ignore_progress

    def __post_init__(self) -> None:
        require_range("head_handle", self.head_handle, 0, LONGEST_HANDLE)
        require_range("tail_handle", self.tail_handle, 0, LONGEST_HANDLE)
        if self.loudness is not None:
            require_range("loudness", self.loudness, *LOUDNESS_RANGE)
