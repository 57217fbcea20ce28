"""What only a GPU can show. ComfyUI's allocator is tested with PYTORCH_CUDA_ALLOC_CONF=backend:cudaMallocAsync."""

import gc

import pytest
import torch
from support.cases import assert_close, cases, demo_voice, load_case, recorded, request_of
from support.families import every_family, tiny
from support.hear import heard

import mosstts
from mosstts import Request
from mosstts.decode import loop
from mosstts.kernels import selection as kernels
from mosstts.kernels.quantized import Int4, Int8
from mosstts.tuning.checkpoint import quantize

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
needs_mps = pytest.mark.skipif(not torch.backends.mps.is_available(), reason="needs Apple's MPS")
every_gpu = pytest.mark.parametrize(
    "device", [pytest.param("cuda", marks=needs_cuda), pytest.param("mps", marks=needs_mps)]
)
CLONE = Request("One two three, thank you.", voices=(demo_voice("male"),))


def assert_speaks(engine):
    (take,) = engine.generate([CLONE])
    assert heard(take.audio.samples, take.audio.rate) == ("one two three thank you", ["male"] * 5)
    return take


@every_gpu
@pytest.mark.parametrize("precision", ["auto", "float32"])
def test_demo_speaks(device, precision):
    assert assert_speaks(mosstts.load("demo", device=device, precision=precision)).warnings == ()


@every_gpu
@pytest.mark.parametrize("precision", ["int8", "int4"])
def test_demo_speaks_quantised_also_after_an_eviction(device, precision):
    engine = mosstts.load("demo", device=device, precision=precision, kv_cache="int8")
    assert assert_speaks(engine).warnings == ()
    engine.main_module.evict()
    assert_speaks(engine)


@needs_cuda
@pytest.mark.parametrize(("kernel", "form"), [(kernels.PackedInt4, Int4), (kernels.StackedInt8, Int8)])
def test_the_fast_kernels_pass_their_probe(kernel, form):
    if torch.version.hip or torch.cuda.get_device_capability()[0] < 8:
        pytest.skip("needs an Ampere or newer card")
    assert kernels.works(kernel, form, torch.device("cuda", 0))


@needs_cuda
def test_fused_steps_do_not_fall_back(caplog):
    pytest.importorskip("triton")
    with caplog.at_level("INFO"):
        assert_speaks(mosstts.load("demo", device="cuda"))
    assert "unfused" not in caplog.text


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
def test_graphs_equal_eager_steps_while_the_cache_grows(family, monkeypatch):
    monkeypatch.setattr(loop, "FIRST_CAPACITY", 16)
    requests = [Request("Some words to say. " * count, seed=count, max_new_tokens=120) for count in (1, 3)]
    graphed = tiny(family, device="cuda", precision="float32").generate(requests)
    eager = tiny(family, device="cuda", precision="float32", cuda_graphs=False).generate(requests)
    for a, b in zip(graphed, eager, strict=True):
        assert a.warnings == ()
        assert_close(a.audio.samples, b.audio.samples, 1e-5)


@needs_cuda
def test_a_broken_capture_falls_back_and_leaves_cuda_usable(monkeypatch):
    step = loop.step

    def waiting_for_the_host(network, state):
        state.steps.sum().item()
        step(network, state)

    monkeypatch.setattr(loop, "step", waiting_for_the_host)
    (warning,) = assert_speaks(mosstts.load("demo", device="cuda")).warnings
    assert "capture failed" in warning
    assert torch.randn(4, device="cuda").isfinite().all()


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
