"""What every engine with a language model shares: its jobs run on the scheduler, within the memory plan."""

from abc import abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager

from ..checkpoints.tensors import Tensors
from ..core.errors import GenerationError
from ..core.types import Audio, Ending, OnProgress, Request, Take
from ..decode.batch import cache_bytes
from ..decode.job import Generated, Job
from ..decode.job_queue import JobQueue
from ..decode.network import Network
from ..decode.scheduler import Scheduler
from ..layers.transformer import TransformerSpec
from ..layers.weights import Weights
from ..runtime import plan
from ..runtime.computing import computing, is_out_of_memory
from ..runtime.graphs import cuda_capture
from ..runtime.lazy_module import LazyModule
from . import sizing
from .local_engine import LocalEngine, Setup

Finished = list[tuple[Job, Generated]]


class ScheduledEngine(LocalEngine):
    """A subclass turns requests into jobs, and each job's tokens into a take."""

    main_module: LazyModule[Network]

    def __init__(
        self, setup: Setup, backbone: TransformerSpec, build: Callable[[Weights], Network], tensors: Tensors
    ) -> None:
        self.backbone = backbone
        super().__init__(setup, build, tensors)
        self.batch_size = plan.max_batch(self.placement)
        self.scheduler = Scheduler(cuda_capture(self.device) if setup.cuda_graphs else None)
        self.main_module.kept_state = self.scheduler
        self.queue = JobQueue(self.scheduler)

    @property
    @abstractmethod
    def companions(self) -> list[LazyModule]:
        """The modules that turn a job's tokens into sound."""

    @property
    def stream_bytes(self) -> int:
        """What the companions keep on the device for each take that is being streamed."""
        return 0

    @property
    def modules_of_every_take(self) -> list[LazyModule]:
        return [self.main_module, *self.companions]

    @property
    def can_stream(self) -> bool:
        """False where the model and its companions must take turns on the device."""
        usual_take = plan.TAKE_POSITIONS * self.backbone.cache_shape(self.placement).bytes_per_position
        return self._room_beside_companions() >= usual_take + self.stream_bytes

    @abstractmethod
    def prepare(self, request: Request) -> tuple[Request, list[str]]:
        """Adapt the request to the model, or refuse it. No weights load."""

    @abstractmethod
    def build_jobs(self, requests: Sequence[Request], on_progress: OnProgress) -> list[Job]:
        """The jobs of prepared requests. Every prompt is checked before the first recording is encoded."""

    @abstractmethod
    def take(
        self, request: Request, job: Job, generated: Generated, warnings: tuple[str, ...], on_progress: OnProgress
    ) -> Take:
        """Turn a finished job's tokens into sound."""

    def takes(self, requests: Sequence[Request], on_progress: OnProgress) -> Iterator[tuple[int, Take]]:
        with computing():
            prepared = [self.prepare(request) for request in requests]
            jobs = self.build_jobs([request for request, _ in prepared], on_progress)
        index_of = {job: index for index, job in enumerate(jobs)}

        def decode(job: Job, generated: Generated) -> tuple[int, Take]:
            index = index_of[job]
            request, warnings = prepared[index]
            with computing():
                return index, self.take(request, job, generated, (*warnings, *self.scheduler.warnings), on_progress)

        with closing(self._generate(jobs, on_progress)) as rounds:
            for finished in rounds:
                takes: Iterable[tuple[int, Take]] = (decode(job, generated) for job, generated in finished)
                # The caller runs a listener on each take, and the listener may have to evict the decoder.
                if self.memory.guests(self.device):
                    takes = list(takes)
                yield from takes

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
        """The plan for takes that are decoded while they run, so that the companions must stay beside the model."""
        take = max(self._cache_bytes(job) for job in jobs)
        room = self._room_beside_companions()
        stream = self.stream_bytes
        batch = max(1, min(self._largest_batch(jobs), room // (take + stream)))
        return plan.plan_cache(
            capacity=self.memory.capacity(self.device),
            model=self.main_module.size,
            companions=sum(module.size for module in self.companions) + batch * stream,
            take=take,
            batch=batch,
            can_park=False,
            has_graphs=self.scheduler.graphs.capture is not None,
        )

    def require_room_for_take(self, job: Job) -> None:
        capacity = self.memory.capacity(self.device)
        sizing.require_room_for_take(self.placement, self.main_module.size, self._cache_bytes(job), capacity)

    def _room_beside_companions(self) -> int:
        weights = sum(module.size for module in self.modules_of_every_take)
        return self.memory.capacity(self.device) - weights - plan.WORKING_BYTES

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
        companions = [*self.companions, *self.memory.guests(self.device)]
        return plan.plan_cache(
            capacity=self.memory.capacity(self.device),
            model=self.main_module.size,
            companions=sum(module.size for module in companions),
            take=max(self._cache_bytes(job) for job in jobs),
            batch=self._largest_batch(jobs),
            can_park=all(module.can_park() for module in companions),
            has_graphs=self.scheduler.graphs.capture is not None,
        )

    def _run_round(self, pending: set[Job], budget: plan.CachePlan, on_progress: OnProgress) -> Finished:
        awaited = 1 if budget.keeps_companions else len(pending)
        with self.stepping(budget, on_progress) as network:
            while self.queue.count_finished(pending) < awaited:
                self.queue.step(network, on_progress)
        return self.queue.collect(pending)

    def _largest_batch(self, jobs: Sequence[Job]) -> int:
        """In jobs. `batch_size` counts rows, and a job with guidance has two."""
        return min(len(jobs), max(1, self.batch_size // max(job.rows for job in jobs)))

    def _cache_bytes(self, job: Job) -> int:
        return cache_bytes(self.backbone.cache_shape(self.placement), [job])


def as_take(audio: Audio, job: Job, generated: Generated, warnings: tuple[str, ...]) -> Take:
    ending: Ending = "natural" if generated.ended else "limit"
    if not audio.seconds:
        ending = "empty"
    return Take(audio, ending, len(generated.tokens), str(job.audio_sampling), warnings)
