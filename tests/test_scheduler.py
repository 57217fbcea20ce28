"""Continuous batching: whoever joins or leaves, a job gets the tokens that it gets alone."""

import functools
from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.cases import job_of
from support.families import FAMILIES, tiny
from support.graph_checks import RecordingCapture

import mosstts
from mosstts import GenerationError, Request, Sampling
from mosstts.core.types import ignore_progress
from mosstts.decode.batch import cache_bytes
from mosstts.decode.scheduler import Scheduler
from mosstts.kernels.placement import Placement
from mosstts.layers.weights import Weights

FLOAT64 = Placement(torch.device("cpu"), torch.float64, "float64")
REQUESTS = [
    Request("Short.", seed=1, sampling=Sampling(1.0, 0.9, 10, 1.5)),
    Request("Short, but the start of a far longer text that goes on and on and on.", seed=2),
    Request("Short.", seed=3, sampling=Sampling(2.0, 1.0, 50, 1.1)),
    Request("Greedy, with fewer codebooks.", sampling=Sampling(0, 1, 1, 1.2), codebooks=2),
    Request("Another one.", seed=2**63),
]
STEPS = (3, 9, 6, 5, 1)


class Cancel(BaseException):
    pass


@pytest.fixture(autouse=True)
def like_a_gpu(monkeypatch):
    """A recorded graph holds PyTorch's operators, and would miss the calls of our CPU kernels."""
    monkeypatch.setenv("MOSSTTS_KERNELS", "torch")
    with torch.inference_mode():
        yield


def drain(scheduler, network):
    results = {}
    while not scheduler.is_idle:
        results.update(scheduler.step(network, ignore_progress))
    return results


@functools.cache
def prepared(family):
    """The network in float64, some jobs, and what each of them gives alone."""
    engine = tiny(family)
    network = engine.family.network(Weights(engine.tensors, FLOAT64))
    alone = {}
    for request, steps in zip(REQUESTS, STEPS, strict=True):
        job = job_of(engine, request)
        # An estimate of one step makes the cache grow, and a short prompt keeps the test quick.
        job = replace(
            job, prompt=torch.cat([job.prompt[:6], job.prompt[-14 - steps :]]), max_steps=steps, expected_steps=1
        )
        scheduler = Scheduler()
        scheduler.add(job)
        alone |= drain(scheduler, network)
    return network, alone


def assert_same(generated, expected):
    assert torch.equal(generated.tokens, expected.tokens) and generated.ended == expected.ended


EVENTS = st.lists(
    st.tuples(st.sampled_from(["add", "add", "add", "step", "step", "cancel", "release"]), st.integers(0, 4)),
    min_size=6,
    max_size=16,
)


@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=8)
@given(events=EVENTS, max_batch=st.integers(2, 4), graphs=st.booleans())
def test_every_job_gets_what_it_gets_alone_whenever_it_joined_and_whoever_left(family, events, max_batch, graphs):
    network, alone = prepared(family)
    scheduler = Scheduler(RecordingCapture() if graphs else None, max_batch)
    originals = {}
    results = {}
    for event, number in events:
        if event == "add":
            job = replace(list(alone)[number])
            originals[job] = list(alone)[number]
            scheduler.add(job)
        elif event == "step":
            results.update(scheduler.step(network, ignore_progress))
            assert len(scheduler.running) <= max_batch
        elif event == "release":
            scheduler.release()
        elif unfinished := [job for job in originals if job not in results]:
            scheduler.cancel(job := unfinished[number % len(unfinished)])
            del originals[job]
    results |= drain(scheduler, network)

    assert results.keys() == originals.keys()
    for job, generated in results.items():
        assert_same(generated, alone[originals[job]])


def test_a_finished_job_leaves_at_once_and_a_waiting_one_takes_its_place():
    network, alone = prepared("delay")
    three, nine, six, _, _ = alone
    scheduler = Scheduler(max_batch=2)
    for job in (three, nine, six):
        scheduler.add(job)
    finished = [[job for job, _ in scheduler.step(network, ignore_progress)] for _ in range(9)]
    assert finished == [[], [], [three], [], [], [], [], [], [nine, six]]
    assert scheduler.is_idle and scheduler.kept_bytes == 0


@pytest.mark.parametrize("graphs", [False, True])
def test_the_cache_stays_within_its_limit_but_one_job_always_runs(graphs):
    network, alone = prepared("delay")
    one_job = cache_bytes(network.backbone.cache_shape, list(alone)[:1])
    scheduler = Scheduler(RecordingCapture() if graphs else None)
    for limit, rows in [(3 * one_job, 3), (2 * one_job, 2), (0, 1)]:
        scheduler.max_cache_bytes = limit
        for job in alone:
            scheduler.add(job)
        most = []
        while not scheduler.is_idle:
            scheduler.step(network, lambda _, most=most: most.append(len(scheduler.running)))
            assert scheduler.kept_bytes <= max(limit, one_job)
        assert max(most) == rows


@pytest.mark.parametrize("at_report", [1, 4, 6, 7])
def test_an_interrupted_step_loses_no_job(at_report):
    network, alone = prepared("nano")
    scheduler = Scheduler()
    for job in list(alone)[:2]:
        scheduler.add(job)
    reports = []

    def interrupt(progress):
        reports.append(progress)
        if len(reports) == at_report:
            raise Cancel

    results = {}
    with pytest.raises(Cancel):
        while True:
            results.update(scheduler.step(network, interrupt))
    results |= drain(scheduler, network)
    assert len(results) == 2
    for job, generated in results.items():
        assert_same(generated, alone[job])


def test_a_kept_cache_is_dropped_once_it_has_held_a_nan():
    network, alone = prepared("delay")
    job = next(iter(alone))
    scheduler = Scheduler(RecordingCapture())
    scheduler.add(job)
    hook = network.backbone.blocks[0].register_forward_pre_hook(lambda _, given: (given[0] * torch.nan, *given[1:]))
    with hook, pytest.raises(GenerationError, match="not finite"):
        drain(scheduler, network)
    assert_same(drain(scheduler, network)[job], alone[job])


def test_a_take_ends_where_the_model_ends_it_also_inside_a_burst():
    engine = mosstts.load("demo", device="cpu")
    network = engine.main_module.load(ignore_progress)
    jobs = [job_of(engine, Request(text)) for text in ("Yes.", "One two.")]
    results = []
    for scheduler in (Scheduler(), Scheduler(RecordingCapture())):
        for job in jobs:
            scheduler.add(job)
        results.append(drain(scheduler, network))
    for job in jobs:
        assert results[0][job].ended
        assert_same(results[1][job], results[0][job])


def test_takes_that_outrun_their_plan_make_way_instead_of_outgrowing_the_limit(monkeypatch):
    monkeypatch.setattr("mosstts.decode.batch.GRAPH_POSITIONS", 1)
    monkeypatch.setattr("mosstts.decode.batch.EAGER_POSITIONS", 1)
    network, alone = prepared("delay")
    job = list(alone)[1]
    copies = [replace(job) for _ in range(3)]
    scheduler = Scheduler(max_cache_bytes=cache_bytes(network.backbone.cache_shape, copies))
    for copy in copies:
        scheduler.add(copy)
    rows = []
    results = {}
    while not scheduler.is_idle:
        results.update(scheduler.step(network, lambda _: rows.append(len(scheduler.running))))
        assert scheduler.kept_bytes <= scheduler.max_cache_bytes
    assert max(rows) == 3 and len(results) == 3
    for generated in results.values():
        assert_same(generated, alone[job])
