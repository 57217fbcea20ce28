"""Folders as users have them: recognised, or refused with the cause."""

import json
from pathlib import Path

import pytest
import torch
from support.folders import copy, edit_config, edit_tensors
from support.paths import DEMO, MODELS

import mosstts
from mosstts import CheckpointError, Request
from mosstts.checkpoints.store import Store
from mosstts.engine import catalog
from mosstts.models.identify import identify

CODEC = MODELS / "codec-v1"


@pytest.fixture
def ttsd(tmp_path):
    return copy(MODELS / "ttsd", tmp_path / "我的 model")


def load(folder, codec=CODEC, **options):
    return mosstts.load(folder, codec=codec, device="cpu", **options)


def test_the_folder_wins_and_the_choice_settles_the_rest(ttsd):
    assert identify(MODELS / "local", catalog.TTS)[0] is catalog.LOCAL
    assert identify(MODELS / "delay", catalog.TTSD)[0] is catalog.TTS
    assert identify(MODELS / "delay", catalog.TTS_V15) == (catalog.TTS_V15, [])
    assert identify(ttsd, catalog.TTS)[0] is catalog.TTSD
    model, (warning,) = identify(ttsd, catalog.SOUND_EFFECT)
    assert model is catalog.SOUND_EFFECT and "looks like MOSS-TTSD" in warning
    (ttsd / "generation_config.json").unlink()
    assert identify(ttsd, None)[0] is catalog.SOUND_EFFECT
    assert identify(ttsd, catalog.TTSD) == (catalog.TTSD, [])
    edit_config(ttsd, lambda config: config.update(gen_token_id=1))
    assert identify(ttsd, catalog.TTSD)[0] is catalog.VOICE_GENERATOR


@pytest.mark.parametrize(
    "name", ["MOSS-TTS-v1.5", "OpenMOSS-Team--MOSS-TTS-v1.5", "models--OpenMOSS-Team--MOSS-TTS-v1.5/snapshots/cdd3b91"]
)
def test_a_downloads_name_shows_the_model(tmp_path, name):
    assert identify(copy(MODELS / "delay", tmp_path / name), catalog.TTS)[0] is catalog.TTS_V15


def test_only_the_shipped_model_is_the_demo():
    assert identify(DEMO / "model", None) == (catalog.DEMO, [])
    assert identify(MODELS / "delay", catalog.DEMO)[0] is catalog.TTS


@pytest.mark.parametrize("typed", ['"{}"', " {} ", "{}/", "{}/config.json"])
def test_a_path_as_people_paste_it(ttsd, typed):
    assert load(typed.format(ttsd)).info is catalog.TTSD


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_as_editors_save_it(ttsd, encoding):
    request = Request("[S1] Grüße, 你好.", task="dialogue", max_new_tokens=24)
    (expected,) = load(ttsd).generate([request])
    for path in ttsd.glob("*.json"):
        text = json.dumps(json.loads(path.read_bytes()), indent=1, ensure_ascii=False)
        path.write_text(text, encoding, newline="\r\n")
    assert torch.equal(load(ttsd).generate([request])[0].audio.samples, expected.audio.samples)


def truncate(path):
    path.write_bytes(path.read_bytes()[:-100])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: (f / "config.json").unlink(), "^local_model_path: .* has no config.json"),
        (lambda f: (f / "tokenizer.json").unlink(), "has no tokenizer.json"),
        (lambda f: (f / "model.safetensors").unlink(), "has no model.safetensors"),
        (lambda f: truncate(f / "config.json"), "config.json is not valid JSON"),
        (lambda f: truncate(f / "model.safetensors"), "model.safetensors is truncated"),
        (lambda f: (f / "model.safetensors").write_text("version https://git-lfs"), "Git LFS pointer"),
        (lambda f: (f / "tokenizer.json").write_text("{}"), "tokenizer.json cannot be used"),
        (lambda f: edit_config(f, lambda c: c.update(model_type="llama")), "holds a 'llama' model"),
        (lambda f: edit_config(f, lambda c: c.pop("audio_start_token_id")), "`audio_start_token_id` is missing"),
        (lambda f: edit_config(f, lambda c: c["language_config"].update(rope_scaling={"factor": 4})), "`factor` is 4"),
        (lambda f: edit_tensors(f, lambda t: t.pop("emb_ext.3.weight")), "emb_ext.3.weight is missing"),
        (lambda f: edit_tensors(f, lambda t: t.update(lora=torch.ones(1))), "no place in it, such as lora"),
        (
            lambda f: edit_config(f, lambda c: c["language_config"].update(head_dim=16)),
            r"\[128, 64\] instead of \[64, 64\]",
        ),
    ],
)
def test_a_damaged_folder_names_the_cause(ttsd, damage, message):
    damage(ttsd)
    with pytest.raises(CheckpointError, match=message):
        load(ttsd)


def test_an_index_cannot_point_outside_its_folder(tmp_path):
    folder = copy(MODELS / "delay", tmp_path / "model")
    (folder / "model.safetensors.index.json").write_text('{"weight_map": {"a": "../other.safetensors"}}')
    with pytest.raises(CheckpointError, match="not the name of a shard"):
        load(folder)


@pytest.mark.parametrize(
    ("model", "codec", "message"),
    [
        (CODEC, CODEC, "^local_model_path: .* holds a codec"),
        (MODELS, CODEC, "These folders in it have one: codec-"),
        (MODELS / "delay", MODELS / "delay", "^codec_local_path: .* does not hold a MOSS-Audio-Tokenizer"),
        (MODELS / "delay", DEMO / "codec", "^codec_local_path: .* 4 codebooks of 512 codes .* needs 32 of 64"),
        (MODELS / "delay", None, "official codec does not fit"),
        (MODELS / "absent", CODEC, "^local_model_path: there is no folder"),
        (MODELS / "delay", MODELS / "absent", "^codec_local_path: there is no folder"),
        ("dmeo", None, "no model or folder called 'dmeo'. The models are: tts,"),
    ],
)
def test_a_wrong_folder_names_the_input(model, codec, message):
    with pytest.raises(mosstts.MossError, match=message):
        load(model, codec)


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_pickle_that_holds_code_is_not_run(tmp_path):
    folder = copy(MODELS / "nano-tiny", tmp_path / "nano")
    torch.save({"weight": Payload(tmp_path / "ran")}, folder / "pytorch_model.bin")
    with pytest.raises(CheckpointError, match="holds more than weights"):
        mosstts.load(folder, codec=MODELS / "codec-nano", device="cpu")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("model", "codec"), [("local15-tiny", "codec-nano"), ("nano-tiny", "codec-v2")])
def test_the_two_stereo_codecs_are_told_apart(model, codec):
    with pytest.raises(CheckpointError, match=r"is MOSS-Audio-Tokenizer-\w+, but"):
        mosstts.load(MODELS / model, codec=MODELS / codec, device="cpu")


@pytest.mark.parametrize("place", ["hub-cache/models--{}/snapshots/0123abc", "other/moss-tts-local-transformer"])
def test_a_model_that_the_hubs_cache_or_another_pack_holds_is_not_downloaded(tmp_path, place):
    folder = copy(MODELS / "local", tmp_path / place.format(catalog.LOCAL.repository.folder_name))
    assert load("local", store=Store(tmp_path / "models", searched_last=(tmp_path / "other",))).folder == folder
