"""What only a GPU can show. ComfyUI's allocator is tested with PYTORCH_CUDA_ALLOC_CONF=backend:cudaMallocAsync."""

import gc
from dataclasses import replace
from unittest.mock import ANY

import pytest
import torch
from support import s3_checkpoints
from support.cases import assert_close, cases, demo_voice, load_case, recorded, request_of
from support.families import every_family, tiny, tiny_diffusion
from support.hear import heard
from support.speech import said, sentences, words_of

import mosstts
from mosstts import Request
from mosstts.decode import batch
from mosstts.decode.job import Job
from mosstts.kernels import selection
from mosstts.kernels.cuda import driver
from mosstts.kernels.quantized import Int4, Int8
from mosstts.kernels.torch_products import Int4PackLinear, IntMmLinear, ScaledFp16Linear
from mosstts.runtime.tape import Tape
from mosstts.tuning.checkpoint import quantize

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
needs_mps = pytest.mark.skipif(not torch.backends.mps.is_available(), reason="needs Apple's MPS")
every_gpu = pytest.mark.parametrize(
    "device", [pytest.param("cuda", marks=needs_cuda), pytest.param("mps", marks=needs_mps)]
)
CLONE = Request("One two three, thank you.", voices=(demo_voice("male"),))


def pytorch_warnings():
    """A step of PyTorch's kernels gets no graph under ComfyUI's allocator, and says so."""
    is_async = torch.cuda.is_available() and torch.cuda.get_allocator_backend() != "native"
    return (ANY,) if is_async else ()


def assert_speaks(engine):
    (take,) = engine.generate([CLONE])
    assert heard(take.audio.samples, take.audio.rate) == ("one two three thank you", ["male"] * 5)
    return take


@every_gpu
@pytest.mark.parametrize("precision", ["auto", "float32"])
def test_demo_speaks(device, precision):
    take = assert_speaks(mosstts.load("demo", device=device, precision=precision))
    assert take.warnings == (pytorch_warnings() if precision == "float32" else ())


@every_gpu
@pytest.mark.parametrize("precision", ["int8", "int4"])
def test_demo_speaks_quantised_also_after_an_eviction(device, precision):
    engine = mosstts.load("demo", device=device, precision=precision, kv_cache="int8")
    assert assert_speaks(engine).warnings == ()
    engine.main_module.evict()
    assert_speaks(engine)


@needs_cuda
@pytest.mark.parametrize(
    ("kernel", "form"), [(Int4PackLinear, Int4), (IntMmLinear, Int8), (ScaledFp16Linear, torch.bfloat16)]
)
def test_pytorchs_kernels_pass_their_probe(kernel, form):
    if torch.version.hip or torch.cuda.get_device_capability()[0] < 8:
        pytest.skip("needs an Ampere or newer card")
    assert selection.works(kernel, form, torch.device("cuda", 0))


@needs_cuda
@pytest.mark.parametrize("kernels", ["ours", "torch"])
@pytest.mark.parametrize("precision", ["bfloat16", "int8", "int4"])
def test_demo_speaks_as_on_a_card_without_bfloat16(precision, kernels, monkeypatch):
    monkeypatch.setattr("mosstts.runtime.device.computes_bfloat16", lambda _: False)
    monkeypatch.setenv("MOSSTTS_KERNELS", kernels)
    engine = mosstts.load("demo", device="cuda", precision=precision)
    assert engine.dtype == torch.float32
    assert assert_speaks(engine).warnings == (() if kernels == "ours" else pytorch_warnings())


@needs_cuda
def test_a_long_batch_says_the_right_words_and_repeats_exactly():
    engine = mosstts.load("demo", device="cuda")
    texts = sentences(70, seed=1)
    requests = [replace(CLONE, text=text, seed=seed) for seed, text in enumerate(texts)]
    takes = engine.generate(requests)
    assert [said(take.audio) for take in takes] == [words_of(text) for text in texts]
    for take, again in zip(takes, engine.generate(requests), strict=True):
        assert torch.equal(take.audio.samples, again.audio.samples)


@needs_cuda
def test_the_diffusion_model_in_every_precision():
    request = Request("Rain.", task="sound", seconds=0.5, steps=2)
    expected = tiny_diffusion().generate([request])[0].audio.samples
    for precision in ("bfloat16", "int8"):
        actual = tiny_diffusion(device="cuda", precision=precision).generate([request])[0].audio.samples
        assert (actual - expected).norm() < 0.2 * expected.norm()


@every_gpu
@pytest.mark.parametrize("name", s3_checkpoints.NAMES)
def test_chatterbox_and_cosyvoice_agree_with_the_cpu(device, name, tmp_path):
    folder = s3_checkpoints.tiny(name, tmp_path / name)
    request = replace(CLONE, max_new_tokens=10, sampling=mosstts.Sampling(0, 1, 25))
    expected = mosstts.load(folder, device="cpu").generate([request])[0].audio.samples
    for precision in ("float32", "auto", "int8"):
        actual = mosstts.load(folder, device=device, precision=precision).generate([request])[0].audio.samples
        assert actual.shape == expected.shape and actual.std() == pytest.approx(expected.std(), rel=0.5)
        if precision == "float32":  # in the others a token may differ
            assert (actual - expected).norm() < 0.05 * expected.norm()


@needs_cuda
def test_calibrating_on_the_card(tmp_path):
    quantize(mosstts.load("demo", device="cuda", precision="int8"), tmp_path / "out", takes=8)
    assert_speaks(mosstts.load(tmp_path / "out", device="cuda"))


@needs_cuda
def test_demo_speaks_with_flash_attention():
    pytest.importorskip("flash_attn")
    assert assert_speaks(mosstts.load("demo", device="cuda", attention="flash_attention_2")).warnings == ()


@needs_cuda
@pytest.mark.parametrize("case", cases("MossTTS"))
def test_conformance_in_float32(case):
    (take,) = load_case(case, device="cuda", precision="float32").generate([request_of(case)])
    assert_close(take.audio.samples, torch.atleast_2d(recorded(case)["waveform"]), 1e-4)


@needs_cuda
@every_family
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_graphs_equal_eager_steps_while_the_cache_grows(family, precision, monkeypatch):
    monkeypatch.setattr(Job, "planned_positions", property(lambda job: len(job.prompt) + 1))
    monkeypatch.setattr(batch, "GRAPH_POSITIONS", 16)
    requests = [Request("Some words to say. " * count, seed=count, max_new_tokens=120) for count in (1, 3)]
    graphed = tiny(family, device="cuda", precision=precision).generate(requests)
    eager = tiny(family, device="cuda", precision=precision, cuda_graphs=False).generate(requests)
    for a, b in zip(graphed, eager, strict=True):
        assert a.warnings == (pytorch_warnings() if precision == "float32" else ())
        assert_close(a.audio.samples, b.audio.samples, 1e-5)


@needs_cuda
@pytest.mark.parametrize("at_call", [0, 1, 9, 30, 55])
def test_a_broken_capture_falls_back_and_leaves_cuda_usable(at_call, monkeypatch):
    def play_with_a_sync(tape):
        for number, call in enumerate(tape._calls):
            if number == at_call:
                # As Dynamic VRAM does it, behind torch's back.
                driver._driver().cuCtxSynchronize()
            call()

    engine = mosstts.load("demo", device="cuda")
    with monkeypatch.context() as patch:
        patch.setattr(Tape, "play", play_with_a_sync)
        (warning,) = assert_speaks(engine).warnings
    assert "capture failed" in warning and "cuda_graphs" in warning
    assert torch.randn(4, device="cuda").isfinite().all()
    assert assert_speaks(engine).warnings == ()


@needs_cuda
def test_evicting_frees_the_card_and_the_next_run_works():
    engine = mosstts.load("demo", device="cuda")
    parts, left = (engine.main_module, engine.codec.encoder, engine.codec.decoder), []
    for _ in range(2):
        assert_speaks(engine)
        held = torch.cuda.memory_allocated()
        for part in parts:
            part.evict()
        gc.collect()
        left.append(torch.cuda.memory_allocated())
        assert held - left[-1] >= sum(part.size for part in parts)
    assert left[0] == left[1]
