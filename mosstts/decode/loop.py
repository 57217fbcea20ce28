"""Read the prompts, then step the whole batch until every row is done."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from ..core.errors import GenerationError
from ..core.types import OnProgress, Progress
from ..layers.attention import SpanView, StepView
from ..layers.cache import CacheShape, KVCache
from ..runtime.graphs import GraphRunner
from .network import Network
from .state import DecodeState, Job

FIRST_CAPACITY, LARGEST_GROWTH = 512, 1024
PROMPT_CHUNK = 512
# A look at the state makes the host wait for the device.
STEPS_BETWEEN_LOOKS = 8


@dataclass(frozen=True, eq=False)
class Generated:
    rows: Tensor  # [steps, channels]
    ended: bool  # by the model's choice

    @property
    def before_end(self) -> Tensor:
        return self.rows[:-1] if self.ended else self.rows


def step(network: Network, state: DecodeState) -> None:
    """One frame: choose a row, record it and feed it to the backbone."""
    frame = network.next_frame(state)
    state.record(torch.cat([frame.text_id[:, None], frame.codes], 1), frame.ends)
    vector = frame.text_vector + network.embedding.of_codes(frame.codes)
    view = StepView(state.cache, state.position, network.backbone.flash)
    state.hidden.copy_(network.backbone(vector[:, None], view)[:, 0])
    state.position.add_(~state.done)


def prefill(network: Network, jobs: Sequence[Job], on_progress: OnProgress) -> DecodeState:
    """What a prompt has in common with an earlier one, such as a voice, is copied and not computed again."""
    backbone, table = network.backbone, network.embedding.audio
    longest = max(len(job.prompt) for job in jobs)
    cache = KVCache(backbone.cache_shape, len(jobs), _capacity(longest + 1, jobs), table.device)
    read, total, last_outputs = 0, sum(len(job.prompt) for job in jobs), []
    for row, job in enumerate(jobs):
        shared, source = max(((_shared_rows(job, jobs[n]), n) for n in range(row)), default=(0, 0))
        if shared:
            cache.copy_row(source, row, shared)
        for start in range(shared, len(job.prompt), PROMPT_CHUNK):
            chunk = job.prompt[start : start + PROMPT_CHUNK]
            view = SpanView(cache, start, start + len(chunk), slice(row, row + 1), backbone.flash)
            report = partial(on_progress, Progress("reading", read + start, total))
            output = backbone(network.embedding.of_prompt(chunk)[None], view, report)
        read += len(job.prompt)
        last_outputs.append(output[:, -1].clone())
    return DecodeState.start(jobs, cache, torch.cat(last_outputs), table.shape[1], network.start(jobs))


def run(network: Network, jobs: Sequence[Job], stepper: GraphRunner, on_progress: OnProgress) -> list[Generated]:
    """All jobs use the same number of codebooks."""
    state, running = prefill(network, jobs, on_progress), list(jobs)
    results: dict[Job, Generated] = {}
    burst = 1 if state.hidden.is_cpu else STEPS_BETWEEN_LOOKS
    expected, most = max(job.expected_steps for job in jobs), max(job.max_steps for job in jobs)
    taken = 0
    try:
        while True:
            done = _look(state)
            # Capturing again costs about two steps, so a graph waits until half of its rows are idle.
            if sum(done) >= (len(done) / 2 if stepper.replays else 1):
                stepper.forget()
                results |= _finished(state, running, done)
                running = [job for job in running if job not in results]
                if not running:
                    return [results[job] for job in jobs]
                state = state.keep((~state.done).nonzero()[:, 0])
            count = min(burst, most - taken)
            _make_room(state, jobs, int(state.position.max()) + count, stepper)
            for _ in range(count):
                stepper(partial(step, network, state))
                taken += 1
                on_progress(Progress("generating", taken, min(most, max(expected, taken + taken // 8 + 1))))
    finally:
        stepper.forget()


def cache_bytes(shape: CacheShape, jobs: Sequence[Job]) -> int:
    """What the cache takes if every job runs half as long again as expected."""
    positions = max(len(job.prompt) + job.expected_steps * 3 // 2 for job in jobs)
    return len(jobs) * _capacity(positions, jobs) * shape.bytes_per_position


def _shared_rows(job: Job, other: Job) -> int:
    """The last row is never shared, because its output starts the take."""
    length = min(len(job.prompt) - 1, len(other.prompt))
    return int((job.prompt[:length] == other.prompt[:length]).all(1).cumprod(0).sum())


def _finished(state: DecodeState, jobs: Sequence[Job], done: list[bool]) -> dict[Job, Generated]:
    steps, ended = state.steps.tolist(), state.ended.tolist()
    return {
        job: Generated(state.rows[n, : steps[n]].to("cpu", copy=True), ended[n])
        for n, job in enumerate(jobs)
        if done[n]
    }


def _look(state: DecodeState) -> list[bool]:
    """Which rows are done."""
    if not state.hidden.isfinite().all():
        raise GenerationError.not_finite("The model computed values")
    return state.done.tolist()


def _make_room(state: DecodeState, jobs: Sequence[Job], positions: int, stepper: GraphRunner) -> None:
    cache = state.cache
    capacity = _capacity(positions, jobs)
    if capacity > cache.capacity:
        stepper.forget()
        cache.grow(capacity)
    # A graph has one shape, so it attends over the whole cache; an eager step skips the empty part.
    cache.span = cache.capacity if stepper.replays else min(positions, cache.capacity)


def _capacity(positions: int, jobs: Sequence[Job]) -> int:
    capacity = FIRST_CAPACITY
    while capacity < positions:
        capacity += min(capacity, LARGEST_GROWTH)
    most = max(len(job.prompt) + job.max_steps for job in jobs)
    # CUDA's attention kernels copy a mask whose length is not a multiple of 16.
    return min(capacity, most + -most % 16)
