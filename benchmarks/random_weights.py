"""Writes a model and its codec at their real sizes, with random weights. They make noise and never end a take.

Each starts from the tests' tiny checkpoint of its family, which gives the tokenizer and the ids.
"""

import json
import math
import re
import shutil
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor

from mosstts.checkpoints.config import Config
from mosstts.engine import catalog
from mosstts.kernels.placement import Placement
from mosstts.layers.weights import Weights
from mosstts.models.moss.codec.network import Decoder, Encoder
from mosstts.models.moss.codec.spec import CodecSpec
from mosstts.models.moss.delay import Delay
from mosstts.models.moss.local import Local
from mosstts.models.moss.local15 import Local15
from mosstts.models.moss.nano import Nano

TINY = Path(__file__).resolve().parents[1] / "tests/data/conformance/models"
SHARD_NUMBERS = 250_000_000
Json = dict[str, Any]


def qwen(width: int, mlp: int, layers: int, heads: int) -> Json:
    names = ("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads")
    sizes = dict(zip(names, (width, mlp, layers, heads), strict=True))
    layer_types = ["full_attention"] * layers
    return {**sizes, "num_key_value_heads": 8, "head_dim": 128, "vocab_size": 155648, "layer_types": layer_types}


def gpt2(width: int, mlp: int, layers: int, heads: int) -> Json:
    return {"n_embd": width, "n_inner": mlp, "n_layer": layers, "n_head": heads}


CODES = {"audio_vocab_size": 1024, "audio_pad_code": 1024, "audio_pad_token_id": 1024}
SMALL = {"language_config": qwen(2048, 6144, 28, 16)}
DEPTH = {"additional_mlp_ffn_hidden_size": 2048, "local_ffn_hidden_size": 8960, "local_hidden_size": 1536}
# The family, the tiny model and codec, and what to change in the config.
MODELS: dict[str, tuple[Any, str, str, Json]] = {
    "tts": (Delay, "delay", "codec-v1", {"language_config": qwen(4096, 12288, 36, 32)}),
    "voice-generator": (Delay, "delay", "codec-v1", {**SMALL, "n_vq": 16, "gen_token_id": 0}),
    "local": (Local, "local", "codec-v1", {**SMALL, **DEPTH, "local_num_layers": 4}),
    "local-v1.5": (
        Local15,
        "local15-tiny",
        "codec-v2",
        {"qwen3_config": qwen(2560, 9728, 36, 32), "gpt2_config": gpt2(2560, 9728, 1, 32)},
    ),
    "nano": (Nano, "nano-tiny", "codec-nano", {"gpt2_config": gpt2(768, 3072, 12, 12)}),
}
# From the waveform to the codes: each transformer's width, layers, outputs and seconds of context.
STAGES = {
    "codec-v1": [(768, 12, 384, 10), (768, 12, 384, 10), (768, 12, 640, 10), (1280, 32, 768, 10)],
    "codec-v2": [*((768, 12, 384, seconds) for seconds in (1, 2, 4, 8)), (768, 12, 640, 10), (1280, 32, 768, 10)],
    "codec-nano": [(256, 4, 384, 4), (256, 2, 384, 6), (256, 2, 384, 8), (256, 4, 192, 10)],
}


class Asked:
    """Stands in for a checkpoint, and notes what the loader asks of it."""

    dtype = torch.float32

    def __init__(self, *builders: Callable[[Weights], object]) -> None:
        self.shapes: dict[str, tuple[int, ...]] = {}
        for build in builders:
            build(Weights(self, Placement(torch.device("meta"), torch.float32, "float32")))

    def __contains__(self, name: str) -> bool:
        return False

    def require(self, name: str, shape: tuple[int, ...], packed: bool = False) -> None:
        self.shapes[name] = shape

    def read(self, name: str) -> Tensor:
        raise NotImplementedError

    def read_rows(self, name: str, rows: Sequence[int]) -> Tensor:
        raise NotImplementedError


def folders(name: str, home: Path) -> tuple[Path, Path]:
    """The model's and the codec's, written on first use."""
    family, tiny, codec, changes = MODELS[name]
    if not (home / name / "model.safetensors.index.json").exists():
        config = _start(TINY / tiny, home / name)
        for key, value in {**CODES, **changes}.items():
            config[key] = {**config[key], **value} if isinstance(value, dict) else value
        (home / name / "config.json").write_text(json.dumps(config))
        _fill(home / name, Asked(family(catalog.find(name), home / name).network), torch.bfloat16, config)
    if not (home / codec / "model.safetensors.index.json").exists():
        config = _codec_config(_start(TINY / codec, home / codec), STAGES[codec])
        (home / codec / "config.json").write_text(json.dumps(config))
        spec = CodecSpec.read(Config.read(home / codec / "config.json"))
        _fill(home / codec, Asked(partial(Encoder, spec=spec), partial(Decoder, spec=spec)), torch.float32, {})
    return home / name, home / codec


def _start(tiny: Path, folder: Path) -> Json:
    folder.mkdir(parents=True, exist_ok=True)
    for path in tiny.glob("tokenizer.*"):
        shutil.copyfile(path, folder / path.name)
    return json.loads((tiny / "config.json").read_bytes())


def _codec_config(config: Json, stages: list[tuple[int, int, int, int]]) -> Json:
    encoder = [stage for stage in config["encoder_kwargs"] if "d_model" in stage]
    decoder = [stage for stage in config["decoder_kwargs"][::-1] if "d_model" in stage]
    outer = 240
    for down, up, (width, layers, inner, seconds) in zip(encoder, decoder, stages, strict=True):
        for stage, inputs, outputs in ((down, outer, inner), (up, inner, outer)):
            stage.update(d_model=width, num_heads=width // 64, dim_feedforward=4 * width, num_layers=layers)
            stage.update(input_dimension=inputs, output_dimension=outputs, context_duration=seconds)
        outer = 2 * inner
    config["quantizer_kwargs"].update(codebook_size=1024, input_dim=768, output_dim=768, rvq_dim=512)
    return config


def _fill(folder: Path, asked: Asked, dtype: torch.dtype, config: Json) -> None:
    generator, shard_of, shard = torch.Generator().manual_seed(0), {}, {}
    for number, (name, shape) in enumerate(asked.shapes.items(), 1):
        shard[name] = _random(name, shape, generator).to(dtype)
        if config:
            _keep_speaking(name, shard[name], config)
        if number == len(asked.shapes) or sum(tensor.numel() for tensor in shard.values()) > SHARD_NUMBERS:
            save_file(shard, folder / f"model-{number}.safetensors")
            shard_of.update(dict.fromkeys(shard, f"model-{number}.safetensors"))
            shard = {}
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shard_of}))


def _random(name: str, shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
    if len(shape) == 1 or name.endswith("original0"):
        return torch.full(shape, 0.0 if name.endswith("bias") else 0.01 if name.endswith("scale") else 1.0)
    bound = math.sqrt(3 / shape[1])
    return torch.empty(shape).uniform_(-bound, bound, generator=generator)


def _keep_speaking(name: str, tensor: Tensor, config: Json) -> None:
    """Hidden dimension 0 stays positive, and the text head reads it as "go on"."""
    if re.search(r"(embed_tokens|embedding_list\.0|wte)\.weight$", name):
        tensor[:, 0] = 8
        if "wte" in name:
            tensor[config["audio_end_token_id"], 0] = -8
    elif re.search(r"(o_proj|mlp\.down_proj|c_proj|fc_out)\.weight$", name) and "to_local" not in name:
        tensor[0] = 0
    elif re.search(r"(to_local_mlp|to_speech_embedding_mlps\.\d+)\.\w+\.weight$", name):
        tensor[0] = 0
        tensor[0, 0] = 1
    elif name == "local_text_lm_head.weight":
        tensor[0, 0], tensor[1, 0] = 50, -50
    elif name == "lm_heads.0.weight":
        tensor[config["audio_assistant_gen_slot_token_id"], 0] = 100
        tensor[config["audio_start_token_id"], 0] = 50  # the official code must choose to open the audio
