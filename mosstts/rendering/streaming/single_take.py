"""Streams one generation as it stands: nothing is cut, trimmed or levelled."""

from ...audio.live.tempo import Tempo
from ...core.cues import Cue
from ...core.types import Audio, Request
from ...engine.base import Engine
from ...engine.live import LiveBatch
from ..options import Options
from ..report import Rendering
from ..timeline import Timeline
from ..unsegmented import admit_unsegmented, review_take
from .pieces import PieceReader, Pieces, in_seconds


class LiveSingleTake:
    def __init__(self, engine: Engine, request: Request, options: Options) -> None:
        self._engine = engine
        self._options = options
        self._request, self.stats = admit_unsegmented(engine, request, options, ())
        self.expected_seconds = engine.info.expected_frames(request.text) / engine.info.frame_rate

    def pieces(self, batch: LiveBatch) -> Pieces[Rendering]:
        engine = self._engine
        options = self._options
        timeline = Timeline(engine.sample_rate, engine.channels, write=lambda audio: None)
        yield from in_seconds(timeline.add_silence(options.head_handle))
        for piece in self._speech(batch):
            if piece is None:
                yield None
            elif piece.seconds:
                timeline.add(piece)
                yield Audio(piece.samples.clone(), piece.rate)  # the caller may change it
        timeline.cues.append(Cue(options.head_handle, timeline.seconds, self._request.text))
        yield from in_seconds(timeline.add_silence(options.tail_handle))
        return self.stats.rendering(engine, "single take", self._request.seed, timeline)

    def _speech(self, batch: LiveBatch) -> Pieces[None]:
        rate = self._engine.sample_rate
        tempo = Tempo(rate, self._engine.channels, self._options.speed)
        live_take = batch.add(self._request, self.stats.stopwatch)
        try:
            for piece in PieceReader(self._engine.info.frame_rate).read(live_take):
                yield None if piece is None else Audio(tempo.feed(piece.samples), rate)
        finally:
            take = live_take.stop()
        yield Audio(tempo.finish(), rate)
        review_take(take, self._request.max_new_tokens, self.stats)
        self.stats.generated_seconds = take.audio.seconds
