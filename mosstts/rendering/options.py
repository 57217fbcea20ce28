"""How a text is rendered, beyond what one request holds."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import InputError
from ..core.messages import Message
from ..core.types import (
    LOUDNESS_RANGE,
    MAX_HANDLE_SECONDS,
    NUMBER_STYLES,
    SPEED_RANGE,
    Audio,
    Listener,
    OnProgress,
    Voice,
    ignore_progress,
)
from ..engine.validation import require_range
from .takes.retakes import Retakes, read_retakes

DEFAULT_LUFS = -20.0

WriteAudio = Callable[[Audio], None]


@dataclass(frozen=True)
class Options:
    """The keyword arguments of `render`, `render_script`, `render_dub` and `render_book`."""

    single_take: bool = False  # one generation, exactly as the request says
    loop: bool = False  # make a sound repeat without a click
    head_handle: float = 0.0  # seconds of silence before the audio
    tail_handle: float = 0.0  # seconds of silence after it
    loudness: float | None = None  # LUFS. None: -20, or the level of the recording that is continued
    pronunciations: str = ""  # lines of `word = how to say it`
    listener: Listener | None = None  # checks the words of each take
    resume: Path | None = None  # the folder that keeps finished segments
    write: WriteAudio | None = None  # receives the audio piece by piece, which is then not kept
    on_progress: OnProgress = ignore_progress
    retakes: Retakes = ""  # lines of `ID = N`, which choose take N of a segment
    plan_only: bool = False  # list what would be read, and make no audio
    speed: float = 1.0  # of the speech and of the pauses that the text does not mark
    numbers: str = "auto"  # whether digits are spelt out for the model: auto, spell or keep
    quote_voice: Voice | None = None  # speaks the quoted speech of a text or a book
    on_finished: WriteAudio | None = None  # receives each finished segment with its pause, to be listened to at once
    first_alone: bool = False  # make the first segment ahead of the batch, so that it is finished sooner

    def __post_init__(self) -> None:
        require_range("head_handle", self.head_handle, 0, MAX_HANDLE_SECONDS)
        require_range("tail_handle", self.tail_handle, 0, MAX_HANDLE_SECONDS)
        if self.loudness is not None:
            require_range("loudness", self.loudness, *LOUDNESS_RANGE)
        require_range("speed", self.speed, *SPEED_RANGE)
        if self.numbers not in NUMBER_STYLES:
            raise InputError(Message("{numbers}: {value!r} is not known. Use auto, spell or keep.", value=self.numbers))
        read_retakes(self.retakes)  # refuses a broken line
