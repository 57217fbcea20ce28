"""What the worker does for a request: speak an order, or make one take."""

from collections.abc import Iterator
from dataclasses import replace

import torch

from ..core.messages import Message
from ..core.types import Audio, OnProgress, Request, Take, Voice
from ..engine.adapting import with_guidance
from ..engine.base import Engine
from ..engine.live import LiveBatch
from ..engine.model_info import Ability, ModelInfo
from ..rendering.options import DEFAULT_LUFS, Options
from ..rendering.report import RenderStats
from ..rendering.streaming.pieces import Pieces, in_seconds, wait_for
from ..rendering.streaming.speech import live_speech
from ..text.delivery import without_marks
from ..text.spoken import has_words, total_pause_seconds
from .errors import FIELD_NAMES, ApiError, log
from .order import Order

MAX_AUDIO_SECONDS = 30 * 60  # that an order is expected to last. Only pause marks or a low speed make it that long
WORDLESS_SECONDS = 0.5


class OrderedSpeech:
    def __init__(self, engine: Engine, order: Order, voice: Voice | None, on_progress: OnProgress) -> None:
        self._engine = engine
        self._order = order
        self._request = _request(order, voice, engine.info)
        is_sound = self._request.task == "sound"
        self._options = Options(loudness=None if is_sound else DEFAULT_LUFS, on_progress=on_progress)
        self._stats = RenderStats(on_progress)

    def pieces(self, batch: LiveBatch) -> Pieces[None]:
        text = self._order.input
        if text.strip() and not has_words(without_marks(text)):
            yield from self._silence(total_pause_seconds(text) or WORDLESS_SECONDS)
            return
        speech = live_speech(self._engine, self._request, self._options)
        self._stats = speech.stats
        self._require_bounded(speech.expected_seconds)
        result = yield from speech.pieces(batch)
        for take in result.segments:
            if take.doubt:  # the words stay out of the log, because they are the client's
                log.warning("The take at %.1f s of an answer %s.", take.start, take.doubt)

    def outcome(self) -> tuple[list[str], dict[str, int]]:
        """The warnings so far, and the usage as OpenAI states it."""
        stats = self._stats
        warnings = [Message.of(warning).spelled(FIELD_NAMES) for warning in (*stats.warnings, *self._order.warnings)]
        total = stats.prompt_tokens + stats.steps
        return warnings, {"input_tokens": stats.prompt_tokens, "output_tokens": stats.steps, "total_tokens": total}

    def _require_bounded(self, seconds: float) -> None:
        minutes = seconds / self._order.speed / 60
        if minutes > MAX_AUDIO_SECONDS / 60:
            message = f"input would last {minutes:.0f} minutes, and the limit is {MAX_AUDIO_SECONDS // 60}. Shorten it."
            raise ApiError(413, message, "input")

    def _silence(self, seconds: float) -> Iterator[Audio]:
        """Clients send a text sentence by sentence, also a lone "* * *" or emoji, and an error would interrupt them."""
        self._require_bounded(seconds)
        self._stats.warn("input has no words, so the answer is silence.")
        rate = self._engine.sample_rate
        return in_seconds(Audio(torch.zeros(1).expand(self._engine.channels, round(seconds * rate) or 1), rate))


def one_take(request: Request, on_progress: OnProgress, batch: LiveBatch) -> Pieces[Take]:
    """A take as `Engine.takes` would make it."""
    take = batch.add(request, on_progress)
    try:
        yield from wait_for(take)
    finally:
        result = take.stop()
    return result


def _request(order: Order, voice: Voice | None, model: ModelInfo) -> Request:
    request = Request(order.input, instruction=order.instructions, language=order.language, seed=order.seed)
    request = with_guidance(replace(request, exaggeration=order.exaggeration), order.guidance, model)
    if model.tasks[0] == "sound":
        return replace(request, task="sound")
    # A model that cannot clone keeps a voice by continuing its recording.
    if voice and voice.transcript and not model.can(Ability.CLONE) and model.can(Ability.CONTINUE):
        return replace(request, prefix=voice)
    return replace(request, voices=(voice,))
