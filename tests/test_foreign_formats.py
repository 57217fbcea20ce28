"""Folders that other programs quantised, or that hold a relative of our models, are refused by name."""

import pytest
import torch
from support import s3_checkpoints
from support.folders import copy, edit_tensors
from support.paths import DEMO

import mosstts
from mosstts import CheckpointError

QUERY = "language_model.layers.0.self_attn.q_proj.weight"


def load(model):
    return mosstts.load(model, codec=DEMO / "codec", device="cpu")


@pytest.mark.parametrize(
    ("tensors", "name"),
    [
        ({QUERY: torch.zeros(2, 2).to(torch.float8_e4m3fn), f"{QUERY}_scale_inv": torch.ones(1)}, "fp8"),
        ({f"{QUERY}.quant_state.bitsandbytes__nf4": torch.zeros(9, dtype=torch.uint8)}, "NF4"),
        ({QUERY.replace("weight", "qweight"): torch.zeros(2, 2, dtype=torch.int32)}, "GPTQ or AWQ"),
    ],
)
def test_quantised_tensors(tensors, name, tmp_path):
    model = copy(DEMO / "model", tmp_path / "model")
    edit_tensors(model, lambda stored: stored.update(tensors))
    with pytest.raises(CheckpointError, match=f"holds {name}.* Use the original model: with the precision int8"):
        load(model)


def test_gguf_is_refused_unless_it_only_lies_beside_the_weights(tmp_path):
    model = copy(DEMO / "model", tmp_path / "model")
    (model / "MOSS_Q4_K_M.gguf").write_bytes(b"GGUF")
    assert load(model).info.name == "demo"
    with pytest.raises(CheckpointError, match=r"MOSS_Q4_K_M\.gguf holds GGUF weights"):
        load(model / "MOSS_Q4_K_M.gguf")
    (model / "model.safetensors").unlink()
    with pytest.raises(CheckpointError, match="holds GGUF weights"):
        load(model)


@pytest.mark.parametrize(("name", "file"), [("chatterbox-turbo", "t3_turbo_v1.safetensors"), ("cosyvoice3", "llm.pt")])
def test_gguf_in_place_of_the_language_model_alone(name, file, tmp_path):
    folder = s3_checkpoints.tiny(name, tmp_path / name)
    (folder / file).rename(folder / "q4.gguf")
    with pytest.raises(CheckpointError, match=r"q4\.gguf holds GGUF weights"):
        mosstts.load(folder)


def test_cosyvoices_empty_config_does_not_hide_that_its_yaml_is_missing(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(CheckpointError, match=r"nor any of .*cosyvoice3\.yaml"):
        mosstts.load(tmp_path)


@pytest.mark.parametrize(
    ("file", "message"),
    [("t3_cfg.safetensors", "English original of Chatterbox.*Use Chatterbox Turbo"), ("cosyvoice2.yaml", "CosyVoice2")],
)
def test_a_relative_of_our_models(file, message, tmp_path):
    (tmp_path / file).touch()
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(CheckpointError, match=message):
        mosstts.load(tmp_path)
