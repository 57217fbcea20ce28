"""How Chatterbox and CosyVoice3 read a reference, and Chatterbox's watermark."""

import hashlib
import shutil
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file, save_file
from support import s3_checkpoints
from support.cases import assert_close, demo_voice
from support.fuzzing import damaged_file, fuzz
from support.other_cases import FOLDER, case, model_folder, needs_cases, node_cases, recorded
from support.paths import ROOT, real_checkpoints

import mosstts
from mosstts.audio.signal import conform, resample
from mosstts.checkpoints.tensors import Tensors
from mosstts.core.errors import CheckpointError, InputError
from mosstts.core.types import Audio
from mosstts.engine import catalog
from mosstts.kernels.placement import Placement
from mosstts.layers.weights import Weights
from mosstts.models.chatterbox import resampling, speaker, voice_encoder, watermark
from mosstts.models.chatterbox.loudness import reference_gain
from mosstts.models.chatterbox.resampling import resample_sharply
from mosstts.models.chatterbox.speaker import S3Encoder, built_in_speaker, read_speaker, read_timbre, read_tokens
from mosstts.models.chatterbox.voice_encoder import VoiceEncoder
from mosstts.models.cosyvoice import reference
from mosstts.models.cosyvoice.reference import CosyEncoder, trimmed
from mosstts.models.s3 import spectra
from mosstts.runtime.computing import computing


class Cancelled(Exception):
    pass


def tick():
    pass


def cancel():
    raise Cancelled


def weights_of(path, device="cpu"):
    """In the narrowest placement, which the encoders must not follow."""
    tensors = Tensors.open(path, catalog.CHATTERBOX.repository.unused)
    return Weights(tensors, Placement(torch.device(device), torch.bfloat16, "int4"))


def encoders(folder, device="cpu"):
    s3gen = next(folder.glob("s3gen*.safetensors"))
    return VoiceEncoder(weights_of(folder / "ve.safetensors", device)), S3Encoder(weights_of(s3gen, device))


def audio_of(name):
    return mosstts.read_audio(FOLDER / name)


def noise(seconds, rate=24000):
    return Audio(0.1 * torch.randn(1, round(seconds * rate), generator=torch.Generator().manual_seed(0)), rate)


def cases_with_reference(prefix):
    return [name for name in node_cases(prefix) if "reference_audio" in case(name)["inputs"]]


@pytest.fixture(scope="module")
def tiny_folder(tmp_path_factory):
    return s3_checkpoints.tiny("chatterbox", tmp_path_factory.mktemp("chatterbox"))


@pytest.fixture(scope="module")
def tiny_encoders(tiny_folder):
    return encoders(tiny_folder)


@pytest.fixture
def cosy_folder(tmp_path):
    return shutil.copytree(s3_checkpoints.DATA / "cosyvoice3", tmp_path / "cosy")


@pytest.fixture(scope="module")
def perth():
    return watermark.Watermark()


@needs_cases
def test_the_sharp_filter_resamples_as_libsoxr_does():
    first = case("chatterbox-resample")["first_sample"]
    for name, file, rate in (("short_16k", "short", 16000), ("stereo_24k", "stereo", 24000)):
        audio = audio_of(f"audio/chatterbox-{file}.wav")
        resampled = resample_sharply(audio.samples.mean(0), audio.rate, rate, tick)
        assert_close(resampled[first : first + 2000], recorded("chatterbox-resample")[name], 1e-4)


@pytest.mark.parametrize("length", [1, 100, 5001])
@pytest.mark.parametrize(("old", "new"), [(24000, 32000), (32000, 24000), (24000, 16000), (48000, 24000)])
def test_filtering_by_fft_gives_the_polyphase_filters_samples(monkeypatch, old, new, length):
    samples = noise(1).samples[0, :length]
    by_fft = resample_sharply(samples, old, new, tick)
    monkeypatch.setattr(resampling, "MAX_FFT_FACTOR", 0)
    assert_close(by_fft, resample_sharply(samples, old, new, tick), 1e-6)


@pytest.mark.parametrize("rate", [8000, 44100, 96001])
def test_resampling_in_blocks_leaves_no_seam(monkeypatch, rate):
    samples = noise(1.1, rate).samples[0]
    whole = resample_sharply(samples, rate, 24000, tick)
    monkeypatch.setattr(resampling, "BLOCK_SECONDS", 0.3)
    assert_close(resample_sharply(samples, rate, 24000, tick), whole, 1e-6)
    assert abs(len(whole) - 1.1 * 24000) <= 1


@pytest.mark.parametrize("name", cases_with_reference("chatterbox"))
def test_chatterbox_reads_a_reference_as_the_official_code_does(name):
    given, expected = case(name)["inputs"], recorded(name)
    lstm, s3_encoder = encoders(model_folder(case(name)["model"]))
    audio = audio_of(given["reference_audio"])
    samples = resample_sharply(audio.samples.mean(0), audio.rate, 24000, tick)
    if "convert" in name:
        timbre = read_timbre(audio, s3_encoder, tick)
        assert read_tokens(audio_of(given["audio"]), s3_encoder, tick).tolist() == expected["tokens"].tolist()
    else:
        voice = read_speaker(audio, lstm, s3_encoder, "turbo" in name, tick)
        assert_close(voice.embedding, expected["speaker"], 1e-5)
        assert voice.tokens.tolist() == expected["speaker_tokens"].tolist()
        timbre = voice.timbre
    if "gain" in case(name):
        assert reference_gain(samples) == pytest.approx(case(name)["gain"], abs=1e-5)
        samples = samples * reference_gain(samples)
    assert timbre.tokens.tolist() == expected["prompt_tokens"].tolist()
    assert len(timbre.mel) == case(name)["prompt_frames"]
    assert_close(timbre.mel[::50].T, expected["prompt_mel"], 1e-4)
    assert_close(timbre.xvector, expected["xvector"], 1e-3)
    narrow = resample(samples[None, :240000], 24000, 16000)[0]
    assert_close(spectra.kaldi_fbank(narrow)[::50].T, expected["fbank"], 1e-3)
    assert_close(
        spectra.whisper_mel(narrow, s3_encoder.tokenizer.mel_filters)[:, ::50], expected["tokenizer_mel"], 1e-4
    )


@needs_cases
def test_a_recording_of_over_30_seconds_gets_the_official_tokens():
    long = case("chatterbox-long-tokens")
    samples = audio_of(long["audio"]).samples.repeat(1, 2)[:, : long["samples"]]
    tokens = read_tokens(Audio(samples, 16000), encoders(model_folder(long["weights"]))[1], tick)
    assert tokens.tolist() == recorded("chatterbox-long-tokens")["tokens"].tolist()


@pytest.mark.parametrize("seconds", [0, 0.001, 0.04, 1, 30, 30.04, 53, 56, 56.04])
def test_a_recording_of_any_length_gets_25_tokens_a_second(tiny_encoders, seconds):
    assert len(read_tokens(noise(seconds, 16000), tiny_encoders[1], tick)) == max(1, round(25 * seconds))


def test_the_voice_encoders_layers_are_pytorchs_lstm(tiny_folder, tiny_encoders):
    stored = load_file(tiny_folder / "ve.safetensors")
    layers = tiny_encoders[0].layers
    lstm = torch.nn.LSTM(40, layers[0].width, len(layers), batch_first=True)
    lstm.load_state_dict({name.removeprefix("lstm."): stored[name] for name in stored if name.startswith("lstm.")})
    x = noise(1).samples.view(3, -1, 40) * 10
    assert_close(torch.nn.Sequential(*layers)(x), lstm(x)[0].detach(), 1e-5)


@pytest.mark.parametrize(("frames", "count"), [(1, 1), (160, 1), (204, 1), (205, 2), (281, 2), (282, 3)])
def test_a_last_window_needs_four_fifths_of_its_frames(frames, count):
    assert voice_encoder.windows(torch.ones(frames, 40)).shape == (count, 160, 40)


@pytest.mark.parametrize("level", [0, 1])
def test_the_shortest_reference_and_a_silent_one_give_a_finite_voice(tiny_encoders, level):
    voice = read_speaker(Audio(level * noise(0.5, 22050).samples, 22050), *tiny_encoders, True, tick)
    assert all(part.isfinite().all() for part in (voice.embedding, voice.timbre.mel, voice.timbre.xvector))
    assert (len(voice.tokens), len(voice.timbre.tokens), len(voice.timbre.mel)) == (13, 12, 25)


def test_a_shorter_reference_is_refused(tiny_encoders, cosy_folder):
    with pytest.raises(InputError, match=r"0\.40 s long, and this model needs at least 0\.5 s"):
        read_timbre(noise(0.4), tiny_encoders[1], tick)
    with pytest.raises(InputError, match="needs at least"):
        CosyEncoder(cosy_folder).timbre(noise(0.4), tick)


def test_the_end_of_a_very_long_reference_is_not_read(tiny_encoders, monkeypatch):
    monkeypatch.setattr(speaker, "EMBEDDING_SECONDS", 16)
    audio = noise(20)
    audio.samples[:, 16 * 24000 :] = torch.nan
    voice = read_speaker(audio, *tiny_encoders, True, tick)
    assert (len(voice.tokens), len(voice.timbre.tokens), len(voice.timbre.mel)) == (375, 250, 500)


def test_cancelling_a_reference_leaves_cudnn_as_it_was(tiny_encoders):
    seen = []

    def cancel_inside_a_network():
        seen.append(torch.backends.cudnn.enabled)
        if not seen[-1]:
            raise Cancelled

    with pytest.raises(Cancelled):
        read_speaker(noise(1), *tiny_encoders, False, cancel_inside_a_network)
    assert seen[0] and torch.backends.cudnn.enabled


@pytest.mark.parametrize("name", ["chatterbox", "chatterbox-turbo"])
def test_the_encoders_claim_every_tensor_of_the_real_layouts(name):
    files = s3_checkpoints.real_shapes(name, real_checkpoints())
    (s3gen,) = [shapes for file, shapes in files.items() if file.startswith("s3gen")]
    for kind, shapes, prefixes in (
        (VoiceEncoder, files["ve.safetensors"], ""),
        (S3Encoder, s3gen, ("tokenizer.", "speaker_encoder.")),
    ):
        stored = {
            tensor: SimpleNamespace(shape=tuple(shape), dtype="F32", is_readable=True)
            for tensor, shape in shapes.items()
            if tensor.startswith(prefixes)
        }
        tensors = Tensors(ROOT, stored, catalog.find(name).repository.unused)
        weights = Weights(tensors, Placement(torch.device("meta"), torch.bfloat16, "int8"))
        assert {buffer.dtype for buffer in kind(weights).buffers()} == {torch.float32}
        assert weights.claimed == set(tensors.names)


@pytest.mark.parametrize(
    ("tensor", "change", "expected"),
    [
        (
            "speaker_encoder.xvector.transit1.linear.weight",
            lambda old: old[:, 1:],
            "transit1.linear.weight has the shape",
        ),
        ("tokenizer.encoder.conv1.weight", lambda old: old[:, :, 0], "conv1.weight has the shape"),
        ("tokenizer.encoder.conv1.weight", lambda old: old * torch.nan, "speech tokenizer gave values that are not"),
    ],
)
def test_damaged_encoder_weights_are_refused(tiny_folder, tmp_path, tensor, change, expected):
    stored = load_file(tiny_folder / "s3gen.safetensors")
    save_file({**stored, tensor: change(stored[tensor]).contiguous()}, tmp_path / "s3gen.safetensors")
    with pytest.raises(CheckpointError, match=expected):
        read_timbre(noise(1), S3Encoder(weights_of(tmp_path / "s3gen.safetensors")), tick)


def read_on_the_card(folder):
    with computing():
        voice = read_speaker(noise(7), *encoders(Path(folder), "cuda"), False, tick)
    parts = (voice.embedding, voice.tokens, *vars(voice.timbre).values())
    return [[part.device.type, len(part)] for part in parts], torch.cuda.max_memory_allocated()


def test_a_reference_is_read_on_the_mock_card_and_comes_back_to_the_cpu(on_card, tiny_folder, tiny_encoders):
    parts, peak_bytes = on_card(read_on_the_card, tiny_folder)
    lengths = (tiny_encoders[0].width, 150, 175, 350, tiny_encoders[1].speaker_encoder.width)
    assert parts == [["cpu", length] for length in lengths] and peak_bytes > 0


def test_a_built_in_voice_that_was_saved_on_a_card_comes_to_the_cpu(tiny_folder, tmp_path, monkeypatch):
    stored = torch.load(tiny_folder / "conds.pt")
    stored["gen"]["embedding"].requires_grad_()
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:0")
        torch.save(stored, tmp_path / "conds.pt")
    assert b"cuda:0" in (tmp_path / "conds.pt").read_bytes()
    voice = built_in_speaker(tmp_path / "conds.pt")
    assert torch.equal(voice.embedding, stored["t3"]["speaker_emb"][0])
    assert torch.equal(voice.tokens, stored["t3"]["cond_prompt_speech_tokens"][0])
    assert torch.equal(voice.timbre.tokens, stored["gen"]["prompt_token"][0])
    assert torch.equal(voice.timbre.mel, stored["gen"]["prompt_feat"][0])
    assert torch.equal(voice.timbre.xvector, stored["gen"]["embedding"][0]) and not voice.timbre.xvector.requires_grad


@pytest.mark.parametrize(
    ("section", "key", "value", "expected"),
    [
        ("t3", "speaker_emb", None, "is missing"),
        ("t3", "speaker_emb", torch.zeros(1, 7), r"has the shape \[1, 7\]"),
        ("t3", "cond_prompt_speech_tokens", torch.tensor([[6561]]), "holds more than speech tokens"),
        ("gen", "prompt_feat", torch.zeros(1, 80, 100), "has the shape"),
        ("gen", "prompt_feat", torch.zeros(1, 200, 80), "is longer than `prompt_token`"),
        ("gen", "embedding", torch.full((1, 8), torch.inf), "is not finite"),
    ],
)
def test_a_wrong_built_in_voice_is_refused_with_its_key(tiny_folder, tmp_path, section, key, value, expected):
    stored = torch.load(tiny_folder / "conds.pt")
    width = stored["t3"]["speaker_emb"].shape[1]
    stored[section][key] = value
    torch.save(stored, tmp_path / "conds.pt")
    with pytest.raises(CheckpointError, match=f"conds.pt cannot be used: `{key}` {expected}"):
        built_in_speaker(tmp_path / "conds.pt", width)


def test_a_damaged_built_in_voice_is_read_or_refused(tiny_folder, tmp_path):
    def attempt(chance):
        (tmp_path / "conds.pt").write_bytes(damaged_file(tiny_folder / "conds.pt", chance))
        built_in_speaker(tmp_path / "conds.pt")

    assert fuzz("conds", 100, attempt) > 10


@needs_cases
@pytest.mark.parametrize("recording", ["16k", "24k", "44k-stereo"])
def test_cosyvoice_reads_a_reference_as_the_official_code_does(recording):
    name = f"cosyvoice3-reference-{recording}"
    audio, expected = audio_of(case(name)["inputs"]["audio"]), recorded(name)
    narrow = conform(audio, 16000, 1).samples[0]
    assert_close(spectra.whisper_mel(narrow), expected["whisper_mel"], 3e-4)
    assert_close(spectra.kaldi_fbank(narrow), expected["fbank"], 2e-3)
    timbre = CosyEncoder(model_folder("cosyvoice3-tiny")).timbre(audio, tick)
    assert timbre.tokens.tolist() == expected["speech_tokens"].tolist()
    assert_close(timbre.mel.T, expected["mel"], 1e-3)
    assert_close(timbre.xvector, expected["speaker"], 1e-4)


@pytest.mark.parametrize("name", cases_with_reference("cosyvoice3"))
def test_the_flow_gets_the_official_tokens_of_a_reference(name):
    given, expected = case(name)["inputs"], recorded(name)
    encoder = CosyEncoder(model_folder("cosyvoice3-tiny"))
    timbre = encoder.timbre(audio_of(given["reference_audio"]), tick)
    if "convert" in name:
        tokens = encoder.tokens(audio_of(given["audio"]), tick)
        assert tokens.tolist() == expected["tokens"].tolist()
        assert 2 * (len(timbre.tokens) + len(tokens)) - len(timbre.mel) == expected["mel"].shape[1]
    else:
        assert trimmed(timbre).tokens.tolist() == expected["flow_prompt_tokens"].tolist()


def test_cosyvoice_reads_up_to_30_seconds_and_again_after_a_release(cosy_folder):
    encoder = CosyEncoder(cosy_folder)
    assert [len(encoder.tokens(noise(seconds), tick)) for seconds in (0.001, 30)] == [1, 750]
    with pytest.raises(InputError, match=r"30\.01 s long, and CosyVoice3 reads 30 s at most"):
        encoder.tokens(noise(30.01), tick)
    encoder.release()
    timbre = encoder.timbre(noise(1.03), tick)
    assert [(len(each.tokens), len(each.mel)) for each in (timbre, trimmed(timbre))] == [(26, 51), (25, 50)]


@pytest.mark.parametrize("file", ["speech_tokenizer_v3.onnx", "campplus.onnx"])
def test_a_wrong_onnx_file_is_refused_with_its_path(cosy_folder, file, capfd):
    (other,) = [path.read_bytes() for path in cosy_folder.glob("*.onnx") if path.name != file]
    for contents in (b"", (cosy_folder / file).read_bytes()[:5000], b"version https://git-lfs", other):
        (cosy_folder / file).write_bytes(contents)
        with pytest.raises(CheckpointError, match=f"{file} cannot be used"):
            CosyEncoder(cosy_folder).timbre(noise(1), tick)
    (cosy_folder / file).unlink()
    with pytest.raises(CheckpointError, match=f"has no {file}"):
        CosyEncoder(cosy_folder).timbre(noise(1), tick)
    assert capfd.readouterr() == ("", "")


def test_tokens_beyond_the_models_table_are_refused(cosy_folder):
    path = cosy_folder / "cosyvoice3.yaml"
    path.write_text(path.read_text("utf-8").replace("speech_token_size: 729", "speech_token_size: 2"), "utf-8")
    with pytest.raises(CheckpointError, match="does not give this model's speech tokens"):
        CosyEncoder(cosy_folder).tokens(noise(1), tick)


def test_cancel_does_not_wait_for_onnxruntime(cosy_folder, monkeypatch):
    is_running, may_end, given_options = threading.Event(), threading.Event(), []

    def run(names, feed, options):
        given_options.append(options)
        is_running.set()
        may_end.wait(30)

    session = SimpleNamespace(get_inputs=lambda: [SimpleNamespace(name=name) for name in "ab"], run=run)
    monkeypatch.setattr(reference, "_open_session", lambda *_: session)
    with pytest.raises(Cancelled):
        CosyEncoder(cosy_folder).tokens(noise(1), lambda: is_running.is_set() and cancel())
    assert given_options[0].terminate
    may_end.set()


def test_without_onnxruntime_the_error_says_what_to_install(monkeypatch):
    reference.require_onnxruntime()
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(InputError, match=r"pip install onnxruntime`.*has onnxruntime-gpu"):
        reference.require_onnxruntime()


@needs_cases
def test_the_watermark_is_the_official_one(perth):
    first, end = case("chatterbox-watermark")["samples"]
    samples = audio_of(case("chatterbox-watermark")["audio"]).samples[0, first:end]
    assert_close(perth.mark(samples), recorded("chatterbox-watermark")["waveform"][0], 1e-4)


def test_the_watermark_takes_the_makers_weights_and_runs_none_of_their_code(perth):
    digest = hashlib.sha256(watermark.require_watermark().read_bytes()).hexdigest()
    assert digest == "a15bce457ebc53ce5e6c9c3f11df78cf7ee2bf9cdab0a798902135b4c4027670"
    assert "perth" not in sys.modules
    assert watermark.REQUIREMENT in (ROOT / "requirements.txt").read_text().splitlines()


@pytest.mark.parametrize("length", [0, 1, 239, 960, 961, 24001])
def test_the_watermark_keeps_any_length_and_leaves_silence_silent(perth, length):
    marked = perth.mark(noise(2).samples[0, :length])
    assert marked.shape == (length,) and marked.isfinite().all()
    assert torch.equal(perth.mark(torch.zeros(length)), torch.zeros(length))


def test_marking_in_blocks_leaves_no_seam_and_can_be_cancelled(perth, monkeypatch):
    samples = demo_voice("female").audio.samples[0]
    whole = perth.mark(samples)
    assert 1e-3 < (whole - samples).abs().max() < 0.2
    monkeypatch.setattr(watermark, "BLOCK_SAMPLES", 24000)
    assert_close(perth.mark(samples), whole, 1e-5)
    with pytest.raises(Cancelled):
        perth.mark(samples, cancel)


def test_without_perth_the_error_names_both_remedies(monkeypatch):
    monkeypatch.setitem(sys.modules, "perth", None)
    with pytest.raises(InputError, match=r"pip install resemble-perth==1\.0\.1`.*turn the watermark off") as caught:
        watermark.Watermark()
    assert caught.value.field == "watermark"
