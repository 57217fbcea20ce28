"""The codec's decoder as a stream, and configs whose stages do not fit."""

import functools
import json
import math

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support.cases import assert_close
from support.folders import copy, edit_config
from support.paths import DEMO, MODELS, real_checkpoints

import mosstts
from mosstts import CheckpointError
from mosstts.checkpoints.config import Config
from mosstts.core.types import ignore_progress
from mosstts.kernels.placement import Placement
from mosstts.models.moss.codec import network
from mosstts.models.moss.codec.files import Codec
from mosstts.models.moss.codec.spec import CodecSpec

CPU = Placement(torch.device("cpu"), torch.float32, "float32")
FRAMES = 140  # more than a chunk, and more than the longest window
every_codec = pytest.mark.parametrize("name", ["codec-v1", "codec-v2", "codec-nano"])


@functools.cache
def decoder_of(name):
    return Codec.open(MODELS / name, CPU).decoder.load(ignore_progress)


def random_codes(frames, seed=0):
    return torch.randint(64, (frames, 8), generator=torch.Generator().manual_seed(seed))


@functools.cache
def whole_decode(name):
    return decoder_of(name).decode(random_codes(FRAMES), ignore_progress)


@every_codec
@settings(max_examples=4)
@given(cuts=st.lists(st.integers(0, FRAMES), min_size=1, max_size=8).map(sorted))
@example(cuts=[0, 1, 2, 3, 3, 124, 125, 126, 139, FRAMES])
def test_any_cutting_of_the_frames_gives_the_samples_of_the_whole_decode(name, cuts):
    decoder = decoder_of(name)
    stream = decoder.stream()
    pieces = []
    for codes in random_codes(FRAMES).tensor_split(cuts):
        pieces.append(stream.feed(codes))
        assert pieces[-1].shape == (decoder.spec.channels, len(codes) * decoder.spec.hop)
    assert stream.frames == FRAMES
    assert_close(torch.cat(pieces, 1), whole_decode(name), 1e-5)


@every_codec
def test_two_streams_on_one_decoder_do_not_disturb_each_other(name):
    decoder = decoder_of(name)
    first_chunks = random_codes(12, seed=1).split(4)
    second_chunks = random_codes(9, seed=2).split(3)

    def alone(chunks):
        stream = decoder.stream()
        return [stream.feed(chunk) for chunk in chunks]

    first_alone = alone(first_chunks)
    second_alone = alone(second_chunks)
    first = decoder.stream()
    second = decoder.stream()
    for index in range(3):
        assert torch.equal(first.feed(first_chunks[index]), first_alone[index])
        assert torch.equal(second.feed(second_chunks[index]), second_alone[index])


def test_a_stream_that_was_interrupted_refuses_to_go_on():
    def cancel():
        raise KeyboardInterrupt

    stream = decoder_of("codec-v1").stream()
    with pytest.raises(KeyboardInterrupt):
        stream.feed(random_codes(2), cancel)
    with pytest.raises(RuntimeError, match="interrupted"):
        stream.feed(random_codes(2))


def test_a_long_input_goes_through_in_chunks_and_reports_each(monkeypatch):
    monkeypatch.setattr(network, "CHUNK_FRAMES", 4)
    seen = []
    samples = decoder_of("codec-v1").decode(random_codes(10), seen.append)
    Codec.open(MODELS / "codec-v1", CPU).encoder.load(ignore_progress).latents(samples, seen.append)
    expected = [(stage, done, 10) for stage in ("decoding", "encoding") for done in (0, 4, 8, 10)]
    assert list(dict.fromkeys((p.stage, p.done, p.total) for p in seen)) == expected


@every_codec
@pytest.mark.parametrize("key", ["encoder_kwargs", "decoder_kwargs"])
def test_every_wrong_patch_size_is_refused(name, key):
    path = MODELS / name / "config.json"
    values = json.loads(path.read_text())
    patches = [stage for stage in values[key] if "patch_size" in stage]
    assert patches
    for patch in patches:
        size = patch["patch_size"]
        for wrong in (0, 1, size + 1, 2 * size, 10**9, 10**400, 2.5, "2"):
            patch["patch_size"] = wrong
            with pytest.raises(CheckpointError, match=r"config\.json cannot be used: .*patch_size"):
                CodecSpec.read(Config(values, path))
        patch["patch_size"] = size


def exchange_patch_sizes(stages):
    first, second = [stage for stage in stages if "patch_size" in stage]
    first["patch_size"], second["patch_size"] = second["patch_size"], first["patch_size"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda config: exchange_patch_sizes(config["encoder_kwargs"]), "patch_size.*encoder_kwargs"),
        (lambda config: exchange_patch_sizes(config["decoder_kwargs"]), "patch_size.*decoder_kwargs"),
        (lambda config: config["quantizer_kwargs"].update(input_dim=48), "a width of 96 meets one of 48"),
        (lambda config: config.update(downsample_rate=960), "downsample_rate"),
        (lambda config: config.update(number_channels=2), "number_channels"),
        (lambda config: config["decoder_kwargs"][0].update(num_heads=7), "num_heads"),
        (lambda config: config["decoder_kwargs"][0].update(context_duration=0), "context_duration"),
        (lambda config: config["decoder_kwargs"][0].update(context_duration=math.inf), "context_duration"),
    ],
)
def test_a_codec_whose_stages_do_not_fit_is_refused_when_the_model_loads(change, cause, tmp_path):
    folder = copy(DEMO / "codec", tmp_path / "codec")
    edit_config(folder, change)
    with pytest.raises(CheckpointError, match=cause):
        mosstts.load("demo", codec=folder, device="cpu")


@pytest.mark.parametrize("name", ["MOSS-Audio-Tokenizer", "MOSS-Audio-Tokenizer-v2", "MOSS-Audio-Tokenizer-Nano"])
def test_the_official_codecs_pass_the_checks(name):
    spec = CodecSpec.read(Config.read(real_checkpoints() / name / "config.json"))
    assert spec.sample_rate / spec.hop == 12.5


@pytest.mark.parametrize(("seconds", "floored", "rounded"), [(0.98, 12, 12), (1.02, 12, 13)])
def test_the_codecs_window_is_floored_and_a_stages_own_is_rounded(seconds, floored, rounded):
    config = Config.read(MODELS / "codec-v1" / "config.json")
    config.values["causal_transformer_context_duration"] = seconds
    config.values["decoder_kwargs"][0]["context_duration"] = seconds
    spec = CodecSpec.read(config)
    # Both stages are next to the quantiser, where 12.5 steps make a second.
    assert (spec.encoder[-1].window_steps, spec.decoder[0].window_steps) == (floored, rounded)
