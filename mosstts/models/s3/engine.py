"""What the engines of Chatterbox and CosyVoice3 share: read the voice, make speech tokens, synthesize them."""

import functools
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from torch import Tensor

from ...checkpoints.tensors import Tensors
from ...core.types import Audio, OnProgress, Progress, Request, Stage, Take, Voice
from ...decode.job import Generated, Job
from ...engine.adapting import adapt_request
from ...engine.base import Fingerprints
from ...engine.live import LiveBatch
from ...kernels.placement import Placement
from ...layers.weights import Weights
from ...runtime import plan
from ...runtime.computing import computing
from ...runtime.lazy_module import LazyModule
from .. import sizing
from ..local_engine import Setup
from ..scheduled_engine import ScheduledEngine, as_take
from .language_model import LanguageModel
from .layers import Tick
from .live import LiveSentences
from .synthesizer import Synthesizer, synthesizer_placement, working_bytes
from .timbre import FRAMES_PER_TOKEN, SAMPLE_RATE, Timbre


class S3Engine(ScheduledEngine):
    sample_rate = SAMPLE_RATE

    def __init__(
        self,
        setup: Setup,
        language_model: LanguageModel,
        tensors: Tensors,
        build_synthesizer: Callable[[Weights], Synthesizer],
        synthesizer_tensors: Tensors,
    ) -> None:
        self.language_model = language_model
        self.synthesizer_tensors = synthesizer_tensors

        # Cached, because the memory plan counts the synthesizer's bytes in each placement that it tries.
        @functools.cache
        def open_synthesizer(placement: Placement) -> LazyModule[Synthesizer]:
            return LazyModule("the flow and the vocoder", build_synthesizer, synthesizer_tensors, placement)

        self._open_synthesizer = open_synthesizer
        super().__init__(setup, language_model.backbone, language_model.network, tensors)
        self.synthesizer = open_synthesizer(synthesizer_placement(self.placement))
        self.warn_of_unused_codec(setup)

    @property
    def companions(self) -> list[LazyModule]:
        return [self.synthesizer]

    @abstractmethod
    def timbre(self, voice: Voice | None, converts: bool, on_progress: OnProgress) -> Timbre:
        """What the flow needs of a voice. The makers read it in one way for speech and in another for conversion."""

    @abstractmethod
    def tokenize(self, recording: Audio, tick: Tick, on_progress: OnProgress) -> Tensor:
        """A recording's speech tokens."""

    @abstractmethod
    def release_encoders(self) -> None:
        """They take up to a gigabyte, and are needed only once for each voice."""

    @abstractmethod
    def other_digests(self, on_progress: OnProgress) -> list[str]:
        """Whatever shapes a take beside the language model, the synthesizer and `settings_files`."""

    def finish(self, samples: Tensor, converts: bool, tick: Tick) -> Tensor:
        """What the makers do to the vocoder's samples."""
        return samples

    def fingerprints(self, on_progress: OnProgress) -> Fingerprints:
        model = super().fingerprints(on_progress).exact
        synthesizer = self.synthesizer_tensors.digest(on_progress)
        return Fingerprints(" ".join([model, synthesizer, *self.other_digests(on_progress)]))

    def footprint(self, setup: Setup, main_module: LazyModule) -> plan.Footprint:
        placement = main_module.placement
        synthesizer = self._open_synthesizer(synthesizer_placement(placement))
        cache = self.backbone.cache_shape(placement)
        return sizing.footprint(self.info, placement, main_module.size, (synthesizer.size,), cache)

    def live_batch(self) -> LiveBatch:
        return LiveSentences(self) if self.can_stream else super().live_batch()

    def prepare(self, request: Request) -> tuple[Request, list[str]]:
        return adapt_request(request, self.info)

    def take(
        self, request: Request, job: Job, generated: Generated, warnings: tuple[str, ...], on_progress: OnProgress
    ) -> Take:
        timbre = self.timbre(voice_of(request), False, on_progress)
        tokens = self.language_model.speech_tokens(generated)
        tick = ticker(on_progress, "decoding")
        samples = self.finish(self._synthesize(tokens, timbre, request.seed, tick, on_progress), False, tick)
        on_progress(Progress("decoding", 1, 1))
        return as_take(Audio(samples[None], SAMPLE_RATE), job, generated, warnings)

    def convert(
        self, pieces: Sequence[Audio], voice: Voice | None, seed: int, on_progress: OnProgress
    ) -> Iterator[Audio]:
        # All pieces are tokenized first, so that the encoders never share the memory with the synthesizer.
        with computing():
            try:
                timbre = self.timbre(voice, True, on_progress)
                tokenized = [
                    self.tokenize(piece, ticker(on_progress, "encoding", number, len(pieces)), on_progress)
                    for number, piece in enumerate(pieces)
                ]
            finally:
                self.release_encoders()
        for number, tokens in enumerate(tokenized):
            tick = ticker(on_progress, "decoding", number, len(pieces))
            with computing():
                samples = self.finish(self._synthesize(tokens, timbre, seed, tick, on_progress), True, tick)
            yield Audio(samples[None], SAMPLE_RATE)

    def expected_steps(self, request: Request) -> int:
        return max(1, round(self.info.expected_frames(request.text)))

    def _synthesize(self, tokens: Tensor, timbre: Timbre, seed: int, tick: Tick, on_progress: OnProgress) -> Tensor:
        frames = FRAMES_PER_TOKEN * (len(timbre.tokens) + len(tokens))
        synthesizer = self.load(self.synthesizer, on_progress, max(0, working_bytes(frames) - plan.WORKING_BYTES))
        return synthesizer.synthesize(tokens, timbre, seed, tick)


def voice_of(request: Request) -> Voice | None:
    return next(filter(None, request.voices), None)


def ticker(on_progress: OnProgress, stage: Stage, done: int = 0, total: int = 1) -> Tick:
    """A callback for work that cannot say how far it is, through which Cancel arrives."""
    return functools.partial(on_progress, Progress(stage, done, total))


def model_file(setup: Setup, name: str) -> Path:
    """One of the repository's files, or its alternative."""
    assert setup.info.repository is not None
    return setup.info.repository.path(setup.folder, name)
