"""That a step can be captured as a CUDA graph, checked in three ways without a GPU."""

from functools import partial

import pytest
import torch
from support.cases import job_of
from support.families import every_family, tiny
from support.graph_checks import Guard, NotCapturable, RecordingCapture

import mosstts
from mosstts import Request, Sampling
from mosstts.core.messages import Message
from mosstts.core.types import ignore_progress
from mosstts.decode import batch
from mosstts.decode.job import Job
from mosstts.kernels import selection
from mosstts.kernels.quantized import Int4, Int8
from mosstts.kernels.torch_products import Int4PackLinear, IntMmLinear
from mosstts.runtime.graphs import CaptureError, GraphRunner

SPAN = 320
REQUESTS = [
    Request("A first text, which is the longer one.", seed=1, max_new_tokens=44, sampling=Sampling(1.2, 0.9, 20, 1.3)),
    Request("Second.", seed=2, max_new_tokens=36),
]


@pytest.fixture(autouse=True)
def like_a_gpu(monkeypatch):
    """With PyTorch's kernels for CUDA, as far as a CPU has them."""
    on_cuda = {Int8: (IntMmLinear,), Int4: (Int4PackLinear,)}
    monkeypatch.setenv("MOSSTTS_KERNELS", "torch")
    monkeypatch.setattr(selection, "candidates", lambda form, _: on_cuda.get(form, ()))
    with torch.inference_mode():
        yield


def started(engine):
    """The network, and a state in which both requests have been read."""
    network = engine.main_module.load(ignore_progress)
    jobs = [job_of(engine, request) for request in REQUESTS]
    state = network.idle_state(len(jobs), SPAN, jobs[0].channels)
    for row, job in enumerate(jobs):
        network.prefill(state, row, job)
    state.uniforms.fill_(0.7)
    return network, state


def with_recorded_graphs(engine):
    engine.scheduler.graphs.capture = RecordingCapture()
    return engine.scheduler.graphs.capture


def assert_same_audio(takes, others):
    assert all(torch.equal(a.audio.samples, b.audio.samples) for a, b in zip(takes, others, strict=True))


@every_family
@pytest.mark.parametrize("precision", ["float32", "bfloat16", "int4"])
def test_a_step_never_involves_the_host(family, precision):
    network, state = started(tiny(family, precision=precision, kv_cache="int8" if precision == "int4" else "auto"))
    with Guard():
        network.step(state, SPAN)
    assert state.steps.tolist() == [1, 1]


@pytest.mark.parametrize(
    "fault",
    [
        lambda x: x[0].item(),
        lambda x: 1 if x[0] else 0,
        lambda x: x[x > 1],
        lambda x: x[[0, 1]],
        lambda x: x + torch.tensor([1, 2, 3]),
        lambda x: torch.rand(3),
        lambda x: x.nonzero(),
    ],
)
def test_the_guard_catches_what_it_should(fault):
    values = torch.arange(3)
    with pytest.raises(NotCapturable), Guard():
        fault(values)


@every_family
def test_a_step_runs_on_tensors_without_values(family):
    engine = tiny(family)
    network = engine.main_module.meta_module()
    state = network.idle_state(2, SPAN, 1 + engine.family.codebooks)
    network.step(state, SPAN)
    assert state.token.is_meta


@every_family
def test_a_replay_equals_eager_steps_also_after_settings_change(family):
    engine = tiny(family)

    def tokens(capture, change):
        network, state = started(engine)
        runner = GraphRunner(capture)
        made = []
        for number in range(10):
            if change and number == 5:
                for setting, value in zip(state.audio_sampler.settings, (4.0, 0.99, 60, 2.0), strict=True):
                    setting.fill_(value)
            runner.run("key", partial(network.step, state, SPAN))
            made.append(state.token.tolist())
        return made

    changed = tokens(None, change=True)
    assert tokens(RecordingCapture(), change=True) == changed
    assert tokens(None, change=False) != changed


@every_family
def test_a_growing_cache_is_captured_again(family, monkeypatch):
    engine = tiny(family)
    eager = engine.generate(REQUESTS)
    monkeypatch.setattr(Job, "planned_positions", property(lambda job: len(job.prompt) + 1))
    monkeypatch.setattr(batch, "GRAPH_POSITIONS", 16)
    capture = with_recorded_graphs(engine)
    assert_same_audio(engine.generate(REQUESTS), eager)
    assert capture.captures >= 2


def test_quantised_steps_replay_while_rows_finish_and_their_graphs_are_kept():
    engine = mosstts.load("demo", device="cpu", precision="int4", kv_cache="int8")
    requests = [Request("One two three four five six.".rsplit(" ", count)[0]) for count in range(4)]
    eager = engine.generate(requests)
    capture = with_recorded_graphs(engine)
    assert_same_audio(engine.generate(requests), eager)
    captures = capture.captures
    assert 2 <= captures <= 3  # for four rows, two and one

    assert_same_audio(engine.generate(requests), eager)
    assert capture.captures == captures and engine.scheduler.kept_bytes > 0


def test_graphs_go_when_the_weights_move():
    engine = tiny("delay")
    capture = with_recorded_graphs(engine)
    expected = engine.generate(REQUESTS[:1])
    engine.main_module.evict()
    assert_same_audio(engine.generate(REQUESTS[:1]), expected)
    assert capture.captures == 2


@pytest.mark.parametrize(("is_lasting", "tries"), [(False, 2), (True, 1)])
def test_a_failed_capture_warns_and_runs_eagerly(is_lasting, tries):
    tried = []

    def failing(step):
        step()
        tried.append(1)
        raise CaptureError(Message("It failed."), is_lasting)

    engine = tiny("delay")
    expected = engine.generate(REQUESTS[:1])
    engine.scheduler.graphs.capture = failing
    for _ in range(2):
        takes = engine.generate(REQUESTS[:1])
        assert_same_audio(takes, expected)
        assert takes[0].warnings == ("It failed.",)
    assert len(tried) == tries
