"""The engine of every model that writes codes for a codec: encode the references, generate, decode."""

import functools
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace

from torch import Tensor

from ...core.errors import GenerationError
from ...core.types import Audio, OnProgress, Request, Take, ignore_progress
from ...decode.batch import cache_bytes
from ...decode.job import Generated, Job, shared_tokens
from ...decode.network import Network
from ...decode.scheduler import Scheduler
from ...engine import validation
from ...engine.adapting import adapt_request
from ...engine.base import Fingerprints
from ...engine.live import LiveBatch
from ...engine.validation import require_first_frame
from ...kernels.placement import Placement
from ...runtime import plan
from ...runtime.computing import computing, is_out_of_memory
from ...runtime.device import decoder_placement
from ...runtime.graphs import cuda_capture
from ...runtime.lazy_module import LazyModule
from .. import sizing
from ..local_engine import LocalEngine, Setup
from .codec.files import Codec
from .codec.network import stream_bytes
from .family import Family
from .job_queue import JobQueue
from .live import LiveFrames
from .opening import open_codec, open_tensors
from .references import DraftJob, References
from .take_decoder import TakeDecoder, as_take

Finished = list[tuple[Job, Generated]]


class MossEngine(LocalEngine):
    codec: Codec
    main_module: LazyModule[Network]

    def __init__(self, setup: Setup, family: Family) -> None:
        self.family = family
        # Cached, because the memory plan may open the codec too, to count its bytes.
        self._open_codec = functools.cache(functools.partial(open_codec, setup, family))
        super().__init__(setup, family.network, open_tensors(setup))
        self.codec = self._open_codec(self._decoder_placement(self.placement))
        self.tokenizer = family.tokenizer
        self.sample_rate = self.codec.spec.sample_rate
        self.channels = self.codec.spec.channels
        self.extra_steps = family.extra_steps
        self.batch_size = plan.max_batch(self.placement)
        self.scheduler = Scheduler(cuda_capture(self.device) if setup.cuda_graphs else None)
        self.main_module.kept_state = self.scheduler
        self.queue = JobQueue(self.scheduler)
        self._references = References(self.codec.spec)

    def fingerprints(self, on_progress: OnProgress) -> Fingerprints:
        model = super().fingerprints(on_progress)
        tensors = self.codec.tensors
        exact = f"{model.exact} {self.codec.settings_digest} {tensors.digest(on_progress)}"
        official = self.info.codec.repository if self.info.codec else None
        if model.released is None or self.is_lookalike(tensors, official, "codec", on_progress):
            return Fingerprints(exact)
        return Fingerprints(exact, f"{model.released} {tensors.fingerprint}")

    @property
    def modules_of_every_take(self) -> list[LazyModule]:
        return [self.main_module, self.codec.decoder]

    def footprint(self, setup: Setup, main_module: LazyModule) -> plan.Footprint:
        placement = main_module.placement
        # The official codec may not be downloaded yet, so its size comes from the catalogue.
        decoder = sizing.companion_bytes(self.info, placement)
        if setup.codec_folder is not None:
            decoder = (self._open_codec(self._decoder_placement(placement)).decoder.size,)
        cache = self.family.backbone.cache_shape(placement)
        return sizing.footprint(self.info, placement, main_module.size, decoder, cache)

    def takes(self, requests: Sequence[Request], on_progress: OnProgress) -> Iterator[tuple[int, Take]]:
        with computing():
            prepared = [self.prepare(request) for request in requests]
            jobs = self._build_jobs([request for request, _ in prepared], on_progress)
        index_of = {job: index for index, job in enumerate(jobs)}

        def decode(job: Job, generated: Generated) -> tuple[int, Take]:
            index = index_of[job]
            _, warnings = prepared[index]
            with computing():
                return index, self._take(job, generated, (*warnings, *self.scheduler.warnings), on_progress)

        with closing(self._generate(jobs, on_progress)) as rounds:
            for finished in rounds:
                takes: Iterable[tuple[int, Take]] = (decode(job, generated) for job, generated in finished)
                # The caller runs a listener on each take, and the listener may have to evict the decoder.
                if self.memory.guests(self.device):
                    takes = list(takes)
                yield from takes

    def live_batch(self) -> LiveBatch:
        """Takes are whole where the model and the decoder must take turns on the device."""
        usual_take = plan.TAKE_POSITIONS * self.family.backbone.cache_shape(self.placement).bytes_per_position
        if self._room_beside_decoder() < usual_take + self._stream_bytes():
            return super().live_batch()
        return LiveFrames(self)

    def live_job(self, request: Request, on_progress: OnProgress) -> Job:
        """The job of a prepared request. All that its prompt has before the text is marked as reusable."""
        (job,) = self._build_jobs([request], on_progress)
        hop = self.codec.spec.hop
        draft = DraftJob(self.family, request, hop)
        with_other_text = DraftJob(self.family, replace(request, text="_"), hop)
        return replace(job, reusable_tokens=shared_tokens(draft.job, with_other_text.job))

    def prepare(self, request: Request) -> tuple[Request, list[str]]:
        """Adapt the request to the model and its recordings to the codec, or refuse it. No weights load."""
        request, warnings = adapt_request(request, self.info)
        validation.require_range("n_vq_for_inference", request.codebooks or 0, 0, self.family.codebooks)
        require_first_frame(request, self.info, self.extra_steps)
        return self._references.conformed(request), warnings

    def encode(self, samples: Tensor, on_progress: OnProgress = ignore_progress) -> Tensor:
        """Encode [channels, samples] at the codec's rate as [frames, codebooks]."""
        return self._references.codes(samples, functools.partial(self._run_encoder, on_progress=on_progress))

    def run(
        self, jobs: Sequence[Job], warn: Callable[[str], None], on_progress: OnProgress
    ) -> Iterator[tuple[Job, Generated]]:
        """Yield each job's tokens, without decoding them. As many jobs run at once as memory allows."""
        with closing(self._generate(jobs, on_progress)) as rounds:
            for finished in rounds:
                for warning in self.scheduler.warnings:
                    warn(warning)
                yield from finished

    @contextmanager
    def stepping(self, budget: plan.CachePlan, on_progress: OnProgress) -> Iterator[Network]:
        """Set the scheduler's limits and load the model, for a block that makes steps."""
        scheduler = self.scheduler
        # An earlier run may have left a larger cache than this one needs. Keeping it also keeps its graphs.
        reusable_bytes = min(scheduler.kept_bytes, budget.room - budget.graphs)
        scheduler.max_cache_bytes = max(budget.max_cache, reusable_bytes)
        scheduler.max_batch = self.batch_size
        missing_bytes = max(0, budget.max_cache + budget.graphs - scheduler.kept_bytes)
        try:
            yield self.load(self.main_module, on_progress, missing_bytes)
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise GenerationError.out_of_memory(sizing.less_memory(self.placement)) from None
            raise

    def plan_live_cache(self, jobs: Sequence[Job]) -> plan.CachePlan:
        """The plan for takes that are decoded while they run, so that the decoder must stay beside the model."""
        take = max(self._cache_bytes(job) for job in jobs)
        room = self._room_beside_decoder()
        stream = self._stream_bytes()
        batch = max(1, min(len(jobs), self.batch_size, room // (take + stream)))
        return plan.plan_cache(
            capacity=self.memory.capacity(self.device),
            model=self.main_module.size,
            companions=self.codec.decoder.size + batch * stream,
            take=take,
            batch=batch,
            can_park=False,
            has_graphs=self.scheduler.graphs.capture is not None,
        )

    def _room_beside_decoder(self) -> int:
        weights = self.main_module.size + self.codec.decoder.size
        return self.memory.capacity(self.device) - weights - plan.WORKING_BYTES

    def _stream_bytes(self) -> int:
        return stream_bytes(self.codec.spec, self.codec.decoder.placement)

    def _decoder_placement(self, model: Placement) -> Placement:
        return decoder_placement(model, self.info.codec.gpu_precision if self.info.codec else "float32")

    def _build_jobs(self, requests: Sequence[Request], on_progress: OnProgress) -> list[Job]:
        """Every prompt is checked before the first recording is encoded."""
        drafts = [DraftJob(self.family, request, self.codec.spec.hop) for request in requests]
        for request, draft in zip(requests, drafts, strict=True):
            self._check_prompt(request, draft.job)
        encode = functools.partial(self.encode, on_progress=on_progress)
        jobs = [draft.finish(encode) for draft in drafts]
        # An encoder that was too large for the card has run in RAM, where nothing else would ever evict it.
        if self.codec.encoder.resident and self.codec.encoder.placement.device != self.device:
            self.codec.encoder.evict()
        return jobs

    def _check_prompt(self, request: Request, job: Job) -> None:
        validation.require_context(request, len(job.prompt), self.family.context, self.info, self.extra_steps)
        capacity = self.memory.capacity(self.device)
        sizing.require_room_for_take(self.placement, self.main_module.size, self._cache_bytes(job), capacity)

    def _run_encoder(self, samples: Tensor, on_progress: OnProgress) -> Tensor:
        self.require_room("The codec's encoder", self.codec.encoder, "Close other programs or leave out the reference.")
        encoder = self.load(self.codec.encoder, on_progress)
        return encoder.encode(samples, self.family.codebooks, on_progress, self.family.keeps_partial_frame)

    def _generate(self, jobs: Sequence[Job], on_progress: OnProgress) -> Generator[Finished, None, None]:
        """Yield the jobs in rounds: as they end, or all in one round if the model must leave the device afterwards."""
        if not jobs:
            return
        pending = set(jobs)
        try:
            with computing():
                budget = self._plan_cache(jobs)
                if self.scheduler.kept_bytes > budget.room:
                    self.scheduler.release()
                for job in jobs:
                    self.scheduler.add(job)
            while pending:
                with computing():
                    finished = self._run_round(pending, budget, on_progress)
                pending.difference_update(job for job, _ in finished)
                yield finished
        finally:
            self.queue.abandon(pending)

    def _plan_cache(self, jobs: Sequence[Job]) -> plan.CachePlan:
        companions = [self.codec.decoder, *self.memory.guests(self.device)]
        return plan.plan_cache(
            capacity=self.memory.capacity(self.device),
            model=self.main_module.size,
            companions=sum(module.size for module in companions),
            take=max(self._cache_bytes(job) for job in jobs),
            batch=min(len(jobs), self.batch_size),
            can_park=all(module.can_park() for module in companions),
            has_graphs=self.scheduler.graphs.capture is not None,
        )

    def _run_round(self, pending: set[Job], budget: plan.CachePlan, on_progress: OnProgress) -> Finished:
        awaited = 1 if budget.keeps_companions else len(pending)
        with self.stepping(budget, on_progress) as network:
            while self.queue.count_finished(pending) < awaited:
                self.queue.step(network, on_progress)
        return self.queue.collect(pending)

    def _cache_bytes(self, job: Job) -> int:
        return cache_bytes(self.family.backbone.cache_shape(self.placement), [job])

    def _take(self, job: Job, generated: Generated, warnings: tuple[str, ...], on_progress: OnProgress) -> Take:
        samples = TakeDecoder(self, job).read(generated, on_progress)
        return as_take(Audio(samples, self.sample_rate), job, generated, warnings)
