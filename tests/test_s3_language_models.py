"""The language models of Chatterbox and CosyVoice3 on the scheduler, with tiny random weights."""

import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
import torch
from support import cuda_on_cpu, null_cuda, s3_checkpoints
from support.folders import hollow
from support.graph_checks import Guard, RecordingCapture
from support.language_models import FILES, generate, load_network, open_model
from support.mock_card import Card
from support.null_cuda.bookkeeping import bookkeeping
from support.paths import ROOT

from mosstts.core.errors import CheckpointError, InputError
from mosstts.core.types import Sampling, ignore_progress
from mosstts.decode import network as decode_network
from mosstts.decode.batch import Batch, cache_bytes
from mosstts.decode.job import Generated
from mosstts.decode.scheduler import Scheduler
from mosstts.engine import catalog
from mosstts.kernels.cpu import probe as cpu_probe
from mosstts.kernels.cuda import probe as cuda_probe
from mosstts.kernels.cuda import timing
from mosstts.kernels.placement import Placement
from mosstts.layers.weights import Weights
from mosstts.models.chatterbox.t3 import START, STOP
from mosstts.models.cosyvoice.qwen import CosyQwen
from mosstts.runtime import plan
from mosstts.runtime.graphs import GraphRunner, cuda_capture
from mosstts.runtime.tape import Tape

every_model = pytest.mark.parametrize("name", FILES)
SAMPLING = Sampling(0.9, 0.9, 40, 1.2)
GREEDY = replace(SAMPLING, temperature=0)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {name: s3_checkpoints.tiny(name, tmp_path_factory.mktemp(name)) for name in FILES}


@pytest.fixture
def opened(folders):
    """`opened(name, ...)` gives the model and its network."""

    def load(name, *options):
        model, tensors = open_model(name, folders[name])
        return model, load_network(model, tensors, *options)

    with torch.inference_mode():
        yield load


def make_job(
    model, network, seed=0, steps=12, text=9, speaker=0, tokens=0, sampling=SAMPLING, exaggeration=0.5, guidance=0.5
):
    """`speaker` and `tokens` choose the two parts of the voice."""
    text_ids = torch.randint(200, (text,), generator=torch.Generator().manual_seed(text)).tolist()
    speech_tokens = torch.randint(700, (20,), generator=torch.Generator().manual_seed(tokens))
    if isinstance(model, CosyQwen):
        return model.job([speaker, 5, 6, *text_ids], text, speech_tokens, sampling, seed, steps, 4)
    embedding = torch.randn(network.speaker.weight.shape[1], generator=torch.Generator().manual_seed(speaker))
    return model.job(text_ids, embedding, speech_tokens, sampling, seed, steps, 4, exaggeration, guidance)


def mixed_jobs(model, network):
    """They end at different times, so that rows move, and pairs stand between single rows."""
    guidances = [0.5, 0, 2.0, 0, 0.3, 1.0, 0]
    steps = [5, 19, 30, 3, 11, 17, 9]
    return [
        make_job(
            model,
            network,
            n,
            steps[n],
            8 + n,
            n % 2,
            n % 3,
            replace(SAMPLING, temperature=n / 4),
            guidance=guidances[n],
        )
        for n in range(7)
    ]


def tokens_of(results):
    return [generated.tokens[:, 1].tolist() for generated in results]


def joined(network, jobs):
    batch = Batch(GraphRunner(None))
    batch.reserve(network, jobs, torch.inf)
    for job in jobs:
        batch.join(network, job, ignore_progress)
    return batch._state


def favour(network, token):
    """Make the head give `token` a lead that no draw can overcome."""
    logits = network.logits
    network.logits = lambda state: logits(state).index_fill_(1, torch.tensor([token]), 1e4)


@every_model
@pytest.mark.parametrize(("precision", "kv_cache"), [("float32", "auto"), ("int8", "int8"), ("int4", "auto")])
def test_a_job_has_the_same_tokens_alone_and_in_a_batch(opened, name, precision, kv_cache):
    model, network = opened(name, precision, kv_cache)
    jobs = mixed_jobs(model, network)
    alone = tokens_of(generate(network, [job])[0] for job in jobs)
    assert [len(tokens) for tokens in alone] == [job.max_steps for job in jobs]
    for max_batch in (1, 5, 32):
        assert tokens_of(generate(network, jobs, Scheduler(max_batch=max_batch))) == alone


@every_model
def test_replayed_graphs_give_the_tokens_of_eager_steps(opened, name, monkeypatch):
    monkeypatch.setenv("MOSSTTS_KERNELS", "torch")
    model, network = opened(name)
    jobs = mixed_jobs(model, network)
    capture = RecordingCapture()
    assert tokens_of(generate(network, jobs, Scheduler(capture, max_batch=7))) == tokens_of(generate(network, jobs))
    assert capture.captures > 1
    state = joined(network, jobs[:2])
    with Guard():
        network.step(state, state.cache.capacity)


def test_an_idle_row_of_a_graph_forgets_its_partner_outside_the_graph(opened, monkeypatch):
    monkeypatch.setenv("MOSSTTS_KERNELS", "torch")
    model, network = opened("chatterbox")
    # The last job has rows 3 and 4. When it has left, a graph of four rows goes on.
    jobs = [*(make_job(model, network, seed, guidance=0) for seed in range(3)), make_job(model, network, steps=2)]
    assert tokens_of(generate(network, jobs, Scheduler(RecordingCapture()))) == tokens_of(generate(network, jobs))


def test_guidance_takes_a_second_row_which_the_limits_count(opened):
    model, network = opened("chatterbox")
    plain, guided, other = (make_job(model, network, guidance=guidance) for guidance in (0, 3.0, 1.0))
    shape = network.backbone.cache_shape
    assert cache_bytes(shape, [guided]) == 2 * cache_bytes(shape, [plain])
    assert len({str(tokens) for tokens in tokens_of(generate(network, [plain, guided, other]))}) == 3
    for scheduler in (Scheduler(max_batch=4), Scheduler(max_cache_bytes=cache_bytes(shape, [guided, other]))):
        for job in (plain, guided, other):
            scheduler.add(job)
        scheduler.step(network, ignore_progress)
        assert scheduler.running == [plain, guided]


def test_running_out_of_memory_with_one_guided_job_is_an_error_and_not_a_loop(opened):
    model, network = opened("chatterbox")

    def fail(*_):
        raise torch.OutOfMemoryError("out of memory")

    network.step = fail
    scheduler = Scheduler()
    scheduler.add(make_job(model, network))
    with pytest.raises(torch.OutOfMemoryError):
        scheduler.step(network, ignore_progress)


@every_model
@pytest.mark.parametrize("reuses", [True, False])
def test_no_job_gets_the_opening_of_another_voice(opened, name, reuses):
    model, network = opened(name)
    changes = [{}, {"speaker": 1}, {"tokens": 1}, {"exaggeration": 2.0}, {"text": 11}]
    jobs = [make_job(model, network, guidance=0, **change) for change in changes]
    if not reuses:
        jobs = [replace(job, reusable_tokens=0) for job in jobs]
    alone = torch.cat([joined(network, [job]).hidden for job in jobs])
    assert not torch.allclose(alone[0], alone[1], atol=1e-4)
    torch.testing.assert_close(joined(network, jobs).hidden, alone, atol=1e-5, rtol=0)


@every_model
def test_a_voice_is_read_once_and_a_prompt_may_be_cut_anywhere(opened, name, monkeypatch):
    model, network = opened(name)
    jobs = [make_job(model, network, text=text) for text in (9, 30)]
    whole = joined(network, jobs).hidden
    starts = []
    vectors = network.prompt_vectors
    network.prompt_vectors = lambda job, part, unguided: starts.append(part.start) or vectors(job, part, unguided)
    monkeypatch.setattr(decode_network, "PREFILL_CHUNK", 7)
    torch.testing.assert_close(joined(network, jobs).hidden, whole, atol=1e-5, rtol=0)
    assert starts.count(0) == 1


@pytest.mark.parametrize("name", ["chatterbox-turbo", "chatterbox"])
def test_chatterbox_never_picks_its_start_and_ends_at_its_stop(opened, name):
    model, network = opened(name)
    job = make_job(model, network)
    favour(network, START)
    assert START not in tokens_of(generate(network, [job]))[0]
    favour(network, STOP)
    (generated,) = generate(network, [job])
    assert generated.ended and tokens_of([generated]) == [[STOP]]
    assert model.speech_tokens(generated).tolist() == []


def test_cosyvoice_keeps_to_its_least_and_greatest_length(opened):
    model, network = opened("cosyvoice3")
    job = make_job(model, network, steps=4096, text=3)
    assert job.max_steps == 60
    favour(network, model.codes + 199)
    (generated,) = generate(network, [job])
    assert generated.ended and len(model.speech_tokens(generated)) == 6


@pytest.mark.parametrize(("max_repeats", "favoured_steps"), [(1, [0, 11, 22]), (2.5, [0, 1, 2, 11, 12, 13, 22, 23])])
def test_cosyvoice_draws_again_when_a_token_is_too_often_in_the_window(opened, max_repeats, favoured_steps):
    model, network = opened("cosyvoice3")
    model.max_repeats = max_repeats
    favour(network, 77)
    (tokens,) = tokens_of(generate(network, [make_job(model, network, steps=24, sampling=GREEDY)]))
    assert [step for step, token in enumerate(tokens) if token == 77] == favoured_steps


def test_cosyvoice_shortens_each_run_of_silence(opened):
    model, _ = opened("cosyvoice3")
    tokens = torch.tensor([1, 2, 2241, 2323, 55, 494, 1, 7, 7, 7, 7, 7, 7, 28, 29])
    kept = model.speech_tokens(Generated(torch.stack([tokens * 0, tokens], 1), ended=False))
    assert kept.tolist() == [1, 2, 2241, 2323, 55, 7, 7, 7, 7, 7, 7, 28, 29]


@pytest.mark.parametrize("name", ["chatterbox-turbo", "chatterbox"])
def test_a_take_stays_inside_the_table_of_positions_also_in_a_burst(opened, name, monkeypatch):
    monkeypatch.setenv("MOSSTTS_KERNELS", "torch")
    model, network = opened(name)
    longest = make_job(model, network, steps=4096, text=200, guidance=0)
    assert longest.max_steps < 1000 and len(longest.prompt) + longest.max_steps <= model.context
    # The first row runs on past its end, because the others, which have joined later, make whole bursts.
    jobs = [longest, make_job(model, network, steps=2), make_job(model, network, steps=4096, guidance=0)]
    results = generate(network, jobs, Scheduler(RecordingCapture(), max_batch=3))
    assert [len(generated.tokens) for generated in results] == [job.max_steps for job in jobs]


@every_model
def test_a_text_or_a_voice_that_does_not_fit_is_refused(opened, name):
    model, network = opened(name)
    with pytest.raises(InputError, match=r"40,0.. tokens.*segments"):
        make_job(model, network, text=40_000)
    tokens = torch.tensor([3, 6561])
    voice = (1, tokens) if name == "cosyvoice3" else (torch.zeros(3), tokens)
    steering = () if name == "cosyvoice3" else (0.5, 0.5)
    with pytest.raises(CheckpointError, match="from 3 to 6561"):
        model.job([1], *voice, SAMPLING, 0, 5, 5, *steering)
    if name != "cosyvoice3":
        with pytest.raises(CheckpointError, match="has 3 values"):
            generate(network, [model.job([1], torch.zeros(3), tokens[:1], SAMPLING, 0, 5, 5, *steering)])


@every_model
def test_the_meta_device_claims_every_tensor_and_counts_the_loaded_bytes(folders, name, monkeypatch):
    monkeypatch.setenv("MOSSTTS_KERNELS", "torch")
    model, tensors = open_model(name, folders[name])
    sizes = []
    for device in ("meta", "cpu"):
        weights = Weights(tensors, Placement(torch.device(device), torch.float64, "float64"))
        sizes.append(sum(buffer.nbytes for buffer in model.network(weights).buffers()))
        assert weights.claimed == set(tensors.names)
    assert sizes[0] == sizes[1]


@every_model
def test_steps_on_the_cuda_kernels_equal_pytorchs_and_play_from_a_tape(folders, name, monkeypatch):
    cuda_on_cpu.install(monkeypatch)
    monkeypatch.setattr(cpu_probe, "library", lambda: None)  # the CPU stands in for a card here
    monkeypatch.setattr(timing, "loses_to", lambda *_: False)
    model, tensors = open_model(name, folders[name])

    def start(storage):
        monkeypatch.setattr(cuda_probe, "serves", lambda placement: storage != "float32")
        network = model.network(Weights(tensors, Placement(torch.device("cpu"), torch.float32, storage)))
        state = joined(network, [make_job(model, network, text=2, sampling=GREEDY)])
        return partial(network.step, state, state.cache.capacity), state

    step, expected = start("float32")
    step()
    step()
    step, state = start("float16")
    with Tape() as tape:
        step()
    assert tape.obstacle is None
    tape.play()
    assert torch.equal(state.last_used, expected.last_used)
    assert (state.hidden - expected.hidden).norm() < 0.01 * expected.hidden.norm()


@torch.inference_mode()
def capture_each_model(paths, settings, takes):
    seen = {}
    with bookkeeping():
        for name, path in paths.items():
            for precision, kv_cache in settings:
                model, tensors = open_model(name, Path(path))
                network = load_network(model, tensors, precision, kv_cache, "cuda:0")
                scheduler = Scheduler(cuda_capture(torch.device("cuda", 0)), plan.MAX_CUDA_BATCH)
                null_cuda.counts()
                for text in (9, 12):
                    generate(network, [make_job(model, network, seed, text=text) for seed in range(takes)], scheduler)
                counts = null_cuda.counts()
                seen[f"{name} {precision}"] = [
                    scheduler.warnings,
                    counts.captures,
                    counts.graph_allocations,
                    counts.replays,
                ]
    return seen


@pytest.mark.parametrize("sm", [75, 86])
def test_each_model_is_captured_once_and_without_an_allocation(on_card, folders, sm):
    seen = on_card(capture_each_model, folders, [("bfloat16", "int8")], 2, card=Card(sm=sm, vram=8192))
    assert seen == {key: [[], 1, 0, 23] for key in seen} and len(seen) == 3


@pytest.fixture(scope="module")
def real_size(tmp_path_factory):
    paths = {name: tmp_path_factory.mktemp(name) for name in FILES}
    for name, path in paths.items():
        hollow(catalog.find(name).repository.name, path)
    return paths


@pytest.mark.parametrize(
    ("sm", "precision", "kv_cache", "takes"),
    [(75, "int8", "auto", 1), (86, "bfloat16", "auto", 16), (86, "int4", "int8", 1)],
)
def test_the_real_sizes_are_captured_too(on_card, real_size, sm, precision, kv_cache, takes):
    seen = on_card(capture_each_model, real_size, [(precision, kv_cache)], takes, card=Card(sm=sm, vram=8192))
    assert seen == {key: [[], 1, 0, 23] for key in seen} and len(seen) == 3


@every_model
@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak from /proc")
def test_loading_in_int8_peaks_near_what_stays_and_every_layer_runs_on_our_cpu_kernels(real_size, name):
    script = r"""
import re, sys, torch
from pathlib import Path
from support.language_models import ignore_progress, open_model, placements
from mosstts.kernels.cpu import linear, probe
from mosstts.runtime.lazy_module import LazyModule

def kilobytes(key):
    return int(re.search(key + r":\s+(\d+)", Path("/proc/self/status").read_text())[1])

model, tensors = open_model(sys.argv[1], Path(sys.argv[2]))
module = LazyModule("", model.network, tensors, placements(torch.device("cpu"), "int8", "sdpa", "int8")[0])
assert probe.library()
before = kilobytes("VmRSS")
network = module.load(ignore_progress)
assert network.backbone.cpu_passes._stack.int8_cache and isinstance(network.head, linear.CpuLinear)
print((kilobytes("VmHWM") - before) / (kilobytes("VmRSS") - before))
"""
    if obstacle := cpu_probe.obstacle():
        pytest.skip(obstacle)
    command = [sys.executable, "-c", script, name, real_size[name]]
    assert float(subprocess.run(command, cwd=ROOT / "tests", check=True, stdout=subprocess.PIPE).stdout) < 1.2
