"""`convert_voice`, which gives a recording another voice and keeps its words and its timing."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..core.errors import GenerationError, InputError
from ..core.messages import Message
from ..core.types import MAX_SEED, WAITING_STAGES, Audio, OnProgress, Progress, Voice, ignore_progress
from ..engine import catalog
from ..engine.base import Engine
from ..engine.model_info import Ability, ModelInfo
from ..engine.references import no_voice_error
from ..engine.validation import require_range, validate_voice
from .admission import admit_voice
from .conversion_pieces import MAX_PIECE_SECONDS, Piece, Splicer, plan_pieces
from .options import WriteAudio
from .report import Rendering, RenderStats
from .timeline import Timeline, require_memory

MAX_HOURS = 6
RECORDING = Message("{audio}")
ADVICE = "Use a recording of speech."


def convert_voice(
    engine: Engine,
    audio: Audio,
    voice: Voice | None = None,
    *,
    seed: int = 0,
    write: WriteAudio | None = None,
    on_progress: OnProgress = ignore_progress,
) -> Rendering:
    """Says `audio` again in `voice`, or in the model's built-in one. `write` receives the result piece by piece.

    A recording of up to 20 s is one piece, and comes out exactly as the model made it. A longer one keeps its length.
    """
    require_converter(engine.info)
    require_range("seed", seed, 0, MAX_SEED)
    _validate_recording(audio)
    stats = RenderStats(on_progress)
    stats.warn(*engine.warnings)
    if engine.adapters:
        stats.warn("The LoRA has no effect here: it changes the language model, which a conversion does not use.")
    if voice is not None:
        voice, warnings = admit_voice(replace(voice, transcript=""), engine.info)
        stats.warn(*warnings)
    elif engine.info.needs_reference:
        raise no_voice_error(engine.info)
    if write is None:
        require_memory(audio.seconds, engine.sample_rate, engine.channels)
    stats.announce_warnings(on_progress)

    timeline = Timeline(engine.sample_rate, engine.channels, write)
    if audio.seconds <= MAX_PIECE_SECONDS:
        piece_count = 1
        timeline.add(*_converted(engine, [audio], voice, seed, stats.stopwatch))
    else:
        piece_count = _convert_in_pieces(engine, audio, voice, seed, timeline, stats.stopwatch)
    stats.stopwatch.lap("converting")
    stats.warn(*engine.warnings)
    lines = [
        f"Pieces: {piece_count}",
        f"Model: {engine.description}",
        f"Settings: seed {seed}, {'the given' if voice else 'the built-in'} voice",
        f"Length: {timeline.seconds:.2f} s at {timeline.rate} Hz",
        f"Speed: {stats.real_time(timeline.seconds)}",
    ]
    return Rendering(timeline.audio(), (), "\n".join(lines), stats.warnings)


def require_converter(model: ModelInfo) -> None:
    if not model.can(Ability.CONVERT):
        *others, last = (each.label for each in catalog.MODELS if each.can(Ability.CONVERT))
        raise InputError(f"{model.label} cannot convert a voice. Load {', '.join(others)} or {last} on this machine.")


def _validate_recording(audio: Audio) -> None:
    validate_voice(Voice(audio, name=RECORDING), ADVICE)
    if audio.seconds > MAX_HOURS * 3600:
        raise InputError(Message("{audio} lasts over {limit} hours. Convert it in parts.", limit=MAX_HOURS))


def _convert_in_pieces(
    engine: Engine, audio: Audio, voice: Voice | None, seed: int, timeline: Timeline, on_progress: OnProgress
) -> int:
    """Returns how many pieces there were."""
    pieces = plan_pieces(audio)
    if not pieces:
        raise InputError(Message("{audio} is silent. {advice}", advice=ADVICE))
    progress = _PieceProgress(pieces, on_progress)
    splicer = Splicer(timeline, audio.seconds)
    for index, converted in enumerate(_converted(engine, [piece.of(audio) for piece in pieces], voice, seed, progress)):
        splicer.add(pieces[index], converted)
        progress.finish_piece()
    splicer.finish()
    return len(pieces)


def _converted(
    engine: Engine, pieces: Sequence[Audio], voice: Voice | None, seed: int, on_progress: OnProgress
) -> Iterator[Audio]:
    for _, converted in zip(pieces, engine.convert(pieces, voice, seed, on_progress), strict=True):
        if not converted.seconds or not converted.samples.isfinite().all():
            raise GenerationError(Message("The model gave no usable audio. Try another seed or another {precision}."))
        yield converted


class _PieceProgress:
    """Turns the engine's progress into one bar for the whole recording."""

    def __init__(self, pieces: Sequence[Piece], on_progress: OnProgress) -> None:
        self._lengths = [math.ceil(piece.end - piece.start) for piece in pieces]
        self._total = sum(self._lengths)
        self._on_progress = on_progress
        self._finished = 0
        self._done = 0

    def finish_piece(self) -> None:
        self._done += self._lengths[self._finished]
        self._finished += 1
        self(Progress("converting", 1, 1))

    def __call__(self, progress: Progress) -> None:
        if progress.stage not in (*WAITING_STAGES, "encoding"):  # the engine encodes every piece before the first
            count = len(self._lengths)
            note = f"piece {min(self._finished + 1, count)} of {count}"
            progress = Progress("converting", self._done, self._total, note=note, warnings=progress.warnings)
        self._on_progress(progress)
