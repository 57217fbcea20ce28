"""Lets several unfinished calls of one engine share its scheduler, each seeing only its own jobs."""

from collections import deque
from collections.abc import Collection

from ..core.types import OnProgress
from ..runtime.computing import computing
from .job import Generated, Job
from .network import Network
from .scheduler import Scheduler


class JobQueue:
    """Calls interleave when two threads generate at once. Use every method but `abandon` inside `computing()`."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._finished: dict[Job, Generated] = {}
        self._abandoned: deque[Job] = deque()
        self._is_stepping = False

    def step(self, network: Network, on_progress: OnProgress) -> None:
        """Advance all jobs, whoever added them."""
        self._is_stepping = True
        try:
            self._finished.update(self._scheduler.step(network, on_progress))
        finally:
            self._is_stepping = False
            self._cancel_abandoned()

    def count_finished(self, jobs: Collection[Job]) -> int:
        return sum(job in jobs for job in self._finished)

    def collect(self, jobs: Collection[Job]) -> list[tuple[Job, Generated]]:
        """Hand over those of `jobs` that have finished."""
        finished = [job for job in self._finished if job in jobs]
        return [(job, self._finished.pop(job)) for job in finished]

    def abandon(self, jobs: Collection[Job]) -> None:
        """Cancel jobs. The garbage collector may call this for a dropped generator in the middle of a step."""
        with computing():
            self._abandoned.extend(jobs)
            if not self._is_stepping:
                self._cancel_abandoned()

    def _cancel_abandoned(self) -> None:
        while self._abandoned:
            job = self._abandoned.popleft()
            self._scheduler.cancel(job)
            self._finished.pop(job, None)
