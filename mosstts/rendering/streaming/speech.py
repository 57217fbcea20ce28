"""Chooses how a request is streamed."""

from dataclasses import replace
from typing import Protocol

from ...core.types import Audio, Request
from ...engine.base import Engine
from ...engine.live import LiveBatch
from ..options import Options
from ..report import Rendering, RenderStats
from ..speech import loop_warnings
from ..unsegmented import admit_unsegmented, render_unsegmented
from .narration import LiveNarration
from .pieces import Pieces, in_seconds
from .single_take import LiveSingleTake


class LiveSpeech(Protocol):
    """A request that has passed its checks. The model has not been touched yet."""

    stats: RenderStats
    expected_seconds: float

    def pieces(self, batch: LiveBatch) -> Pieces[Rendering]: ...


def live_speech(engine: Engine, request: Request, options: Options) -> LiveSpeech:
    speech: LiveSpeech
    if request.task == "sound":
        speech = _WholeSound(engine, request, options)
    elif options.single_take:
        speech = LiveSingleTake(engine, request, options)
    else:
        speech = LiveNarration(engine, request, options)
    speech.stats.warn(*loop_warnings(request, options))
    speech.stats.announce_warnings(options.on_progress)
    return speech


class _WholeSound:
    """A sound's takes are faded into each other and cut to length, so it comes only once it is whole."""

    def __init__(self, engine: Engine, request: Request, options: Options) -> None:
        self._engine = engine
        self._request = request
        self._options = options
        _, self.stats = admit_unsegmented(engine, request, options, ())
        self.expected_seconds = request.seconds or 0.0

    def pieces(self, batch: LiveBatch) -> Pieces[Rendering]:
        parts: list[Audio] = []
        options = replace(self._options, write=parts.append)
        result = render_unsegmented(self._engine, self._request, options, self.stats.warnings)
        for part in parts:
            yield from in_seconds(part)
        return result
