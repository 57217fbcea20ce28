"""Folders as users have them: recognised, or refused with the cause."""

import json
import os
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
from support.folders import copy, edit_config, edit_tensors
from support.paths import DEMO, MODELS

import mosstts
from mosstts import CheckpointError, InputError, Request
from mosstts.checkpoints.store import Store
from mosstts.checkpoints.tensors import Tensors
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


def edit_header(folder, **fields):
    """Change fields of one tensor in model.safetensors."""
    data = (folder / "model.safetensors").read_bytes()
    data_start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:data_start])
    header[max(header)].update(fields)
    encoded = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(len(encoded).to_bytes(8, "little") + encoded + data[data_start:])


def edit_tokenizer(folder, **fields):
    path = folder / "tokenizer.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | fields))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: edit_header(f, dtype=["F32"]), "not a whole safetensors file"),
        (lambda f: edit_header(f, data_offsets=[-4, 0]), "not a whole safetensors file"),
        (lambda f: edit_header(f, data_offsets=[0, 4]), "model.safetensors is damaged at"),
        (lambda f: edit_tokenizer(f, added_tokens=[7]), "`added_tokens` is not an object"),
        (lambda f: (f / "config.json").write_text("[" * 100_000), "config.json is not valid JSON"),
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


def test_the_weights_are_part_of_the_fingerprint(tmp_path):
    def fingerprint(model=DEMO / "model", codec=DEMO / "codec"):
        return load(model, codec).fingerprint

    model = copy(DEMO / "model", tmp_path / "model")
    codec = copy(DEMO / "codec", tmp_path / "codec")
    assert fingerprint(model, codec) == fingerprint()
    for folder in (model, codec):
        edit_tensors(folder, lambda tensors: tensors[max(tensors)].add_(1))
    assert len({fingerprint(), fingerprint(model=model), fingerprint(codec=codec)}) == 3


def test_each_kind_of_tensor_counts_in_the_fingerprint_of_either_format(tmp_path):
    def fingerprints(name, **changes):
        tensors = {"matrix": torch.ones(3, 2), "vector": torch.ones(2), **changes}
        save_file(tensors, tmp_path / f"{name}.safetensors")
        torch.save(tensors, tmp_path / f"{name}.bin")
        return {Tensors.open(tmp_path / f"{name}{suffix}").fingerprint for suffix in (".safetensors", ".bin")}

    found = fingerprints("base")
    found |= fingerprints("tuned matrix", matrix=torch.tensor([[1.0, 2.0], [1.0, 1.0], [1.0, 1.0]]))
    found |= fingerprints("tuned vector", vector=torch.tensor([1.0, 2.0]))
    assert len(found) == 3


def test_the_fingerprint_is_the_one_that_stored_takes_were_made_with():
    assert Tensors.open(DEMO / "model" / "model.safetensors").fingerprint == (
        "7c1e7bf8a734eceb7428ee1ce474bba428a56a0bfddee7e5c8f4dd6c16d588bd"
    )


def test_a_tensor_that_is_not_a_weight_does_not_break_the_fingerprint(tmp_path):
    weight = {"weight": torch.ones(2)}
    save_file(weight, tmp_path / "plain.safetensors")
    save_file({**weight, "ids": torch.arange(3), "none": torch.ones(0, 2)}, tmp_path / "extra.safetensors")
    assert len({Tensors.open(path).fingerprint for path in tmp_path.glob("*.safetensors")}) == 2


@pytest.mark.parametrize(("name", "save"), [("model.safetensors", save_file), ("model.bin", torch.save)])
@pytest.mark.parametrize("rows", [4, 5], ids=["same size", "other size"])
def test_a_file_that_was_saved_again_after_it_was_opened_is_refused(tmp_path, name, save, rows):
    path = tmp_path / name
    save({"weight": torch.ones(4, 64)}, path)
    os.utime(path, (0, 0))
    tensors = Tensors.open(path)
    assert tensors.read_rows("weight", [3]).sum() == 64
    save({"weight": torch.zeros(rows, 64)}, path)
    if rows != 4:
        os.utime(path, (0, 0))  # as a tool that keeps the time would
    with pytest.raises(CheckpointError, match=f"{name} has changed since the model was opened"):
        tensors.read("weight")


@pytest.mark.parametrize(
    "typed",
    [
        r"\\host\share\model",
        "//host/share/model",
        r'"/\host\share"',
        r"\\?\UNC\host\share",
        r"\??\UNC\host\share",
        r"\\?\C:\..\UNC\host\share",
        r"\\nas\models-of-someone-else\model",
    ],
)
def test_a_workflows_network_path_is_refused_before_it_is_looked_at(tmp_path, monkeypatch, typed):
    store = Store(tmp_path, searched_first=(Path("//nas/models"),))
    with monkeypatch.context() as patch, pytest.raises(InputError, match="is a network path") as refusal:
        patch.setattr(os.path, "exists", lambda path: pytest.fail(f"{path} was looked at"))
        store.folder(typed, "codec_local_path")
    assert refusal.value.field == "codec_local_path"


@pytest.mark.skipif(os.name == "nt", reason="only elsewhere does a path with two slashes stay on this machine")
def test_a_network_path_is_taken_inside_a_models_folder_and_from_the_command(ttsd):
    share = Path(f"/{ttsd.parent}")
    typed = str(share / ttsd.name)
    assert Store(ttsd / "downloads", searched_first=(share,)).folder(typed, "local_model_path").samefile(ttsd)
    assert Store.default().folder(typed, "local_model_path").samefile(ttsd)
