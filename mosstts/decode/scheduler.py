"""Continuous batching: a finished job leaves the batch at once, and a waiting one takes its place."""

import math
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from torch import Tensor

from ..core.messages import Message
from ..core.types import OnProgress, Progress
from ..kernels.selection import rebuilds_matrices
from ..runtime.computing import is_out_of_memory
from ..runtime.graphs import Capture, GraphRunner
from .batch import Batch, Row, cache_bytes, count_rows
from .job import Generated, Job
from .network import Network

GRAPH_STEPS_PER_SYNC = 8  # reading a step's result makes the host wait for the GPU, so graphs run in bursts


class Scheduler:
    """Each job gets the tokens that it would get alone, whenever it joins and whoever leaves.

    The scheduler holds no weights: each `step` is given the network, which may have been evicted and loaded again
    since the last one. With CUDA graphs, the KV cache and the graphs are kept for the next jobs until `release`.
    """

    def __init__(self, capture: Capture | None = None, max_batch: int = 8, max_cache_bytes: float = math.inf) -> None:
        """Both limits may be changed between steps, and one job always runs. `max_batch` counts rows."""
        self.max_batch = max_batch
        self.max_cache_bytes = max_cache_bytes
        self.graphs = GraphRunner(capture)
        self._batch = Batch(self.graphs)
        self._waiting: deque[Job] = deque()
        self._weights: weakref.ref[Tensor] | None = None
        self._is_slow = False
        self._fitting_rows: float = math.inf  # lowered when memory runs out
        self._finished_steps = 0

    @property
    def running(self) -> list[Job]:
        return [row.job for row in self._batch.rows]

    @property
    def is_idle(self) -> bool:
        return not self._batch.rows and not self._waiting

    @property
    def kept_bytes(self) -> int:
        """The device memory that the KV cache and the graphs hold now."""
        return self._batch.nbytes

    @property
    def warnings(self) -> list[str]:
        """Why the steps are slower than they could be."""
        warnings: list[str] = []
        if self._is_slow:
            warnings.append(
                Message(
                    "This GPU has no kernel for these weights, so every step unpacks them again, which is slow. "
                    "Set {precision} to int8, or to float32 where that fits; `mosstts doctor` lists the kernels."
                )
            )
        if self.graphs.failure is not None:
            warnings.append(self.graphs.failure.warning)
        return warnings

    def add(self, job: Job) -> None:
        if self.is_idle:
            self._fitting_rows = math.inf
            self._finished_steps = 0
            self.graphs.allow_retry()
        self._waiting.append(job)

    def cancel(self, job: Job) -> None:
        """Forget the job, whether it waits, runs or has finished."""
        if job in self._waiting:
            self._waiting.remove(job)
        for row in list(self._batch.rows):
            if row.job is job:
                self._batch.leave(row)
        self._free_unless_kept()

    def so_far(self, job: Job, min_steps: int) -> Generated | None:
        """The tokens of a running job, once it has that many. A job that made way for others starts again from none."""
        for row in self._batch.rows:
            if row.job is job and row.steps >= min_steps:
                return row.result()
        return None

    def step(self, network: Network, on_progress: OnProgress) -> list[tuple[Job, Generated]]:
        """Let waiting jobs join, make one step (several with CUDA graphs), and return the jobs that finished."""
        self._notice_weights(network)
        if not self._advance(network, on_progress):
            return []
        finished = [row for row in self._batch.rows if row.is_done]
        for row in finished:
            self._batch.leave(row)
            self._finished_steps += row.steps
        self._free_unless_kept()
        return [(row.job, row.result()) for row in finished]

    def release(self) -> None:
        """Free what is kept. Call it when the weights leave the device; running jobs keep their cache, and go on."""
        self.graphs.clear()
        self._batch.prefixes.clear()
        if not self._batch.rows:
            self._batch.release()

    def _advance(self, network: Network, on_progress: OnProgress) -> bool:
        """Returns False after an out-of-memory error. The jobs are then queued again, with half the batch size."""
        joining = self._joining(network)
        jobs = self.running + joining
        try:
            self._join(network, joining, on_progress)
            self._make_steps(network)
        except RuntimeError as error:
            if len(jobs) == 1 or not is_out_of_memory(error):
                raise
            self._fitting_rows = count_rows(jobs) // 2
            return False
        if self._batch.rows:
            on_progress(self._progress())
        return True

    def _joining(self, network: Network) -> list[Job]:
        """The first waiting jobs, as far as they fit beside the running ones."""
        joining: list[Job] = []
        for job in self._waiting:
            others = self.running + joining
            if others and (job.channels != others[0].channels or not self._fits(network, [*joining, job])):
                break
            joining.append(job)
        return joining

    def _fits(self, network: Network, joining: list[Job]) -> bool:
        together: list[Job | Row] = [*self._batch.rows, *joining]
        if count_rows(together) > min(self.max_batch, self._fitting_rows):
            return False
        return cache_bytes(network.backbone.cache_shape, together) <= self.max_cache_bytes

    def _preempt_for_growth(self, network: Network, steps: int) -> None:
        """A take that outgrows its plan widens every row's cache. The newest jobs make way, and start again later.

        Waiting for an out-of-memory error would not do, because on Windows a full card spills into RAM instead.
        """
        rows = self._batch.rows
        for row in rows:
            row.plan_for(steps)
        while len(rows) > 1 and cache_bytes(network.backbone.cache_shape, rows) > self.max_cache_bytes:
            newest = min(rows, key=lambda row: row.steps)
            self._batch.leave(newest)
            self._waiting.appendleft(newest.job)

    def _join(self, network: Network, jobs: list[Job], on_progress: OnProgress) -> None:
        if not jobs:
            return
        with self._restarting_on_failure():
            self._batch.reserve(network, jobs, self.max_cache_bytes)
            for job in jobs:
                self._batch.join(network, job, on_progress)
                self._waiting.popleft()

    def _make_steps(self, network: Network) -> None:
        # Rows are already done if `on_progress` raised just after their last step.
        if not self._batch.rows or any(row.is_done for row in self._batch.rows):
            return
        # A burst of slow steps would delay Cancel.
        count = GRAPH_STEPS_PER_SYNC if self.graphs.replays and not self._is_slow else 1
        with self._restarting_on_failure():
            self._preempt_for_growth(network, count)
            self._batch.advance(network, count, self.max_cache_bytes)

    @contextmanager
    def _restarting_on_failure(self) -> Iterator[None]:
        """A failure leaves the state half written, so its jobs wait again. Their seeds give them the same tokens."""
        try:
            yield
        except BaseException:
            self._waiting.extendleft(reversed(self.running))
            self._batch.release()
            raise

    def _notice_weights(self, network: Network) -> None:
        """Moving a module replaces its tensors, and the graphs still have the old ones' addresses."""
        table = network.embedding.audio
        if self._weights is not None and self._weights() is table:
            return
        self.graphs.clear()
        self._batch.prefixes.clear()
        self._weights = weakref.ref(table)
        self._is_slow = not table.is_cpu and rebuilds_matrices(network, table.dtype)

    def _free_unless_kept(self) -> None:
        if self.is_idle and not self.graphs.replays:
            self._batch.release()

    def _progress(self) -> Progress:
        """In steps, over all the jobs since the scheduler was last idle."""
        done = self._finished_steps + sum(row.steps for row in self._batch.rows)
        expected = sum(_expected_steps(row.job, row.steps) for row in self._batch.rows)
        expected += sum(_expected_steps(job, 0) for job in self._waiting)
        return Progress("generating", done, self._finished_steps + expected)


def _expected_steps(job: Job, steps: int) -> int:
    """The estimate stays an eighth ahead of a take that runs long."""
    return min(job.max_steps, max(job.expected_steps, steps + steps // 8 + 1))
