"""`stream`, which gives a request's audio while the rest is being made."""

from collections.abc import Generator, Iterator
from contextlib import closing
from typing import Any

from ...core.errors import InputError
from ...core.types import Audio, Request
from ...engine.base import Engine
from ..options import Options
from ..report import Rendering
from .speech import LiveSpeech, live_speech

RENDER_ONLY_OPTIONS = ("write", "plan_only", "on_finished")


def stream(engine: Engine, request: Request, **options: Any) -> "AudioStream":
    """Checks the request, and returns an iterator of `Audio` pieces. `options` are those of `render`."""
    for name in RENDER_ONLY_OPTIONS:
        if options.get(name):
            raise InputError(f"A stream has no {name} option. Leave it out, or call render.")
    return AudioStream(engine, live_speech(engine, request, Options(**options)))


class AudioStream(Iterator[Audio]):
    """The model runs only while the next piece is asked for. Closing the stream, or dropping it, frees its rows."""

    def __init__(self, engine: Engine, speech: LiveSpeech) -> None:
        self.result: Rendering | None = None  # after the last piece: the report and the subtitles, without the audio
        self._stats = speech.stats
        self._pieces = _run(engine, speech)

    @property
    def warnings(self) -> tuple[str, ...]:
        """Those so far, with each take that was stopped or is doubtful."""
        return self.result.warnings if self.result else self._stats.warnings

    def __next__(self) -> Audio:
        try:
            return next(self._pieces)
        except StopIteration as end:
            self.result = self.result or end.value
            raise StopIteration from None

    def close(self) -> None:
        self._pieces.close()

    def __enter__(self) -> "AudioStream":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _run(engine: Engine, speech: LiveSpeech) -> Generator[Audio, None, Rendering]:
    stopwatch = speech.stats.stopwatch
    batch = engine.open(stopwatch).live_batch()
    with closing(speech.pieces(batch)) as pieces:
        while True:
            try:
                piece = next(pieces)
            except StopIteration as end:
                return end.value
            if piece is None:
                batch.step(stopwatch)
            else:
                yield piece
                stopwatch.skip()
