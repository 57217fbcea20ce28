"""Writes a calibrated checkpoint: a copy of the model in which the backbone's large matrices are int4."""

import json
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor

from ..checkpoints import quantization
from ..core.errors import InputError
from ..core.messages import Message
from ..core.types import OnProgress, Progress, ignore_progress
from ..engine.base import Engine
from ..engine.model_info import ModelInfo
from ..engine.validation import require_range
from ..kernels.quantized import Int4
from ..layers.weights import Weights
from ..models.moss.engine import MossEngine
from ..runtime.computing import computing
from . import staging
from .blocks import calibrate
from .takes import backbone_inputs

MAX_TAKES = 4096
SHARD_BYTES = 512 << 20  # a shard is closed once it is larger, since it is held in memory until it is written
COPIED_FILES = ("config.json", "tokenizer.json", "tokenizer.model")

Shard = dict[str, Tensor]


def quantize(
    engine: Engine,
    output: Path,
    takes: int = 64,
    device: torch.device | None = None,
    on_progress: OnProgress = ignore_progress,
) -> None:
    """Write the calibrated copy of the engine's model to the folder `output`, which appears only once it is whole.

    The engine generates `takes` takes to calibrate on. GPTQ then runs on `device`, which defaults to the engine's.
    """
    require_range("--takes", takes, 1, MAX_TAKES)
    engine = _require_quantizable(engine)
    if output.exists():
        raise InputError(f"{output} exists. Delete it, or name another folder with --output.")
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        staging.remove_abandoned(output)
        _require_space(engine, output.parent)
        with staging.staged(output) as folder, computing():
            _write(engine, folder, takes, device or engine.device, on_progress)
    except (OSError, SafetensorError) as error:
        raise InputError(f"{output} cannot be written ({error}). Check the folder and its free space.") from None


def refusal(info: ModelInfo) -> InputError:
    """The error for a model that is not one of the MOSS language models on this machine."""
    template = "{model} cannot be calibrated. Set {precision} to int8 or int4 instead, which quantises it as it loads."
    return InputError(Message(template, model=info.label))


def _require_quantizable(engine: Engine) -> MossEngine:
    if not isinstance(engine, MossEngine):
        raise refusal(engine.info)
    if quantization.read(engine.folder) is not None:
        raise InputError(f"{engine.folder} is quantised already. Name the original model.")
    return engine


def _require_space(engine: MossEngine, folder: Path) -> None:
    original_bytes = sum(path.stat().st_size for path in engine.folder.glob("*.safetensors"))
    needed_bytes = original_bytes * 2 // 3  # an estimate: embeddings, heads and QKV projections keep their size
    free_bytes = shutil.disk_usage(folder).free
    if needed_bytes > free_bytes:
        raise InputError(
            f"{folder} has {free_bytes / 1e9:.1f} GB free, and this needs {needed_bytes / 1e9:.1f}. Free some space."
        )


def _write(engine: MossEngine, folder: Path, takes: int, device: torch.device, on_progress: OnProgress) -> None:
    inputs = backbone_inputs(engine, takes, on_progress)
    # Calibration reads each block from the files, and needs the memory that the model had.
    engine.scheduler.release()
    engine.main_module.evict(keep_in_ram=False)
    _write_shards(_shards(engine, inputs, device, on_progress), folder)
    for name in COPIED_FILES:
        if (engine.folder / name).is_file():
            shutil.copyfile(engine.folder / name, folder / name)
    positions = sum(len(take) for take in inputs)
    quantization.write(folder, engine.info.name, positions)


def _write_shards(shards: Iterable[Shard], folder: Path) -> None:
    """Write each shard as it comes, and then the index that says which file holds each tensor."""
    weight_map = {}
    for number, shard in enumerate(shards, start=1):
        file_name = f"model-{number:05}.safetensors"
        save_file(shard, folder / file_name)
        weight_map.update(dict.fromkeys(shard, file_name))
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}), "utf-8")


def _shards(engine: MossEngine, inputs: list[Tensor], device: torch.device, on_progress: OnProgress) -> Iterator[Shard]:
    """Yield a shard of int4 matrices for each block of the backbone, and then all other tensors unchanged."""
    backbone = engine.main_module.meta_module().backbone
    placement = replace(engine.placement, device=device, lossless_fp16=False)
    weights = Weights(engine.tensors, placement, prefix=backbone.prefix)
    unchanged = set(engine.main_module.tensor_names)
    for matrices in calibrate(weights, backbone.spec, inputs, on_progress):
        unchanged -= matrices.keys()
        yield _int4_shard(matrices)
    yield from _copied_shards(engine, sorted(unchanged), on_progress)


def _int4_shard(matrices: dict[str, Int4]) -> Shard:
    """Store each matrix W as the tensors W.pairs, W.scales and W.middles."""
    shard = {}
    for name, matrix in matrices.items():
        for field, tensor in matrix._asdict().items():
            # The parts of a fused layer share their memory, which safetensors refuses.
            shard[f"{name}.{field}"] = tensor.clone()
    return shard


def _copied_shards(engine: MossEngine, names: list[str], on_progress: OnProgress) -> Iterator[Shard]:
    shard: Shard = {}
    shard_bytes = 0
    for name in names:
        on_progress(Progress("calibrating", 1, 1))
        if shard_bytes > SHARD_BYTES:
            yield shard
            shard = {}
            shard_bytes = 0
        shard[name] = engine.tensors.read(name)
        shard_bytes += shard[name].nbytes
    yield shard
