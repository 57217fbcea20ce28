"""The jobs of the takes that are being streamed, which join and leave the scheduler's batch at any time."""

from ..core.types import OnProgress
from ..decode.job import Generated, Job
from ..engine.live import LiveBatch
from ..runtime.computing import computing
from ..runtime.plan import CachePlan
from .scheduled_engine import ScheduledEngine


class LiveJobs(LiveBatch):
    takes_ahead = 1  # it hides the next prompt's wait. More would slow the take that is being heard

    def __init__(self, engine: ScheduledEngine) -> None:
        self.engine = engine
        self._jobs: set[Job] = set()  # that wait or run
        self._finished: dict[Job, Generated] = {}
        self._budget: CachePlan | None = None

    @property
    def has_room(self) -> bool:
        """Half of the rows stay free for new streams."""
        return len(self._jobs) < self.engine.batch_size // 2

    def start(self, job: Job) -> None:
        """Call it inside `computing()`."""
        engine = self.engine
        self._budget = engine.plan_live_cache([*self._jobs, job])
        if engine.scheduler.kept_bytes > self._budget.room:
            engine.scheduler.release()
        engine.scheduler.add(job)
        self._jobs.add(job)

    def step(self, on_progress: OnProgress) -> None:
        if not self._jobs or self._budget is None:
            return
        queue = self.engine.queue
        with computing():
            with self.engine.stepping(self._budget, on_progress) as network:
                queue.step(network, on_progress)
            for job, generated in queue.collect(self._jobs):
                self._jobs.remove(job)
                self._finished[job] = generated

    def finished(self, job: Job) -> Generated | None:
        return self._finished.get(job)

    def leave(self, job: Job) -> None:
        self._finished.pop(job, None)
        if job in self._jobs:
            self._jobs.remove(job)
            self.engine.queue.abandon([job])
