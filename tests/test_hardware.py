"""Choosing precision and attention for cards that this machine may not have."""

import sys
import types
from dataclasses import replace

import pytest
import torch
from support.cases import assert_close
from support.families import every_family, tiny

import mosstts
from mosstts import InputError, Request
from mosstts.kernels import selection
from mosstts.runtime import device as hardware

CUDA, CPU = torch.device("cuda", 0), torch.device("cpu")


@pytest.fixture
def card(monkeypatch):
    def pretend(generation):
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (generation, 5))
        monkeypatch.setattr(torch.version, "hip", None)
        hardware._flash_obstacle.cache_clear()

    yield pretend
    hardware._flash_obstacle.cache_clear()


def precisions(device, precision):
    return [placement.precision for placement in hardware.placements(device, precision, "sdpa")]


def test_precision_follows_the_card(card):
    assert [each.storage for each in hardware.placements(CPU, "auto", "sdpa")] == [
        "float32",
        "bfloat16",
        "int8",
        "int4",
    ]
    card(8)
    assert precisions(CUDA, "auto") == ["bfloat16", "int8", "int4"]
    card(7)
    assert precisions(CUDA, "auto") == ["bfloat16 weights computed in float32", "int8", "int4"]
    with pytest.raises(InputError, match="precision: 'float16' is not known"):
        precisions(CUDA, "float16")


@every_family
def test_a_card_without_bfloat16_gets_float32_results_from_half_the_memory(family, card, monkeypatch):
    card(7)
    request = Request("Hello.", max_new_tokens=40)
    (widened,) = hardware.placements(CUDA, "bfloat16", "sdpa")
    monkeypatch.setattr(selection, "works", lambda *_: False)
    full = tiny(family)
    monkeypatch.setattr(hardware, "placements", lambda *_: [replace(widened, device=CPU)])
    widened = tiny(family)
    assert widened.main_module.size < full.main_module.size
    assert_close(widened.generate([request])[0].audio.samples, full.generate([request])[0].audio.samples, 1e-5)


@pytest.mark.parametrize(("generation", "precision", "reason"), [(7, "auto", "Ampere"), (8, "float32", "16-bit")])
def test_flash_attention_is_used_only_where_it_can_run(card, generation, precision, reason):
    card(generation)
    assert not hardware.placements(CUDA, precision, "auto")[0].flash
    with pytest.raises(InputError, match=reason):
        hardware.placements(CUDA, precision, "flash_attention_2")


def flash_attn_with_kvcache(q, k_cache, v_cache, cache_seqlens=None, causal=False):
    """flash-attn's documented contract: [batch, positions, heads, size], and a mask aligned to the last key."""
    assert causal and (cache_seqlens is None or cache_seqlens.dtype == torch.int32)
    rows = []
    for row, queries in enumerate(q):
        length = k_cache.shape[1] if cache_seqlens is None else int(cache_seqlens[row])
        keys, values = (t[row, :length].repeat_interleave(q.shape[2] // t.shape[2], 1) for t in (k_cache, v_cache))
        scores = torch.einsum("qhd,khd->hqk", queries, keys) / q.shape[-1] ** 0.5
        hidden = ~torch.ones(len(queries), length, dtype=torch.bool).tril(length - len(queries))
        rows.append(torch.einsum("hqk,khd->qhd", scores.masked_fill(hidden, -torch.inf).softmax(-1), values))
    return torch.stack(rows)


def test_flash_attention_is_called_as_documented(monkeypatch):
    requests = [Request("Hello.", max_new_tokens=40), Request("A longer second text.", max_new_tokens=36)]
    expected, calls = tiny("delay").generate(requests), []

    def counted(*arguments, **options):
        calls.append(1)
        return flash_attn_with_kvcache(*arguments, **options)

    monkeypatch.setitem(sys.modules, "flash_attn", types.SimpleNamespace(flash_attn_with_kvcache=counted))
    assert hardware._flash_agrees(CPU, torch.float32)
    engine = tiny("delay")
    engine.main_module.placement = replace(engine.placement, flash=True)
    for take, other in zip(engine.generate(requests), expected, strict=True):
        assert_close(take.audio.samples, other.audio.samples, 1e-5)
    assert len(calls) > 2 * max(take.steps for take in expected)  # both layers, in every step and the prompts


def test_a_missing_device_is_named():
    with pytest.raises(InputError, match="device: there is no cuda:63"):
        mosstts.load("demo", device="cuda:63")
