"""That a step can be captured as a CUDA graph, checked in three ways without a GPU."""

from functools import partial

import pytest
import torch
from support.cases import job_of
from support.families import every_family, tiny, tiny_diffusion
from support.graph_checks import Guard, NotCapturable, RecordingCapture

import mosstts
from mosstts import Request, Sampling
from mosstts.core.types import ignore_progress
from mosstts.decode import loop
from mosstts.decode.state import DecodeState
from mosstts.kernels import selection as kernels
from mosstts.kernels.quantized import Int4, Int8
from mosstts.kernels.selection import PackedInt4, StackedInt8
from mosstts.layers.cache import KVCache
from mosstts.models.sound_effect import denoise
from mosstts.runtime.graphs import CaptureError, GraphRunner

REQUESTS = [
    Request("A first text, which is the longer one.", seed=1, max_new_tokens=44, sampling=Sampling(1.2, 0.9, 20, 1.3)),
    Request("Second.", seed=2, max_new_tokens=36),
]


@pytest.fixture(autouse=True)
def like_a_gpu(monkeypatch):
    """With the kernels that CUDA gets, as far as a CPU has them."""
    monkeypatch.setattr(
        kernels, "candidates", lambda form, _: {Int8: (StackedInt8,), Int4: (PackedInt4,)}.get(form, ())
    )
    with torch.inference_mode():
        yield


def prepared(family, **options):
    engine = tiny(family, **options)
    return engine, engine.main_module.load(ignore_progress), [job_of(engine, request) for request in REQUESTS]


@every_family
@pytest.mark.parametrize("precision", ["float32", "bfloat16", "int4"])
def test_a_step_never_involves_the_host(family, precision):
    _, network, jobs = prepared(family, precision=precision, kv_cache="int8" if precision == "int4" else "auto")
    state = loop.prefill(network, jobs, ignore_progress)
    with Guard():
        loop.step(network, state)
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
    engine, _, jobs = prepared(family)
    meta = torch.device("meta")
    network = engine.main_module.meta_module()
    cache = KVCache(network.backbone.cache_shape, len(jobs), 256, meta)
    hidden = torch.empty(len(jobs), engine.family.backbone.width, device=meta)
    state = DecodeState.start(jobs, cache, hidden, network.embedding.audio.shape[1], network.start(jobs))
    loop.step(network, state)
    assert state.rows.is_meta and state.hidden is hidden


@every_family
def test_a_replay_equals_eager_steps_also_after_settings_change(family):
    _, network, jobs = prepared(family)

    def rows(capture, change):
        state, stepper = loop.prefill(network, jobs, ignore_progress), GraphRunner(capture, pytest.fail)
        for number in range(10):
            if change and number == 5:
                state.audio_sampler.temperature.fill_(4.0)
                state.audio_sampler.last_place.fill_(60)
                state.audio_sampler.top_p.fill_(0.99)
                state.audio_sampler.penalty.fill_(2.0)
            stepper(partial(loop.step, network, state))
        return state.rows

    changed = rows(None, change=True)
    assert torch.equal(rows(RecordingCapture(), change=True), changed)
    assert not torch.equal(rows(None, change=False), changed)


@every_family
def test_a_growing_cache_is_captured_again(family, monkeypatch):
    engine, _, jobs = prepared(family)
    eager = engine.generate(REQUESTS)
    monkeypatch.setattr(loop, "FIRST_CAPACITY", len(jobs[0].prompt) + 3)
    engine.capture = RecordingCapture()
    replayed = engine.generate(REQUESTS)
    assert engine.capture.captures >= 2
    assert all(torch.equal(a.audio.samples, b.audio.samples) for a, b in zip(eager, replayed, strict=True))


def test_quantised_steps_replay_while_rows_finish():
    engine = mosstts.load("demo", device="cpu", precision="int4", kv_cache="int8")
    requests = [Request("One two three four five six.".rsplit(" ", count)[0]) for count in range(4)]
    eager = engine.generate(requests)
    engine.capture = RecordingCapture()
    assert all(
        torch.equal(a.audio.samples, b.audio.samples) for a, b in zip(eager, engine.generate(requests), strict=True)
    )
    assert engine.capture.captures == 3


def test_every_fused_function_traces_as_one_graph():
    _, network, jobs = prepared("delay")
    state, traced = loop.prefill(network, jobs, ignore_progress), set()

    def compile_(function):
        def backend(graph, _):
            traced.add(function.__name__)
            return graph.forward

        return torch.compile(function, dynamic=True, fullgraph=True, backend=backend)

    GraphRunner(lambda step: step() or step, pytest.fail, compile_)(partial(loop.step, network, state))
    assert traced == {"_rms_norm", "_gated", "_normed_and_turned", "_penalised", "_chances", "_pick"}


@pytest.mark.parametrize("negative_prompt", ["", "Music."])
def test_a_denoising_step_passes_the_same_checks(negative_prompt, monkeypatch):
    engine, step = tiny_diffusion(), denoise.step
    request = Request("Rain.", task="sound", seconds=0.5, steps=3, negative_prompt=negative_prompt)
    (eager,) = engine.generate([request])
    engine.capture = RecordingCapture()
    assert torch.equal(engine.generate([request])[0].audio.samples, eager.audio.samples)

    meta_module = engine.main_module.meta_module()
    contexts = [torch.zeros(length, engine.spec.text_width) for length in (4, len(negative_prompt))]
    noise = denoise.starting_noise(0, 50, engine.spec.latent_width)
    state = denoise.DenoiseState.start(meta_module, noise, contexts, engine.schedule, 3, 4.0)
    with Guard():
        step(meta_module, state)
    assert state.latents.is_meta


def test_a_failed_capture_warns_and_runs_eagerly():
    def failing(step):
        step()
        raise CaptureError("operation not permitted")

    engine = tiny("delay")
    (expected,) = engine.generate(REQUESTS[:1])
    engine.capture = failing
    (take,) = engine.generate(REQUESTS[:1])
    assert torch.equal(take.audio.samples, expected.audio.samples)
    assert len(take.warnings) == 1 and "operation not permitted" in take.warnings[0]
