"""The CPU kernels for whole sequences against PyTorch in float64, on each instruction set that this processor has."""

import math
from functools import partial

import pytest
import torch
import torch.nn.functional as F

from mosstts.kernels.convolution import Norm, Snake
from mosstts.kernels.cpu import convolution, full_attention, instruction_sets, library, probe
from mosstts.kernels.cpu.convolution import CpuConvolution
from mosstts.kernels.cpu.full_attention import attend_all
from mosstts.kernels.cpu.sequence_layout import BYTES, FLOATS, NUMBERS, SHORTS
from mosstts.kernels.linear import gelu_tanh

pytestmark = pytest.mark.skipif(
    not instruction_sets.supported() or torch.__version__ < "2.10", reason="the kernels cannot run here"
)
every_kind = pytest.mark.parametrize("numbers", NUMBERS, ids=lambda numbers: numbers.name)
MAX_ERRORS = {FLOATS: 2e-6, SHORTS: 1e-3, BYTES: 2.5e-2}  # of the worst row; a typical one has half of that


@pytest.fixture(params=instruction_sets.supported(), ids=lambda option: option.name)
def kernels(request):
    return library.load(request.param)


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def relative_error(actual, expected):
    assert actual.shape == expected.shape
    return float(((actual - expected).norm(dim=-1) / expected.norm(dim=-1)).max())


def plain(x, weight, bias=None, padding=(0, 0), dilation=1):
    bias = None if bias is None else bias.double()
    return F.conv1d(F.pad(x.double().mT, padding), weight.double(), bias, dilation=dilation).mT


def plain_attention(qkv, heads):
    queries, keys, values = qkv.double().unflatten(2, (3, heads, 64)).permute(2, 0, 3, 1, 4)
    return ((queries @ keys.mT / 8).softmax(-1) @ values).transpose(1, 2).flatten(2)


@every_kind
@pytest.mark.parametrize(
    ("shape", "frames", "padding", "dilation"),
    [
        ((32, 64, 1), 1, (0, 0), 1),
        ((18, 7, 3), 2, (2, 0), 1),
        ((96, 128, 4), 13, (0, 3), 1),
        ((80, 270, 2), 50, (0, 0), 1),
        ((160, 192, 7), 431, (15, 15), 5),
    ],
)
def test_a_convolution_equals_the_plain_one(kernels, numbers, shape, frames, padding, dilation, monkeypatch):
    monkeypatch.setattr(convolution, "PIECE_BYTES", 1 << 14)
    weight = normal(*shape) * torch.logspace(-0.3, 0.3, shape[0])[:, None, None]
    bias = normal(shape[0], seed=1)
    x = normal(3, frames, shape[1], seed=2) * normal(3, frames, 1, seed=3).exp()
    layer = CpuConvolution(kernels, numbers, weight, bias, padding, dilation)
    expected = plain(x, weight, bias, padding, dilation)
    assert relative_error(layer(x), expected) < MAX_ERRORS[numbers]

    residual = normal(*expected.shape, seed=4)
    gate = 2 + normal(shape[0], seed=5).tanh()
    assert torch.allclose(layer.added_to(residual, x), residual + layer(x), atol=1e-4)
    assert torch.allclose(layer.added_to(residual, x, gate=gate), residual + gate * layer(x), atol=1e-4)


@every_kind
@pytest.mark.parametrize("inputs", [128, 40])
@pytest.mark.parametrize("name", ["norm", "snake", "silu", "gelu", "gelu_tanh", "another"])
def test_a_prelude_is_applied_before_the_padding(kernels, numbers, inputs, name):
    def prelude(dtype):
        first, second = (1 + normal(2, inputs, seed=1) / 2).to(dtype)
        others = {"silu": F.silu, "gelu": F.gelu, "gelu_tanh": gelu_tanh, "another": partial(torch.add, other=1)}
        return {"norm": Norm(first, second, 0.5), "snake": Snake(4 * first, second), **others}[name]

    weight = normal(64, inputs, 3)
    x = 2 * normal(2, 20, inputs, seed=2) + 0.5
    actual = CpuConvolution(kernels, numbers, weight, None, (1, 1), 1)(x, prelude(torch.float32))
    expected = plain(prelude(torch.float64)(x.double()), weight, None, (1, 1))
    assert relative_error(actual, expected) < MAX_ERRORS[numbers]


def test_an_outlier_does_not_drown_the_other_inputs_of_int8(kernels):
    """The weights ignore the outlier. With a plain scale for each row, the error would be 0.11 or more."""
    weight = normal(256, 1024, 1)
    weight[:, 5] = 0
    x = normal(1, 30, 1024, seed=1)
    x[..., 5] = 50
    assert relative_error(CpuConvolution(kernels, BYTES, weight, None, (0, 0), 1)(x), plain(x, weight)) < 0.05


@pytest.mark.parametrize("numbers", [SHORTS, BYTES], ids=lambda numbers: numbers.name)
def test_the_largest_sums_of_whole_numbers_do_not_overflow(kernels, numbers):
    row = torch.ones(2048)
    if numbers == BYTES:  # this one is turned into equal numbers
        row = torch.eye(64)[0].repeat(32)
    weight = torch.stack([row, -row])[..., None]
    x = weight[None, :, :, 0]
    assert relative_error(CpuConvolution(kernels, numbers, weight, None, (0, 0), 1)(x), plain(x, weight)) < 1e-5


@every_kind
@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_a_number_that_is_not_finite_reaches_only_its_own_row(kernels, numbers, bad):
    x = normal(1, 5, 64)
    x[0, 2, 9] = bad
    x[0, 4] = 0
    result = CpuConvolution(kernels, numbers, normal(32, 64, 1), None, (0, 0), 1)(x)[0]
    assert result.isfinite().all(1).tolist() == [True, True, False, True, True]
    assert not result[4].any()


@pytest.mark.parametrize("frames", [1, 2, 7, 33, 127, 128, 129, 390])
@pytest.mark.parametrize(("sharpness", "bound"), [(0, 1e-3), (1, 3e-3), (5, 1e-2)])
def test_attention_equals_the_plain_one(kernels, frames, sharpness, bound, monkeypatch):
    monkeypatch.setattr(full_attention, "MAX_SCORES_PER_TICK", 1 << 16)
    qkv = normal(2, frames, 3 * 3 * 64)
    qkv[..., : 3 * 64] *= sharpness
    assert relative_error(attend_all(kernels, qkv, 3, lambda: None), plain_attention(qkv, 3)) < bound


def test_attentions_largest_sums_do_not_overflow(kernels):
    qkv = torch.ones(1, 256, 3 * 64)
    qkv[:, 200:, 64:] = -1
    assert relative_error(attend_all(kernels, qkv, 1, lambda: None), plain_attention(qkv, 1)) < 1e-3


@pytest.mark.parametrize("column", [3, 64 + 3, 128 + 3], ids=["query", "key", "value"])
def test_attention_passes_nan_on(kernels, column):
    qkv = normal(1, 200, 3 * 64)
    qkv[0, 20, column] = math.nan
    assert attend_all(kernels, qkv, 1, lambda: None)[0, 20].isnan().any()


def test_long_attention_can_be_cancelled_between_its_parts(kernels, monkeypatch):
    monkeypatch.setattr(full_attention, "MAX_SCORES_PER_TICK", 1 << 16)
    ticks = []
    attend_all(kernels, normal(1, 512, 3 * 64), 1, lambda: ticks.append(1))
    assert len(ticks) == 4


@every_kind
def test_a_result_depends_neither_on_the_batch_nor_on_the_threads(kernels, numbers):
    layer = CpuConvolution(kernels, numbers, normal(192, 64, 3) / 14, None, (2, 0), 1)
    x = normal(2, 300, 64, seed=1)
    alone = attend_all(kernels, layer(x[1:]), 1, lambda: None)
    torch.set_num_threads(3)
    try:
        together = attend_all(kernels, layer(x), 1, lambda: None)
    finally:
        torch.set_num_threads(1)
    assert torch.equal(together[1:], alone)


def test_wrong_shapes_are_refused_before_a_kernel_runs(kernels):
    layer = CpuConvolution(kernels, FLOATS, normal(32, 64, 3), None, (0, 0), 1)
    x = normal(1, 5, 64)
    for call in [
        lambda: layer(x[..., :32]),
        lambda: layer(x[:, :2]),
        lambda: layer(x.double()),
        lambda: layer(x, Norm(torch.ones(32), torch.ones(32), 1e-5)),
        lambda: layer.added_to(normal(1, 5, 32), x),
        lambda: layer.added_to(normal(1, 3, 32), x, gate=torch.ones(16)),
        lambda: attend_all(kernels, x, 1, lambda: None),
    ]:
        with pytest.raises(ValueError, match=r"kernel needs|convolution of"):
            call()


def test_the_probes_comparisons_pass_with_room_to_spare(kernels):
    for name, actual, expected in probe.comparisons(kernels):
        if "convolution" in name or "mask" in name:
            assert (actual - expected).norm() < 0.6 * probe.MAX_RELATIVE_ERROR * expected.norm(), name
