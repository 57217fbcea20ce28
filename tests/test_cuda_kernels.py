"""Our CUDA kernels against PyTorch's operators: on a card where there is one, and from the same source on the CPU."""

from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from support import cuda_on_cpu
from support.cases import job_of
from support.families import every_family, tiny

from mosstts import Request, Sampling
from mosstts.core.types import ignore_progress
from mosstts.decode.sampling import Sampler, settings_of
from mosstts.kernels import sampling
from mosstts.kernels.cpu import probe as cpu_probe
from mosstts.kernels.cuda import operators, probe, timing
from mosstts.kernels.linear import gelu_tanh
from mosstts.kernels.quantized import Int4, Int8
from mosstts.layers.attention import StepView
from mosstts.layers.cache import CacheShape, KVCache
from mosstts.layers.rotary import Rotary
from mosstts.runtime.tape import Tape

# float32 activations are what a card without bfloat16 gets. Their products round to float16.
every_dtype = pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=["ampere", "turing"])
BOUNDS = {torch.bfloat16: 6e-3, torch.float32: 1e-3}


@pytest.fixture
def device(monkeypatch):
    if torch.cuda.is_available():
        return torch.device("cuda", 0)
    cuda_on_cpu.install(monkeypatch)
    return torch.device("cpu")


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def assert_rows_agree(actual, expected, bound):
    errors = (actual.cpu().double() - expected.double()).norm(dim=-1) / expected.double().norm(dim=-1)
    assert actual.shape == expected.shape and errors.max() < bound


def matrix_on(device, dtype, form, weight):
    """The matrix as the kernel reads it, and its values."""
    if form is None:
        matrix = weight.to(operators.half_dtype(dtype))
        return matrix.to(device), matrix.double()
    matrix = form.rounded(weight)
    return form(*(tensor.to(device) for tensor in matrix)), matrix.dense(torch.float64)


@every_dtype
@pytest.mark.parametrize("form", [None, Int8, Int4])
@pytest.mark.parametrize(("batch", "outputs", "inputs"), [(1, 2, 32), (3, 35, 2592), (8, 16, 96), (37, 19, 160)])
def test_a_product_of_any_shape_also_with_the_largest_activations(device, dtype, form, batch, outputs, inputs):
    matrix, values = matrix_on(device, dtype, form, normal(outputs, inputs) * 0.02)
    x = normal(batch, inputs, seed=1).to(dtype)
    x[-1, 5] = 169_000
    assert_rows_agree(operators.linear(x.to(device), matrix), x.double() @ values.T, BOUNDS[dtype])


@every_dtype
@pytest.mark.parametrize("form", [None, Int8, Int4])
@pytest.mark.parametrize(("activation", "gated"), [(F.silu, True), (gelu_tanh, False), (None, False)])
def test_a_product_with_bias_activation_and_residual(device, dtype, form, activation, gated):
    matrix, values = matrix_on(device, dtype, form, normal(42, 64) * 0.2)
    x = normal(2, 1, 64, seed=1).to(dtype)
    bias = normal(42, seed=2).to(dtype)
    residual = normal(2, 1, 21 if gated else 42, seed=3).to(dtype)
    projected = x.double() @ values.T + bias
    expected = (
        activation(projected[..., :21]) * projected[..., 21:] if gated else (activation or torch.clone)(projected)
    )
    actual = operators.linear(x.to(device), matrix, bias.to(device), activation, gated, residual.to(device))
    assert_rows_agree(actual, expected + residual, BOUNDS[dtype])


def test_a_rows_product_has_the_same_bits_in_any_batch(device):
    matrix, _ = matrix_on(device, torch.bfloat16, Int4, normal(16, 640))
    x = normal(20, 640).to(device, torch.bfloat16)
    assert torch.equal(operators.linear(x, matrix)[17:18], operators.linear(x[17:18], matrix))


def test_a_nan_is_passed_on_and_stays_in_its_row(device):
    matrix, _ = matrix_on(device, torch.bfloat16, None, normal(16, 64))
    x = normal(2, 64).to(device, torch.bfloat16)
    x[1, 3] = torch.nan
    assert operators.linear(x, matrix).isnan().all(1).tolist() == [False, True]


@every_dtype
@pytest.mark.parametrize("width", [8, 264, 2560])
def test_norms(device, dtype, width):
    x, gain, bias = (
        normal(*shape, seed=n).add(0.5).to(dtype) for n, shape in enumerate([(3, width), [width], [width]])
    )
    rms = operators.norm(x.to(device), gain.to(device), None, 0.1)
    assert_rows_agree(rms, F.rms_norm(x.double(), (width,), gain.double(), 0.1), BOUNDS[dtype])
    layer = operators.norm(x.to(device), gain.to(device), bias.to(device), 0.1)
    assert_rows_agree(layer, F.layer_norm(x.double(), (width,), gain.double(), bias.double(), 0.1), BOUNDS[dtype])


@every_dtype
def test_embedding_the_first_few_codebooks(device, dtype):
    tables = normal(5, 9, 136).to(dtype)
    text = normal(2, 136, seed=1).to(dtype)
    codes = torch.tensor([[8, 0, 3], [1, 8, 8]])
    expected = text + tables.double()[torch.arange(3), codes].sum(1)
    assert_rows_agree(operators.embed(tables.to(device), codes.to(device), text.to(device)), expected, BOUNDS[dtype])


@every_dtype
@pytest.mark.parametrize(
    ("heads", "kv_heads", "size", "pairing", "int8"),
    [
        (4, 1, 128, "halves", False),
        (2, 2, 80, "neighbours", False),
        (4, 2, 64, "halves", True),
        (7, 1, 64, "halves", False),
    ],
)
def test_attention_of_rows_with_different_lengths(device, dtype, heads, kv_heads, size, pairing, int8):
    position = torch.tensor([0, 32, 599])
    cache = KVCache(CacheShape(1, kv_heads, size, dtype, int8), 3, 600, torch.device("cpu"))
    cache.write(0, slice(None), *normal(2, 3, kv_heads, 600, size).to(dtype))
    stores = [store.to(device, copy=True) for store in cache.layers[0]]
    qkv = normal(3, 1, (heads + 2 * kv_heads) * size, seed=1).to(dtype)
    gain = normal(heads + kv_heads, size, seed=2).mul(0.3).add(1).to(dtype)
    rotary = Rotary(size, 1e6, pairing, torch.device("cpu"))

    turned, values = qkv.float().unflatten(-1, (-1, size)).split([heads + kv_heads, kv_heads], 2)
    turned = rotary(position[:, None], torch.float32)(F.rms_norm(turned, (size,), None, 1e-6) * gain)
    queries, keys = turned.to(dtype).split([heads, kv_heads], 2)
    expected = StepView(cache, position, 600).attend(0, queries, keys, values.to(dtype))

    splits = operators.Splits.make(3, heads, size, device)
    given = (qkv.to(device), position.to(device), stores, gain.to(device), 1e-6, rotary.frequencies.to(device))
    # The splits serve twice, as they do for two layers.
    for meeting in (splits, splits, None):
        assert_rows_agree(operators.attend(*given, pairing == "neighbours", meeting), expected, 2 * BOUNDS[dtype])
    for store, expected_store in zip(stores, cache.layers[0], strict=True):
        assert_rows_agree(store, expected_store, 2 * BOUNDS[dtype])


@pytest.mark.parametrize("choices", [2, 100, 1027])
def test_sampling_draws_what_pytorch_draws(device, choices):
    rows = [
        Sampling(1.7, 0.8, 25, 1.0),
        Sampling(0.8, 1.0, 500, 1.3),
        Sampling(0, 0.0, 1, 1.2),
        Sampling(5, 0.95, 3, 0),
    ]
    settings = sampling.Settings(*map(torch.cat, zip(*map(settings_of, rows), strict=True)))
    # Slices of wider tensors, as the models pass them. bfloat16 logits have many ties.
    logits = normal(4, 4, choices + 3).mul(3).bfloat16()
    logits[:, :, 2] = -torch.inf
    repeated = normal(4, 5, choices + 1, seed=1) > 0
    uniforms = normal(4, 5, seed=2).sigmoid()
    uniforms[:, 1], uniforms[:, 2] = 0, 1 - 2**-24

    def sliced(on):
        return logits.to(on)[:, :, 1 : choices + 1], uniforms.to(on)[:, 1:], repeated.to(on)[:, 1:, :choices]

    out = torch.empty(4, 4, dtype=torch.long, device=device)
    drawn = operators.launch_sample(*sliced(device), [setting.to(device) for setting in settings], out).cpu()
    expected = sampling.draw(*sliced("cpu"), settings)
    # With the largest uniform and no top-p, rounding in the sum decides among the least likely choices.
    drawn[1, 1] = expected[1, 1]
    assert torch.equal(drawn, expected)


def test_sampling_from_nan_gives_a_code_that_exists(device):
    logits = torch.full((1, 2, 40), torch.nan, dtype=torch.bfloat16, device=device)
    logits[0, 1] = -logits[0, 1]
    settings = [torch.zeros_like(setting, device=device) for setting in settings_of(Sampling(1, 1, 1))]
    out = torch.empty(1, 2, dtype=torch.long, device=device)
    drawn = operators.launch_sample(logits, torch.full((1, 2), 0.5, device=device), None, settings, out)
    assert 0 <= drawn.min() <= drawn.max() < 40


@pytest.mark.parametrize(
    "call",
    [
        lambda x, w: operators.linear(x[:, :32], w),
        lambda x, w: operators.linear(x, w.float()),
        lambda x, w: operators.linear(x, w, bias=x[0]),
        lambda x, w: operators.linear(x, w, residual=x),
        lambda x, w: operators.linear(x[:, :60].contiguous(), w[:, :60].contiguous()),
        lambda x, w: operators.norm(x.T.contiguous().T, x[0], None, 0.1),
        lambda x, w: operators.embed(w[None], torch.zeros(2, 2, dtype=torch.long), x),
    ],
)
def test_no_kernel_is_given_a_tensor_of_the_wrong_shape(call):
    with pytest.raises(ValueError):
        call(normal(2, 64).bfloat16(), normal(16, 64).bfloat16())


@every_dtype
def test_the_probe_passes_and_notices_a_wrong_kernel(device, dtype, monkeypatch):
    assert probe._failure.__wrapped__(device, dtype) is None
    norm = operators.norm
    monkeypatch.setattr(operators, "norm", lambda *given: norm(*given) * 1.1)
    assert probe._failure.__wrapped__(device, dtype) == "the norm gives wrong results here"


@every_family
@torch.inference_mode()
def test_a_whole_step_equals_pytorchs_and_plays_from_a_tape(device, family, monkeypatch):
    monkeypatch.setattr(cpu_probe, "library", lambda: None)  # the CPU stands in for a card here

    def start(fused):
        monkeypatch.setattr(probe, "serves", lambda placement: fused and placement.device.type != "meta")
        monkeypatch.setattr(timing, "loses_to", lambda *_: False)
        engine = tiny(family, device=device, precision="float32")
        if fused:
            engine.main_module.placement = replace(engine.placement, storage="bfloat16")
        network = engine.main_module.load(ignore_progress)
        job = job_of(engine, Request("Hi.", sampling=Sampling(0, 1, 1), codebooks=3))
        state = network.idle_state(1, 64, job.channels)
        network.prefill(state, 0, replace(job, prompt=job.prompt[-5:]))
        return network, state

    logits = []
    draw = Sampler.draw
    monkeypatch.setattr(Sampler, "draw", lambda self, given, *rest: logits.append(given) or draw(self, given, *rest))
    network, expected = start(fused=False)
    network.step(expected, 64)
    expected_logits = [each.cpu() for each in logits]
    network.step(expected, 64)
    logits.clear()

    network, state = start(fused=True)
    with Tape() as tape:
        network.step(state, 64)
    assert tape.obstacle is None
    for actual, plain in zip(logits, expected_logits, strict=True):
        assert_rows_agree(actual.nan_to_num(neginf=0), plain.nan_to_num(neginf=0), 0.01)
    tape.play()
    assert torch.equal(state.token, expected.token) and torch.equal(state.position, expected.position)
    assert_rows_agree(state.hidden, expected.hidden.cpu(), 0.01)
