"""Streams a text segment after segment, with the plan, the voices and the pauses of a render."""

from collections.abc import Iterator
from contextlib import closing

import torch
from torch import Tensor

from ...audio.live.leveller import Leveller
from ...audio.live.tempo import Tempo
from ...core.messages import Message
from ...core.types import Audio, Request
from ...engine.base import Engine
from ...engine.live import LiveBatch
from ..narration import Narration, add_with_cues
from ..options import DEFAULT_LUFS, Options
from ..report import Rendering
from ..takes.duration import fit_to_share
from ..takes.recorder import KeptTake
from ..takes.segments import Segment, Speaker
from .pieces import Pieces, in_seconds
from .recorder import Event, LiveRecorder


class LiveNarration(Narration):
    RECORDER = LiveRecorder
    _recorder: LiveRecorder

    def __init__(self, engine: Engine, request: Request, options: Options) -> None:
        super().__init__(engine, request, options)
        self._plan = self.plan_text()
        self._wanted = self._recorder.review(self._segments_of([self._plan]))
        self.expected_seconds = self._plan.seconds
        self._timeline = self.new_timeline(write=lambda audio: None)
        self._own_lufs: dict[Speaker, float] = {}  # of each speaker's last take, which the next is likely to have
        if options.resume is not None:
            self.stats.warn(Message("{resume} was ignored: a stream neither keeps nor reuses takes."))

    def pieces(self, batch: LiveBatch) -> Pieces[Rendering]:
        with closing(self._recorder.record_live(self._wanted, batch)) as events:
            yield from self._silence(self._options.head_handle + self._plan.opening_pause)
            for segment in self._plan.segments:
                yield from self._segment(segment, events)
        self.require_sound(self._timeline)
        yield from self._silence(self._options.tail_handle)
        return self.result(self._timeline)

    def _segment(self, segment: Segment, events: Iterator[Event]) -> Pieces[None]:
        finisher = None
        free_pause = self._plan.free_pause_after(segment)
        event = next(events)
        while not isinstance(event, KeptTake):
            if event is None:
                yield None
            else:
                speed = segment.speed * fit_to_share(segment, event.asked_frames, free_pause).speed
                finisher = finisher or self._new_finisher(segment.speaker, speed)
                yield from finisher.feed(event.samples)
            event = next(events)
        assert finisher is not None
        yield from finisher.finish()
        self._own_lufs[segment.speaker] = finisher.leveller.lufs

        audio = finisher.joined()
        self.list_take(segment, event, self._timeline.seconds, audio)
        if audio.seconds:
            add_with_cues(self._timeline, self._plan, segment, audio)
        extra_pause = fit_to_share(segment, event.asked_frames, free_pause).extra_pause
        if event.result.fault:
            self.stats.announce_warnings(self._options.on_progress)
        yield from self._silence(self._plan.pause_after(segment) + extra_pause)

    def _new_finisher(self, speaker: Speaker, speed: float) -> "_Finisher":
        rate = self.engine.sample_rate
        channels = self.engine.channels
        leveller = Leveller(rate, channels, self._lufs, self._own_lufs.get(speaker, DEFAULT_LUFS))
        return _Finisher(rate, Tempo(rate, channels, speed), leveller)

    def _silence(self, seconds: float) -> Iterator[Audio]:
        return in_seconds(self._timeline.add_silence(seconds))


class _Finisher:
    """Gives one take its speed and its level, and keeps it for the subtitles."""

    def __init__(self, rate: int, tempo: Tempo, leveller: Leveller) -> None:
        self.leveller = leveller
        self._rate = rate
        self._tempo = tempo
        self._pieces: list[Tensor] = []

    def feed(self, samples: Tensor) -> Iterator[Audio]:
        return self._give(self.leveller.feed(self._tempo.feed(samples)))

    def finish(self) -> Iterator[Audio]:
        rest = self.leveller.feed(self._tempo.finish())
        return self._give(torch.cat([rest, self.leveller.finish()], 1))

    def joined(self) -> Audio:
        return Audio(torch.cat(self._pieces, 1), self._rate)

    def _give(self, samples: Tensor) -> Iterator[Audio]:
        self._pieces.append(samples)
        if samples.shape[1]:
            yield Audio(samples.clone(), self._rate)  # the caller may change it
