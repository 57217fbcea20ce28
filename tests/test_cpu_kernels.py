"""Our CPU kernels against PyTorch's operators, on each instruction set that this processor has."""

import math
import re
import subprocess
import sys
from dataclasses import replace

import llvmlite.binding as llvm
import psutil
import pytest
import torch
import torch.nn.functional as F
from support.paths import ROOT

from mosstts.cli.diagnostics import machine
from mosstts.kernels import code_cache, sampling
from mosstts.kernels.cpu import instruction_sets, layout, library, matrix, probe
from mosstts.kernels.cpu.linear import CpuLinear
from mosstts.kernels.cpu.matrix import PackedMatrix
from mosstts.kernels.cpu.sampling import draw
from mosstts.kernels.placement import Placement
from mosstts.kernels.quantized import Int4, Int8
from mosstts.layers.attention import SpanView, WindowView
from mosstts.layers.cache import KVCache, WindowCache
from mosstts.layers.transformer import Transformer, TransformerSpec
from mosstts.layers.weights import Weights
from mosstts.models import gpt2, qwen
from mosstts.models.moss.codec import spec as codec

CPU = torch.device("cpu")
FLOAT32 = Placement(CPU, torch.float32, "float32")
every_format = pytest.mark.parametrize("form", layout.FORMATS, ids=lambda form: form.name)
# The integer formats round their inputs, and int16 is compared with weights that were not rounded.
MAX_ERRORS = {layout.INT16: 3e-4, layout.INT8: 1e-4, layout.INT4: 2e-2}
SPECS = {
    "qwen": TransformerSpec(qwen.STYLE, 2, 72, 104, 6, 2, 24, 1e-6, 1e4),
    "qwen without positions": TransformerSpec(qwen.STYLE, 1, 24, 40, 2, 1, 8, 1e-6, None),
    "gpt2": TransformerSpec(gpt2.STYLE, 2, 40, 72, 5, 5, 8, 1e-5, 1e4, gpt2.gelu_tanh),
    "lone queries": TransformerSpec(qwen.QWEN2_STYLE, 2, 40, 72, 3, 3, 96, 1e-5, 1e4, keeps_rounding=False),
    "codec": TransformerSpec(codec.STYLE, 2, 256, 96, 1, 1, 256, 1e-5, 1e4, F.gelu),
}
every_spec = pytest.mark.parametrize("spec", SPECS.values(), ids=SPECS)

pytestmark = pytest.mark.skipif(
    not instruction_sets.supported() or torch.__version__ < "2.10", reason="the kernels cannot run here"
)


@pytest.fixture(params=instruction_sets.supported(), ids=lambda option: option.name)
def kernels(request, monkeypatch):
    """The library of one instruction set, which new modules then use."""
    loaded = library.load(request.param)
    monkeypatch.setattr(probe, "_probe", lambda: loaded)
    return loaded


@pytest.fixture
def fresh_probe():
    probe._probe.cache_clear()
    yield
    probe._probe.cache_clear()


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def relative_error(actual, expected):
    """That of the worst row."""
    return float(((actual - expected).norm(dim=-1) / expected.norm(dim=-1)).max())


def packed(kernels, form, weight, bias=None):
    return CpuLinear(PackedMatrix.pack(kernels, form, weight.shape, lambda start, stop: weight[start:stop], bias))


def plain(form, weight):
    """The numbers that the format holds, in float64."""
    weight = weight.to(form.source_dtype)
    if form == layout.INT8:
        return Int8.rounded(weight).dense(torch.float64)
    if form == layout.INT4:
        return Int4.rounded(weight).dense(torch.float64)
    return weight.double()


class RandomTensors:
    """A checkpoint that has whatever is asked of it."""

    dtype = torch.float32

    def __init__(self):
        self.tensors = {}

    def __contains__(self, name):
        return False

    def require(self, name, shape, packed=False):
        values = normal(*shape, seed=len(self.tensors))
        self.tensors.setdefault(name, values / math.sqrt(shape[1]) if len(shape) == 2 else 1 + values / 3)

    def read(self, name):
        return self.tensors[name]

    def read_rows(self, name, rows):
        return self.tensors[name][list(rows)]


def transformers(spec, placement=FLOAT32):
    """The same model on our kernels, and on PyTorch's in float64."""
    source = RandomTensors()
    ours = Transformer(Weights(source, placement), spec)
    exact = Transformer(Weights(source, Placement(CPU, torch.float64, "float64")), spec)
    assert ours.cpu_passes is not None and exact.cpu_passes is None
    return ours, exact


def test_the_kernels_are_the_default_and_a_setting_turns_them_off(monkeypatch):
    assert probe.obstacle() is None
    assert Transformer(Weights(RandomTensors(), FLOAT32), SPECS["gpt2"]).cpu_passes is not None
    assert "CpuLinear" in "\n".join(machine.describe(CPU))
    monkeypatch.setenv("MOSSTTS_KERNELS", "Torch ")  # as Windows' `set` may leave it
    assert Transformer(Weights(RandomTensors(), FLOAT32), SPECS["gpt2"]).cpu_passes is None
    assert "Our CPU kernels are off, so PyTorch's slower ones run: MOSSTTS_KERNELS is torch" in machine.describe(CPU)


def test_the_probe_names_what_is_missing(fresh_probe, monkeypatch):
    def old_torch():
        raise AttributeError("undefined symbol: torch_parallel_for")

    monkeypatch.setitem(sys.modules, "llvmlite.binding", None)
    assert probe.obstacle() == "llvmlite is not installed"
    probe._probe.cache_clear()
    monkeypatch.setattr(probe, "parallel_for", old_torch)
    assert probe.obstacle() == "they need torch 2.10 or newer"
    assert probe.library_for(FLOAT32) is None


def test_the_probe_refuses_a_wrong_kernel(fresh_probe, monkeypatch):
    forward = CpuLinear.forward
    monkeypatch.setattr(CpuLinear, "forward", lambda self, x: 1.1 * forward(self, x))
    assert probe.obstacle() == "the float32 product gives wrong results here"


@every_format
@pytest.mark.parametrize(("outputs", "inputs"), [(1, 32), (2, 7), (33, 96), (130, 250), (515, 1056)])
def test_a_product_equals_the_plain_one(kernels, form, outputs, inputs, monkeypatch):
    monkeypatch.setattr(matrix, "PIECE_BYTES", 20_000)
    monkeypatch.setattr(matrix, "CHUNK_BYTES", 4_000)
    if form == layout.INT4:
        inputs = layout.padded(inputs)
    weight = normal(outputs, inputs)
    bias = normal(outputs, seed=1)
    layer = packed(kernels, form, weight, bias)
    for rows in (0, 1, 2, 3, 5, 8, 9, 43):
        x = normal(rows, inputs, seed=rows + 2)
        error = layer(x) - (x.double() @ plain(form, weight).T + bias)
        assert error.shape == (rows, outputs)
        assert (error.abs() < 3 * MAX_ERRORS.get(form, 1e-6) * math.sqrt(inputs)).all()


@every_format
def test_a_row_does_not_depend_on_the_others_or_on_the_threads(kernels, form):
    layer = packed(kernels, form, normal(200, 160))
    x = normal(11, 160, seed=1)
    x[1, 7] = 1e6
    x[2] = 0
    x[3] *= 1e-6
    alone = torch.cat([layer(row[None]) for row in x])
    assert alone.isfinite().all()
    threads = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        for rows in (2, 4, 11):
            assert torch.equal(layer(x[:rows]), alone[:rows])
    finally:
        torch.set_num_threads(threads)


@every_format
@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_a_number_that_is_not_finite_reaches_the_result(kernels, form, bad):
    weight = normal(40, 64)
    x = normal(3, 64)
    weight[5, 9] = bad
    x[1, 40] = bad
    expected = torch.ones(3, 40, dtype=torch.bool)
    expected[1] = False
    expected[:, 5] = False
    assert torch.equal(packed(kernels, form, weight)(x).isfinite(), expected)


def test_pieces_of_a_matrix_may_cut_across_the_projections_that_it_joins(monkeypatch):
    monkeypatch.setattr(matrix, "PIECE_BYTES", 1)
    source = RandomTensors()
    layer = Weights(source, FLOAT32).linear({"a": 40, "b": 7, "c": 5, "d": 70}, 24)
    assert relative_error(layer(torch.eye(24)).T, torch.cat(list(source.tensors.values()))) < 1e-6


def test_a_large_matrix_is_multiplied_from_memory_that_goes_with_it():
    process = psutil.Process()
    weight = normal(32, 1024).repeat(257, 1)
    x = normal(2, 1024)
    layer = packed(probe.library(), layout.FLOAT32, weight)
    assert relative_error(layer(x), x @ weight.T) < 1e-5
    before = process.memory_info().rss
    del layer
    assert sys.platform != "linux" or before - process.memory_info().rss > 0.9 * weight.nbytes


def test_the_largest_sums_of_whole_numbers_do_not_overflow(kernels):
    signs = torch.tensor([[1.0], [-1.0]]).expand(2, 64)
    for form in (layout.INT16, layout.INT8):
        assert relative_error(packed(kernels, form, signs)(signs), signs @ plain(form, signs).float().T) < 1e-5


def test_packing_gives_the_released_int8_and_int4_numbers(kernels):
    weight = (normal(96, 512) * torch.logspace(-4, 2, 96)[:, None]).bfloat16()
    weight[3] = 0
    weight[4] = weight[4].abs()
    ours = packed(kernels, layout.INT4, weight).matrix
    assert torch.equal(ours.words, PackedMatrix.of_int4(kernels, Int4.rounded(weight)).words)

    ours = packed(kernels, layout.INT8, weight)
    released = Int8.rounded(weight)
    assert torch.equal(ours.matrix.scales, released.scales.float())
    assert torch.equal((ours(torch.eye(512)) / released.scales).round().T, released.values.float())


@every_spec
@pytest.mark.parametrize(("dtype", "bound"), [(torch.float32, 1e-5), (torch.bfloat16, 2e-2)], ids=str)
def test_a_prompt_and_steps_equal_those_of_the_plain_transformer(kernels, spec, dtype, bound, monkeypatch):
    monkeypatch.setattr(probe, "has_amx", lambda: False)
    x = normal(3, 45, spec.width)
    results = []
    for model in transformers(spec, replace(FLOAT32, dtype=dtype)):
        given = x.to(model.cache_shape.dtype)
        cache = KVCache(model.cache_shape, 3, 43, CPU)
        outputs = [model(given[:, :21], SpanView(cache, 0, 21))]
        outputs.append(model(given[1:2, 21:41], SpanView(cache, 21, 41, slice(1, 2))).expand(3, -1, -1))
        for step in range(2):
            position = torch.tensor([21, 41, 0]) + step
            outputs.append(model.step(given[:, 43 + step, None], cache, position, 43))
        results.append(torch.cat(outputs, 1))
    assert results[0].dtype == dtype
    assert relative_error(*results) < bound


@every_spec
@pytest.mark.parametrize("window", [1, 5, 29])
def test_a_stream_equals_that_of_the_plain_transformer(kernels, spec, window):
    results = []
    for model in transformers(spec):
        cache = WindowCache(window)
        chunks = normal(1, 70, spec.width).to(model.cache_shape.dtype).split([3, 1, 47, 19], 1)
        results.append(torch.cat([model(chunk, WindowView(cache, chunk)) for chunk in chunks], 1))
        assert cache.layers[0][0].shape[2] == window - 1
    assert relative_error(*results) < 1e-5


@pytest.mark.parametrize("kv_heads", [3, 1])
def test_an_int8_cache_is_written_and_read_as_pytorch_does_it(kernels, kv_heads):
    spec = replace(SPECS["lone queries"], layers=1, kv_heads=kv_heads)
    model, _ = transformers(spec, replace(FLOAT32, int8_cache=True))
    x = normal(2, 22, spec.width)
    position = torch.tensor([21, 9])

    def run():
        cache = KVCache(model.cache_shape, 2, 23, CPU)
        prompts = [model(x[row, None, :21], SpanView(cache, 0, 21, slice(row, row + 1))) for row in range(2)]
        return torch.cat([torch.cat(prompts), model.step(x[:, 21:], cache, position, 23)], 1), cache

    ours, our_cache = run()
    assert model.cpu_passes.takes(SpanView(our_cache, 0, 1))
    model.cpu_passes = None
    theirs, their_cache = run()
    assert relative_error(ours, theirs) < 1e-3  # a number on the border between two levels may get either
    for store, expected in zip(our_cache.layers[0], their_cache.layers[0], strict=True):
        assert torch.isclose(store.float(), expected.float(), rtol=1e-5).float().mean() > 0.999


def test_a_model_that_keeps_its_rounding_gets_neither_of_the_later_kernels():
    spec = replace(SPECS["lone queries"], keeps_rounding=True)
    stack = transformers(spec, replace(FLOAT32, int8_cache=True))[0].cpu_passes._stack
    assert not stack.int8_cache and not stack.lone_queries


@pytest.mark.parametrize("spec", ["qwen", "lone queries"])
def test_a_step_reads_nothing_past_its_position_and_ignores_the_other_rows(kernels, spec):
    model, _ = transformers(SPECS[spec])
    x = normal(3, 1, model.spec.width)
    alone = model.step(x[1:2], KVCache(model.cache_shape, 1, 9, CPU), torch.tensor([3]), 9)
    cache = KVCache(model.cache_shape, 3, 20, CPU)
    for stores in cache.layers:
        for store in stores:
            store.fill_(math.nan)
            store[1, :, :3] = 0
    assert torch.equal(model.step(x, cache, torch.tensor([19, 3, 0]), 20)[1], alone[0])


def test_a_long_pass_can_be_cancelled_inside_a_block():
    model, _ = transformers(SPECS["qwen"])
    cache = KVCache(model.cache_shape, 1, 5, CPU)

    def cancel():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        model(normal(1, 5, 72), SpanView(cache, 0, 5), cancel)
    assert [bool(keys.any()) for keys, _ in cache.layers] == [True, False]


@pytest.mark.parametrize("head_size", [6, 264])
def test_heads_that_the_kernels_do_not_take_run_layer_by_layer(head_size):
    spec = replace(SPECS["qwen"], head_size=head_size)
    model = Transformer(Weights(RandomTensors(), FLOAT32), spec)
    assert model.cpu_passes is None
    assert model.step(normal(1, 1, 72), KVCache(model.cache_shape, 1, 1, CPU), torch.tensor([0]), 1).isfinite().all()


def test_wrong_shapes_are_refused_before_a_kernel_runs():
    model, _ = transformers(SPECS["qwen"])
    shape = model.cache_shape
    x = normal(2, 1, 72)
    for given, cache, position in [
        (x, KVCache(shape, 2, 4, CPU), [0, 4]),
        (x, KVCache(shape, 2, 4, CPU), [-1, 0]),
        (x, KVCache(shape, 1, 4, CPU), [0, 0]),
        (x, KVCache(replace(shape, head_size=16), 2, 4, CPU), [0, 0]),
        (x, KVCache(replace(shape, layers=1), 2, 4, CPU), [0, 0]),
        (x, KVCache(replace(shape, dtype=torch.bfloat16), 2, 4, CPU), [0, 0]),
        (x[..., :64], KVCache(shape, 2, 4, CPU), [0, 0]),
    ]:
        with pytest.raises(ValueError, match=r"kernel|cache|pass"):
            model.step(given, cache, torch.tensor(position), 4)
    with pytest.raises(ValueError, match="kernel needs"):
        model.blocks[0].mlp.up(normal(2, 71))
    with pytest.raises(ValueError, match="kernel needs"):
        draw(probe.library(), normal(2, 1, 9), torch.zeros(2, 1), None, sampling.Settings.of(1, 1, 5, 1))


@pytest.mark.parametrize("choices", [1, 2, 17, 1027])
def test_a_draw_equals_pytorchs(kernels, choices):
    rows = [(1.0, 1.0, 10**6, 1.0), (1.7, 0.8, 25, 1.3), (0.0, 0.9, 50, 2.0), (0.5, 0.0, 3, 0.7), (3.0, 1.0, 4, 1.0)]
    settings = sampling.Settings(*map(torch.cat, zip(*(sampling.Settings.of(*row) for row in rows), strict=True)))
    logits = normal(len(rows), 40, choices) * 3
    logits[4] = logits[4].round()  # with ties
    logits[:, ::3, 1::2] = -math.inf
    uniforms = torch.rand(len(rows), 40, generator=torch.Generator().manual_seed(1))
    uniforms[:, :2] = 0
    for repeated in (None, normal(*logits.shape, seed=2) > 0):
        expected = sampling.draw(logits, uniforms, repeated, settings)
        assert torch.equal(draw(kernels, logits, uniforms, repeated, settings), expected)


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
def test_a_draw_from_logits_that_are_not_finite_is_still_a_choice(kernels, bad):
    logits = normal(1, 2, layout.MAX_CHOICES)
    logits[0, 0] = bad
    logits[0, 1, 5] = bad
    drawn = draw(kernels, logits, torch.full((1, 2), 0.99), None, sampling.Settings.of(1, 1, 50, 1))
    assert ((drawn >= 0) & (drawn < layout.MAX_CHOICES)).all()


@pytest.mark.parametrize(
    ("instruction_set", "triple"),
    [
        (instruction_sets.AVX512, "x86_64-pc-windows-msvc-elf"),
        (instruction_sets.AVX_VNNI, "x86_64-pc-windows-msvc-elf"),
        (instruction_sets.AVX2, "x86_64-apple-darwin"),
        (instruction_sets.NEON, "arm64-apple-darwin"),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_the_kernels_compile_for_other_systems_and_call_no_library(instruction_set, triple):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = library.target_machine(instruction_set, triple)
    assembly = target.emit_assembly(library.parsed_module(instruction_set, target))
    calls = re.findall(r"^\s+(?:callq?|blr?)\s.*", assembly, re.MULTILINE)
    assert len(calls) == 1  # a thread calls a kernel
    assert "chkstk" not in assembly


def test_code_is_compiled_once_and_again_if_its_file_is_damaged(tmp_path, monkeypatch):
    monkeypatch.setenv("MOSSTTS_KERNELS_DIR", str(tmp_path / "kernels"))
    assert code_cache.cached_code("cpu", "key", lambda: b"first") == b"first"
    assert code_cache.cached_code("cpu", "key", lambda: b"second") == b"first"
    [path] = (tmp_path / "kernels").iterdir()
    path.write_bytes(path.read_bytes()[:-1])
    assert code_cache.cached_code("cpu", "key", lambda: b"third") == b"third"
    assert code_cache.cached_code("cpu", "other key", lambda: b"fourth") == b"fourth"


def test_opening_a_model_and_speaking_do_not_import_pytorchs_compiler():
    """That import takes seconds, and most operators on the `meta` device cause it."""
    script = """
import sys
from support.families import FAMILIES, tiny
from mosstts import Request
for family in FAMILIES:
    tiny(family, precision="int4").generate([Request("Hello.", max_new_tokens=34)])
    assert "torch._dynamo" not in sys.modules and "sympy" not in sys.modules, family
"""
    subprocess.run([sys.executable, "-c", script], cwd=ROOT / "tests", check=True)
