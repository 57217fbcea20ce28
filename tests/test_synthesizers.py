"""The flows and vocoders of Chatterbox and CosyVoice3, on random weights."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from support import null_cuda, s3_checkpoints
from support.mock_card import Card
from support.synthesizers import opened, random_take, snr, synthesizer

from mosstts.core.errors import GenerationError, InputError
from mosstts.engine import catalog
from mosstts.kernels import sequences
from mosstts.kernels.convolution import TorchConvolution
from mosstts.kernels.cpu import probe
from mosstts.kernels.placement import Placement
from mosstts.layers.weights import Weights
from mosstts.models.chatterbox import encoder
from mosstts.models.s3 import vocoder
from mosstts.models.s3.short_stft import ShortStft
from mosstts.models.s3.synthesizer import synthesizer_placement, working_bytes
from mosstts.runtime.computing import computing

CPU = torch.device("cpu")


@pytest.fixture(scope="module", params=s3_checkpoints.NAMES)
def folder(request, tmp_path_factory):
    return s3_checkpoints.tiny(request.param, tmp_path_factory.mktemp(request.param))


def tick():
    pass


def mel_of(model, tokens, timbre):
    return model.mel(tokens, timbre, model.generator(0), tick)


def test_every_tensor_is_claimed_without_being_read(folder, monkeypatch):
    build, tensors = opened(folder)
    monkeypatch.setattr(tensors, "read", None)
    weights = Weights(tensors, Placement(torch.device("meta"), torch.float32, "int8"))
    build(weights)
    assert weights.claimed == set(tensors.names)


@pytest.mark.parametrize("count", [0, 1, 7])
def test_a_token_gives_960_samples(folder, count):
    model = synthesizer(folder)
    samples = model.synthesize(*random_take(model, 5, count), 2**64 - 1, tick)
    assert (samples.shape, samples.dtype) == ((960 * count,), torch.float32)


@pytest.mark.parametrize(("speed", "frames"), [(0.5, 28), (1.3, 10), (100, 1)])
def test_speed_stretches_the_mel(folder, speed, frames):
    model = synthesizer(folder)
    assert len(model.synthesize(*random_take(model, 5, 7), 0, tick, speed)) == 480 * frames


def test_only_chatterbox_follows_the_seed_and_the_global_generator_is_left_alone(folder):
    model = synthesizer(folder)
    take = random_take(model, 5, 7)
    state = torch.get_rng_state()
    first, again, other = (model.synthesize(*take, seed, tick) for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert torch.equal(first, other) == folder.name.startswith("cosyvoice")
    assert torch.equal(torch.get_rng_state(), state)


def test_our_kernels_give_the_samples_of_pytorchs_operators(folder, monkeypatch):
    model = synthesizer(folder)
    take = random_take(model, 5, 7)
    monkeypatch.setenv("MOSSTTS_KERNELS", "torch")
    assert snr(model.synthesize(*take, 0, tick), synthesizer(folder).synthesize(*take, 0, tick)) > 70


@pytest.mark.parametrize(("storage", "least_db"), [("float16", 55), ("int8", 30)])
def test_narrow_products_keep_the_mel(folder, storage, least_db):
    model = synthesizer(folder)
    take = random_take(model, 10, 20)
    assert snr(mel_of(synthesizer(folder, storage), *take), mel_of(model, *take)) > least_db


def test_the_vocoders_chunks_leave_no_seam(folder, monkeypatch):
    model = synthesizer(folder)
    generator = torch.Generator().manual_seed(0)
    mel = torch.randn(90, 80, generator=generator)
    source = torch.randn(90 * 480, generator=generator) / 10
    whole = model.vocoder(mel, source, tick)

    # NaN in one frame shows every sample that depends on it, however faintly.
    marked_mel = mel.index_fill(0, torch.tensor([45]), torch.nan)
    marked_source = source.index_fill(0, torch.arange(45 * 480, 46 * 480), torch.nan)
    reached = model.vocoder(marked_mel, marked_source, tick).isnan().nonzero() // 480
    assert 0 <= model.vocoder.margin(0) - (reached.max() - 45) <= 2
    assert 0 <= model.vocoder.margin(1) - (45 - reached.min()) <= 2

    monkeypatch.setattr(vocoder, "CHUNK_FRAMES", 25)
    torch.testing.assert_close(model.vocoder(mel, source, tick), whole, rtol=0, atol=1e-6)


def test_attention_in_parts_equals_attention_at_once(folder, monkeypatch):
    model = synthesizer(folder)
    take = random_take(model, 10, 20)
    whole = mel_of(model, *take)
    monkeypatch.setattr(encoder, "QUERIES_AT_ONCE", 7)
    monkeypatch.setattr(sequences, "MAX_SCORES_PER_TICK", 1)
    assert snr(mel_of(model, *take), whole) > 100


def test_the_short_stft_is_pytorchs():
    samples = torch.randn(480, generator=torch.Generator().manual_seed(0))
    window = torch.hann_window(16)
    expected = torch.stft(samples, 16, 4, window=window, return_complex=True)
    stft = ShortStft(CPU)
    torch.testing.assert_close(stft(samples), torch.cat([expected.real, expected.imag]).T)
    turned = expected * (1 + 2j)  # no signal has these spectra
    inverse = stft.inverse(torch.cat([turned.real, turned.imag]).T)
    torch.testing.assert_close(inverse, torch.istft(turned, 16, 4, window=window))


def test_an_overflow_of_float16_is_computed_again_in_float32(folder, monkeypatch):
    monkeypatch.setenv("MOSSTTS_KERNELS", "torch")
    model = synthesizer(folder)
    tokens, timbre = random_take(model, 5, 7)
    huge = replace(timbre, mel=timbre.mel * 1e5)
    expected = [mel_of(model, tokens, voice) for voice in (timbre, huge)]
    layers = [layer.half() for layer in model.flow.modules() if isinstance(layer, TorchConvolution)]

    narrow = mel_of(model, tokens, timbre)
    assert snr(narrow, expected[0]) > 50
    assert not model.flow(tokens, huge, torch.zeros(24, 80), tick).isfinite().all()
    assert snr(mel_of(model, tokens, huge), expected[1]) > 50
    assert not any(layer.widened for layer in layers)


@pytest.mark.parametrize("storage", ["float32", "int8"])
def test_values_that_are_not_finite_are_reported(folder, storage):
    model = synthesizer(folder, storage)
    tokens, timbre = random_take(model, 5, 7)
    timbre.mel[3, 3] = torch.nan
    with pytest.raises(GenerationError, match="not finite"):
        model.synthesize(tokens, timbre, 0, tick)


def test_a_take_that_the_flow_cannot_hold_is_refused(folder):
    model = synthesizer(folder)
    tokens, timbre = random_take(model, 5, 7)
    for wrong in [
        (tokens + len(model.flow.embedding), timbre),
        (tokens, replace(timbre, tokens=-1 - timbre.tokens)),
        (tokens, replace(timbre, mel=F.pad(timbre.mel, (0, 0, 0, 14)))),
        (tokens, replace(timbre, xvector=timbre.xvector[1:])),
    ]:
        with pytest.raises(GenerationError, match="do not fit"):
            model.synthesize(*wrong, 0, tick)
    with pytest.raises(InputError, match="five minutes"):
        model.synthesize(*random_take(model, 5, 7496), 0, tick)


@pytest.mark.parametrize(
    ("device", "model", "with_kernels", "without_kernels"),
    [
        ("cpu", "float32", "float32", "float32"),
        ("cpu", "bfloat16", "float16", "float32"),
        ("cpu", "int4", "int8", "float32"),
        ("cuda", "float32", "float32", "float32"),
        ("cuda", "int8", "float16", "float16"),
        ("mps", "bfloat16", "float16", "float16"),
    ],
)
def test_the_placement_follows_the_models(device, model, with_kernels, without_kernels, monkeypatch):
    placement = Placement(torch.device(device), torch.bfloat16, model)
    assert synthesizer_placement(placement).dtype == torch.float32
    assert synthesizer_placement(placement).storage == (without_kernels if probe.obstacle() else with_kernels)
    monkeypatch.setenv("MOSSTTS_KERNELS", "torch")
    assert synthesizer_placement(placement).storage == without_kernels


def synthesize_on_card(folder, new_tokens):
    model = synthesizer(Path(folder), "float16", "cuda")
    resident = null_cuda.counts().used_bytes
    with computing():
        samples = model.synthesize(*random_take(model, 25, new_tokens), 0, tick)
    return len(samples), null_cuda.counts().peak_bytes - resident


@pytest.mark.parametrize(("sm", "tokens"), [(75, 2700), (86, 200)])
@pytest.mark.parametrize("name", s3_checkpoints.NAMES)
def test_a_take_stays_within_the_planned_memory_of_a_card(name, sm, tokens, on_card, real_size_models):
    folder = real_size_models / catalog.find(name).repository.folder_name
    samples, peak_bytes = on_card(synthesize_on_card, folder, tokens, card=Card(sm=sm, vram=8192))
    assert samples == 960 * tokens
    assert 0.4 < peak_bytes / working_bytes(2 * (25 + tokens)) < 1
