"""What a step and its CUDA graph do on the mock card, through torch's real CUDA code."""

import ctypes
import os
from unittest import mock

import pytest
import torch
from support import null_cuda
from support.families import FAMILIES, tiny
from support.mock_card import Card
from support.null_cuda.bookkeeping import bookkeeping

import mosstts
from mosstts import Request
from mosstts.core.types import ignore_progress
from mosstts.kernels import selection
from mosstts.kernels.cuda import timing
from mosstts.kernels.cuda.linear import CudaLinear
from mosstts.kernels.linear import Linear
from mosstts.runtime.device import placements
from mosstts.runtime.tape import Tape

ALLOCATORS = ["cudaMallocAsync", "native"]


def speak(engine, text="Hello."):
    (take,) = engine.generate([Request(text, max_new_tokens=engine.extra_steps + 10)])
    assert take.audio.seconds > 0
    return take.warnings


def play_with_a_sync_before(call_number):
    def play(tape):
        calls = list(tape._calls)
        calls.insert(call_number, ctypes.CDLL(None).cuCtxSynchronize)
        for call in calls:
            call()

    return play


@torch.inference_mode()
def sync_at_every_point_of_a_capture():
    engine = mosstts.load("demo")
    seen = {"broken": [], "float32": []}
    with bookkeeping():
        speak(engine)
        seen["points"] = null_cuda.counts().graph_nodes
        for number in range(seen["points"] + 1):
            engine.scheduler.release()
            with mock.patch.object(Tape, "play", play_with_a_sync_before(number)):
                seen["broken"].append(engine.generate([Request("Hello.", max_new_tokens=5)])[0].warnings)
        seen["afterwards"] = speak(engine)
        torch.randn(4, device="cuda")

        # A step of PyTorch's own kernels allocates, and Dynamic VRAM may sync inside any allocation.
        engine = mosstts.load("demo", precision="float32")
        for allocation in (1, 17, 60):
            engine.scheduler.release()
            null_cuda.sync_during_capture(allocation)
            seen["float32"].append(speak(engine))
    return seen


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_no_sync_during_a_capture_loses_a_take_or_the_process(on_card, allocator):
    seen = on_card(sync_at_every_point_of_a_capture, card=Card(allocator=allocator))
    assert seen["points"] > 40 and seen["afterwards"] == []
    for (warning,) in seen["broken"]:
        assert "capture failed" in warning and "cuda_graphs" in warning
    if allocator == "native":
        assert seen["float32"] == [[]] * 3
    else:
        assert all("without CUDA graphs" in warning and "precision" in warning for (warning,) in seen["float32"])


def capture_each_family():
    seen = {}
    with bookkeeping():
        for family in FAMILIES:
            engine = tiny(family, device="cuda", precision="bfloat16", kv_cache="int8")
            null_cuda.counts()
            warnings = speak(engine)
            first = null_cuda.counts()
            speak(engine, "Another text of the same kind.")
            second = null_cuda.counts()
            seen[family] = [warnings, first.captures, first.graph_allocations, second.captures, second.replays > 0]
        speak(tiny("nano", device="cuda", cuda_graphs=False))
    return seen, null_cuda.counts().captures


def test_every_family_is_captured_once_without_an_allocation_unless_graphs_are_off(on_card):
    seen, captures_when_off = on_card(capture_each_family)
    assert seen == {family: [[], 1, 0, 0, True] for family in FAMILIES}
    assert captures_when_off == 0


@torch.inference_mode()
def measure_a_step(precisions, kernels):
    """For Local v1.5: the bytes that a step moves, over those of the weights that it multiplies by."""
    os.environ["MOSSTTS_KERNELS"] = kernels
    seen = {}
    with bookkeeping() as books:
        for precision in precisions:
            engine = mosstts.load("local-v1.5", precision=precision)
            network = engine.main_module.load(ignore_progress)
            once = [*network.backbone.modules(), *network.heads.modules()]
            layers = [layer for layer in once + 12 * list(network.depth.modules()) if isinstance(layer, Linear)]
            weight_bytes = sum(tensor.nbytes for layer in layers for tensor in layer.buffers())
            state = network.idle_state(1, 512, 13)
            null_cuda.counts()
            before = books.bytes_moved
            network.step(state, 512)
            ratio = (books.bytes_moved - before) / weight_bytes
            seen[precision] = {"ratio": ratio, "kernels": null_cuda.counts().kernels}
            engine.main_module.evict(keep_in_ram=False)
            del network, once, layers, state
        seen["warnings"] = speak(mosstts.load("demo", precision="int4"))
    print(seen)
    return seen


@pytest.mark.parametrize(("sm", "precisions"), [(75, ["bfloat16", "int8", "int4"]), (86, ["int8"])])
def test_a_step_of_local_v15_reads_its_weights_once_in_few_kernels(on_card, real_size_models, sm, precisions):
    seen = on_card(measure_a_step, precisions, "", card=Card(sm=sm), models=real_size_models)
    assert seen.pop("warnings") == []
    assert all(1 <= step["ratio"] < 1.3 and step["kernels"] < 400 for step in seen.values())


def test_without_our_kernels_or_tinygemm_only_int4_is_rebuilt_and_the_report_says_so(on_card, real_size_models):
    card = Card(sm=75, allocator="native")
    seen = on_card(measure_a_step, ["bfloat16", "int8"], "torch", card=card, models=real_size_models)
    (warning,) = seen.pop("warnings")
    assert "slow" in warning and "Set precision to int8" in warning
    assert all(step["ratio"] < 3 for step in seen.values())


def choose_kernels():
    """The layers that each precision gets when our product takes 1.2 times as long as PyTorch's, and twice as long."""
    chosen = []
    with bookkeeping():
        for ours in (1.2, 2.0):
            timing.loses_to.cache_clear()
            timing.milliseconds = lambda layer, _, ours=ours: ours if isinstance(layer, CudaLinear) else 1.0
            chosen.append([selection.kernel_name(each) for each in placements(torch.device("cuda", 0), "auto", "sdpa")])
    return chosen


def test_our_product_gives_way_on_a_card_where_it_is_clearly_slower(on_card):
    assert on_card(choose_kernels) == [["CudaLinear"] * 3, ["Dense", "IntMmLinear", "Int4PackLinear"]]
