"""int8 and int4 weights, their kernels, the int8 cache, and calibrated checkpoints."""

import json
from dataclasses import replace

import pytest
import torch
from support.cases import assert_close, demo_voice
from support.families import every_family, tiny, tiny_diffusion
from support.folders import copy
from support.paths import MODELS, ROOT
from support.speech import listen, sentences, words_of

import mosstts
from mosstts import CheckpointError, InputError, Request
from mosstts.cli import main
from mosstts.core.types import ignore_progress
from mosstts.kernels import selection
from mosstts.kernels import torch_products as products
from mosstts.kernels.linear import Dense, Dequantizing
from mosstts.kernels.quantized import Int4, Int8
from mosstts.runtime import device as hardware
from mosstts.tuning import gptq
from mosstts.tuning.checkpoint import quantize

CPU = torch.device("cpu")
SAMPLE = ROOT / "tests" / "data" / "formats" / "int4-v1"


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def relative_error(actual, expected):
    return float((actual - expected).norm() / expected.norm())


def assert_says_the_words(engine):
    texts = sentences(6, seed=3)
    takes = engine.generate([Request(text, voices=(demo_voice("male"),)) for text in texts])
    assert [[(w.text, w.voice) for w in listen(take.audio)] for take in takes] == [
        [(word, "male") for word in words_of(text)] for text in texts
    ]


@pytest.mark.parametrize(("form", "bound"), [(Int8, 0.01), (Int4, 0.09)])
def test_rounding_copes_with_rows_of_zeros(form, bound):
    weight = normal(600, 128)
    weight[3] = 0
    dense = form.rounded(weight).dense(torch.float32)
    assert relative_error(dense, weight) < bound and dense[3].abs().max() < 1e-15


@pytest.mark.parametrize(
    ("kernel", "form", "bound"),
    [
        (products.OneDnnLinear, torch.float32, 1e-6),
        (products.FbgemmFp16Linear, torch.bfloat16, 1e-6),
        (products.ScaledFp16Linear, torch.bfloat16, 2e-3),
        (products.FbgemmInt8Linear, Int8, 1e-3),
        (products.Int8PackLinear, Int8, 1e-2),
        (products.IntMmLinear, Int8, 1e-3),
        (products.Int4PackLinear, Int4, 1e-2),
    ],
)
def test_a_kernel_equals_the_plain_product_also_with_outliers(kernel, form, bound):
    if not selection.works(kernel, form, CPU):
        pytest.skip("this build of torch lacks the kernel")
    weight, bias, x = normal(192, 512) * 0.02, normal(192) * 0.02, normal(2, 5, 512, seed=1)
    x[0, 0, 7], x[1, 1], x[1, 2] = 1e4, 0, x[1, 2] * 1e-3
    matrix = weight.to(form) if isinstance(form, torch.dtype) else form.rounded(weight)
    expected = (Dense if isinstance(form, torch.dtype) else Dequantizing)(matrix, bias)(x)
    actual = kernel(matrix, bias)(x)
    assert max(map(relative_error, actual.flatten(0, 1), expected.flatten(0, 1))) < bound


def test_the_probe_passes_over_a_kernel_that_fails_or_is_wrong(monkeypatch):
    class Wrong(Dequantizing):
        def product(self, rows):
            return 1.1 * super().product(rows)

    class Failing(Dequantizing):
        def hold(self, matrix):
            raise AttributeError("no such operator")

    monkeypatch.setenv("MOSSTTS_KERNELS", "torch")
    monkeypatch.setattr(selection, "candidates", lambda *_: (Wrong, Failing))
    assert selection.fastest(Int4, (128, 128), hardware.placements(CPU, "int4", "sdpa")[0]) is Dequantizing
    assert_says_the_words(mosstts.load("demo", device="cpu", precision="int4"))


@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize(
    ("precision", "kv_cache"), [("float32", "int8"), ("bfloat16", "auto"), ("int8", "auto"), ("int4", "int8")]
)
def test_demo_says_the_right_words_at_every_precision(precision, kv_cache, native, monkeypatch):
    if not native:
        monkeypatch.setattr(hardware, "computes_bfloat16", lambda _: False)
    engine = mosstts.load("demo", device="cpu", precision=precision, kv_cache=kv_cache)
    assert_says_the_words(engine)
    assert ["mosstts quantize demo" in warning for warning in engine.warnings] == [True] * (precision == "int4")


@every_family
def test_every_family_runs_quantised_and_its_decoder_stays_above_35_db(family):
    exact, narrow = tiny(family), tiny(family, precision="int4", kv_cache="int8")
    assert narrow.main_module.size < exact.main_module.size
    assert narrow.generate([Request("Some words to say.", max_new_tokens=40)])[0].audio.seconds
    codes = torch.randint(64, (20, 8), generator=torch.Generator().manual_seed(0))
    expected, actual = (e.codec.decoder.load(ignore_progress).decode(codes, ignore_progress) for e in (exact, narrow))
    assert relative_error(actual, expected) < 10 ** (-35 / 20)


def test_the_diffusion_model_runs_in_int8_and_has_no_cache():
    request, narrow = (
        Request("Rain.", task="sound", seconds=0.5, steps=2),
        tiny_diffusion(precision="int8", kv_cache="int8"),
    )
    expected, actual = (engine.generate([request])[0].audio.samples for engine in (tiny_diffusion(), narrow))
    assert relative_error(actual, expected) < 0.2 and narrow.warnings[0].startswith("kv_cache was ignored")


def test_an_int8_cache_that_cannot_run_falls_back(monkeypatch):
    monkeypatch.setattr(hardware, "holds_int8_cache", lambda _: False)
    engine = mosstts.load("demo", device="cpu", kv_cache="int8")
    assert not engine.placement.int8_cache and "cannot use an int8 cache" in engine.warnings[0]


def test_gptq_beats_rounding_on_inputs_that_it_has_not_seen():
    weight, mixing = normal(96, 256), normal(256, 256, seed=1) * torch.logspace(0, -2, 256)[:, None]
    seen, unseen = (normal(2000, 256, seed=seed) @ mixing for seed in (2, 3))
    seen[:, 5] = 0  # an input that calibration never sees in use
    fitted, rounded = gptq.quantize(weight, seen.T @ seen, lambda: None), Int4.rounded(weight)
    errors = [relative_error(unseen @ matrix.dense(torch.float32).T, unseen @ weight.T) for matrix in (fitted, rounded)]
    assert errors[0] < 0.5 * errors[1]


@pytest.mark.parametrize("name", ["chatterbox-turbo", "chatterbox", "cosyvoice3", "sound-effect-v2"])
def test_the_command_refuses_a_model_that_it_cannot_calibrate_before_any_download(name, hub, monkeypatch, capsys):
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    assert main(["quantize", name, "--device", "cpu"]) == 2
    assert "cannot be calibrated" in capsys.readouterr().err and hub.requests == []


def test_the_command_writes_a_checkpoint_that_the_loader_opens(tmp_path, capsys):
    arguments = ["quantize", "demo", "--takes", "8", "--device", "cpu"]
    assert main(arguments) == 0
    engine = mosstts.load(tmp_path / "models" / "moss-mini-int4", device="cpu")
    assert (engine.placement.precision, engine.warnings) == ("int4", ())
    assert_says_the_words(engine)
    assert main(arguments) == 2 and "exists" in capsys.readouterr().err


@every_family
def test_every_family_can_be_calibrated(family, tmp_path):
    engine = tiny(family)
    quantize(engine, tmp_path / "out", takes=2)
    loaded = mosstts.load(tmp_path / "out", codec=engine.codec.tensors.folder, device="cpu", precision="float32")
    assert loaded.info is engine.info and loaded.warnings[0].startswith("precision was ignored")
    assert loaded.generate([Request("Some words to say.", max_new_tokens=40)])[0].audio.seconds


def test_cancelled_calibration_leaves_nothing(demo, tmp_path):
    def cancel(progress):
        if progress.stage == "calibrating" and progress.done == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        quantize(demo, tmp_path / "out", takes=2, on_progress=cancel)
    assert not list(tmp_path.iterdir())
    with pytest.raises(InputError, match="cannot be calibrated"):
        quantize(tiny_diffusion(), tmp_path / "out")


def test_a_checkpoint_of_format_1_opens_with_its_values(tmp_path):
    def load(folder):
        return mosstts.load(folder, codec=MODELS / "codec-nano", device="cpu")

    layer = load(SAMPLE).main_module.load(ignore_progress).backbone.blocks[0].mlp.down
    original = tiny("nano").tensors.read("transformer.h.0.mlp.fc_out.weight").float()
    assert 0.01 < relative_error((layer(torch.eye(layer.inputs)) - layer.bias).T, original) < 0.2

    marker = copy(SAMPLE, tmp_path / "later") / "quantization.json"
    marker.write_text(json.dumps({**json.loads(marker.read_text()), "version": 2}))
    with pytest.raises(CheckpointError, match="format version 2"):
        load(marker.parent)


def test_float32_from_16_bit_weights_equals_plain_float32(monkeypatch):
    request, narrow = Request("Hello.", max_new_tokens=40), tiny("delay")
    plain = tiny("delay")
    plain.main_module.placement = replace(plain.placement, lossless_fp16=False)
    expected = narrow.generate([request])[0].audio.samples
    monkeypatch.setenv("MOSSTTS_KERNELS", "torch")
    monkeypatch.setattr(selection, "candidates", lambda *_: ())
    assert_close(plain.generate([request])[0].audio.samples, expected, 1e-5)
