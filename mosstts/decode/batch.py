"""The jobs that run together: their rows in the state, and the CUDA graphs that step them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ..core.errors import GenerationError
from ..core.types import OnProgress, Progress
from ..layers.cache import CacheShape
from ..runtime.graphs import GraphRunner
from .job import Generated, Job, shared_tokens
from .network import Network
from .prefix_cache import PrefixCache
from .state import DecodeState

# Caches come in these sizes. A graph is lost when its cache changes, so graphs get the coarser ones.
EAGER_POSITIONS = 16
GRAPH_POSITIONS = 256
GROWTH = 1.25  # of the cache, for a take that runs longer than planned


class Row:
    """What the host knows about a running job."""

    def __init__(self, job: Job, indices: list[int]) -> None:
        self.job = job
        self.indices = indices  # of its rows in the state: its own, and with guidance its unguided one
        self.steps = 0
        self.ended = False
        self.planned_positions = job.planned_positions
        self._tokens: list[Tensor] = []
        # The row's own generator makes its draws independent of the device and of the other rows. NumPy's uses all 64
        # bits of a seed.
        self._generator = np.random.default_rng(job.seed)

    @property
    def rows(self) -> int:
        return self.job.rows

    @property
    def position(self) -> int:
        return len(self.job.prompt) + self.steps

    @property
    def is_done(self) -> bool:
        return self.ended or self.steps >= self.job.max_steps

    def plan_for(self, steps: int) -> None:
        """Raise `planned_positions` if the next `steps` would go beyond them."""
        needed = self.position + min(steps, self.job.max_steps - self.steps)
        if needed > self.planned_positions:
            furthest = len(self.job.prompt) + self.job.max_steps
            self.planned_positions = min(math.ceil(needed * GROWTH), furthest)

    def draw_uniforms(self, count: int) -> Tensor:
        """[count, channels] for the next steps. Zeros make them greedy."""
        shape = (count, self.job.channels)
        if self.job.audio_sampling.temperature == 0:
            return torch.zeros(shape, dtype=torch.float32, device="cpu")
        return torch.from_numpy(self._generator.random(shape, dtype=np.float32))

    def extend(self, tokens: Tensor, ends: Sequence[bool]) -> None:
        """Take the tokens of a run of steps, up to the take's end."""
        for token, is_last in zip(tokens, ends, strict=True):
            if self.is_done:
                return
            self._tokens.append(token)
            self.steps += 1
            self.ended = is_last

    def result(self) -> Generated:
        return Generated(torch.stack(self._tokens), self.ended)


class Batch:
    """The running jobs fill the first rows of a state that may outlive them, so that its graphs can be used again."""

    def __init__(self, graphs: GraphRunner) -> None:
        self.graphs = graphs
        self.rows: list[Row] = []
        self.prefixes = PrefixCache()
        self._owners: list[Row] = []  # of each running row of the state
        self._state: DecodeState | None = None
        self._views: dict[int, DecodeState] = {}
        self._peak_rows = 0

    @property
    def nbytes(self) -> int:
        return 0 if self._state is None else self._state.cache.nbytes + self.graphs.nbytes

    def release(self) -> None:
        """Drop the rows, and free the state."""
        self.rows.clear()
        self._owners.clear()
        self._replace_state(None)

    def reserve(self, network: Network, jobs: Sequence[Job], max_bytes: float) -> None:
        """Make room for `jobs` to join."""
        if not self.rows:
            self._peak_rows = 0
            if self._state is not None and self._state.codebooks != jobs[0].channels - 1:
                self.release()
        members: list[Row | Job] = [*self.rows, *jobs]
        rows = count_rows(members)
        self._peak_rows = max(self._peak_rows, rows)
        capacity = self._rounded(max(member.planned_positions for member in members))
        if self._state is None:
            self._replace_state(network.idle_state(rows, capacity, jobs[0].channels))
        else:
            self._resize(rows, capacity, max_bytes)

    def join(self, network: Network, job: Job, on_progress: OnProgress) -> None:
        """Read the job's prompt into the next rows. What has been read before, such as a voice, is copied."""
        assert self._state is not None
        index = len(self._owners)

        def report(read: int) -> None:
            on_progress(Progress("reading", read, len(job.prompt)))

        if job.reusable_tokens:
            start = job.reusable_tokens
            self._read_reusable(network, job, index, report)
        else:
            start = self._copy_shared(job, index)
        network.prefill(self._state, index, job, start, report)
        row = Row(job, [index])
        if job.guidance:
            self._state.cache.copy_row(index, index + 1, job.reusable_tokens)
            network.prefill(self._state, index + 1, job, job.reusable_tokens, report, unguided=True)
            row.indices.append(index + 1)
            self._state.link(row.indices)
        self.rows.append(row)
        self._owners += [row] * row.rows

    def leave(self, row: Row) -> None:
        """The last row moves into the gap, so that a step need not run idle rows."""
        assert self._state is not None
        for gap in sorted(row.indices, reverse=True):
            last = self._owners.pop()
            source = len(self._owners)
            if source != gap:
                self._state.move_row(source, gap, last.position)
                self._owners[gap] = last
                last.indices[last.indices.index(source)] = gap
                self._state.link(last.indices)
        self.rows[:] = dict.fromkeys(self._owners)

    def advance(self, network: Network, burst: int, max_bytes: float) -> None:
        """Make up to `burst` steps with one GPU sync. A row that ends meanwhile runs on, to no effect."""
        count = min(burst, max(row.job.max_steps - row.steps for row in self.rows))
        span = max(row.position for row in self.rows) + count
        if span > self._view(len(self._owners)).cache.capacity:
            positions = max(span, *(row.planned_positions for row in self.rows))
            self._resize(len(self._owners), self._rounded(positions), max_bytes)
        state, span = self._stepped_state(network, span)
        running = self._view(len(self._owners))

        inputs = self._step_inputs(network, running, count)
        tokens = []
        ends = []
        for index in range(count):
            for target, values in inputs:
                target.copy_(values[index])
            self.graphs.run((len(state.hidden), span), partial(network.step, state, span))
            tokens.append(running.token.clone())
            ends.append(running.ends.clone())

        if not running.hidden.isfinite().all():
            raise GenerationError.not_finite("The model computed values")
        all_tokens = torch.stack(tokens, 1).cpu()
        all_ends = torch.stack(ends, 1).tolist()
        for row in self.rows:
            row.extend(all_tokens[row.indices[0]], all_ends[row.indices[0]])

    def _read_reusable(self, network: Network, job: Job, index: int, report: Callable[[int], None]) -> None:
        """The prompt is cut here whether or not its opening is kept, so that both cases round alike."""
        assert self._state is not None
        cache = self._state.cache
        if not self.prefixes.restore(job, cache, index):
            network.read(cache, index, job, range(job.reusable_tokens), report)
            self.prefixes.store(job, cache, index)

    def _copy_shared(self, job: Job, index: int) -> int:
        """Copy the longest opening that the job shares with a running one, and return its length."""
        assert self._state is not None
        shared = [shared_tokens(job, row.job) for row in self.rows]
        length = max(shared, default=0)
        if length:
            self._state.cache.copy_row(self.rows[shared.index(length)].indices[0], index, length)
        return length

    def _stepped_state(self, network: Network, span: int) -> tuple[DecodeState, int]:
        """The rows and the span of the next steps. Both are rounded up for graphs, which have one shape each."""
        assert self._state is not None
        row_count = len(self._owners)
        if not self.graphs.replays:
            return self._view(row_count), span
        capacity = self._state.cache.capacity
        power_of_two = 1 << (row_count - 1).bit_length()
        state = self._view(min(power_of_two, self._peak_rows))
        state.idle_from(row_count)
        # Our attention kernel reads only as far as each row goes, so one graph serves every span.
        return state, capacity if network.backbone.fused else min(self._rounded(span), capacity)

    def _step_inputs(self, network: Network, running: DecodeState, count: int) -> list[tuple[Tensor, Tensor]]:
        """The tensors that the host feeds, each with its [count, rows, ...] values on the device."""
        drawn = {row: row.draw_uniforms(count) for row in self.rows}
        uniforms = torch.stack([drawn[row] for row in self._owners], 1)
        inputs = [(running.uniforms, uniforms.to(running.uniforms.device))]
        extras = [network.step_extras(row.job, row.steps, count) for row in self._owners]
        for name in extras[0]:
            inputs.append((running.extras[name], torch.stack([row_extras[name] for row_extras in extras], 1)))
        return inputs

    def _resize(self, rows: int, capacity: int, max_bytes: float) -> None:
        """Grow the state to `rows` by `capacity`. It shrinks to that size only if it would exceed `max_bytes`."""
        assert self._state is not None
        cache = self._state.cache
        size = (max(rows, cache.batch), max(capacity, cache.capacity))
        if math.prod(size) * cache.shape.bytes_per_position > max_bytes:
            size = (rows, capacity)
            self._peak_rows = rows
        if size != (cache.batch, cache.capacity):
            state = self._state
            self._replace_state(None)
            self._replace_state(state.resized(*size))

    def _replace_state(self, state: DecodeState | None) -> None:
        self.graphs.clear()
        self._views.clear()
        self._state = state

    def _view(self, rows: int) -> DecodeState:
        assert self._state is not None
        if rows not in self._views:
            self._views[rows] = self._state.first_rows(rows)
        return self._views[rows]

    def _rounded(self, positions: int) -> int:
        return _round_up(positions, GRAPH_POSITIONS if self.graphs.replays else EAGER_POSITIONS)


def cache_bytes(shape: CacheShape, jobs: Sequence[Job | Row]) -> int:
    """The most that the KV cache takes for these jobs at once, as they are planned now."""
    positions = max(job.planned_positions for job in jobs)
    return count_rows(jobs) * _round_up(positions, GRAPH_POSITIONS) * shape.bytes_per_position


def count_rows(jobs: Sequence[Job | Row]) -> int:
    return sum(job.rows for job in jobs)


def _round_up(number: int, multiple: int) -> int:
    return math.ceil(number / multiple) * multiple
