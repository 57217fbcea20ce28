"""Writes the calibrated checkpoint: the model's own files, with the backbone's large matrices in int4."""

import json
import shutil
import uuid
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor

from ..checkpoints import quantization
from ..core.errors import InputError
from ..core.storage import move
from ..core.types import OnProgress, Progress, ignore_progress
from ..engine.base import Engine
from ..engine.validation import require_range
from ..layers.weights import Weights
from ..models.moss.engine import MossEngine
from ..runtime.device import computing
from .blocks import calibrate
from .takes import backbone_inputs

SHARD_BYTES = 512 << 20
COPIED_FILES = ("config.json", "tokenizer.json", "tokenizer.model")


def quantize(
    engine: Engine,
    output: Path,
    takes: int = 64,
    device: torch.device | None = None,
    on_progress: OnProgress = ignore_progress,
) -> None:
    """`engine` generates the takes, and `device` fits the weights. `output` appears only once it is whole."""
    require_range("--takes", takes, 1, 4096)
    if not isinstance(engine, MossEngine):
        raise InputError(f"{engine.info.label} cannot be calibrated. Set precision to int8 or int4 instead.")
    if quantization.read(engine.folder) is not None:
        raise InputError(f"{engine.folder} is quantised already. Name the original model.")
    if output.exists():
        raise InputError(f"{output} exists. Delete it, or name another folder with --output.")
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        _require_space(engine, output.parent)
        (partial := output.with_name(f"{output.name}.{uuid.uuid4().hex[:8]}.part")).mkdir()
        try:
            with computing():
                _write(engine, partial, takes, device or engine.device, on_progress)
        except BaseException:
            shutil.rmtree(partial, ignore_errors=True)
            raise
        move(partial, output)  # if only this fails, the finished folder stays, and the message names it
    except (OSError, SafetensorError) as error:
        raise InputError(f"{output} cannot be written ({error}). Check the folder and its free space.") from None


def _require_space(engine: MossEngine, folder: Path) -> None:
    needed = sum(path.stat().st_size for path in engine.folder.glob("*.safetensors")) * 2 // 3
    if needed > (free := shutil.disk_usage(folder).free):
        raise InputError(f"{folder} has {free / 1e9:.1f} GB free, and this needs {needed / 1e9:.1f}. Free some space.")


def _write(engine: MossEngine, folder: Path, takes: int, device: torch.device, on_progress: OnProgress) -> None:
    inputs = backbone_inputs(engine, takes, on_progress)
    engine.main_module.evict(keep_in_ram=False)
    shard_of = {}
    for number, shard in enumerate(_shards(engine, inputs, device, on_progress), 1):
        name = f"model-{number:05}.safetensors"
        save_file(shard, folder / name)
        shard_of.update(dict.fromkeys(shard, name))
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shard_of}), "utf-8")
    for name in COPIED_FILES:
        if (engine.folder / name).is_file():
            shutil.copyfile(engine.folder / name, folder / name)
    quantization.write(folder, engine.info.name, sum(map(len, inputs)))


def _shards(
    engine: MossEngine, inputs: list[Tensor], device: torch.device, on_progress: OnProgress
) -> Iterator[dict[str, Tensor]]:
    backbone, untouched = engine.main_module.meta_module().backbone, set(engine.main_module.tensor_names)
    weights = Weights(
        engine.tensors, replace(engine.placement, device=device, lossless_fp16=False), prefix=backbone.prefix
    )
    for matrices in calibrate(weights, backbone.spec, inputs, on_progress):
        untouched -= matrices.keys()
        yield {f"{name}.{field}": t.clone() for name, m in matrices.items() for field, t in m._asdict().items()}
    shard: dict[str, Tensor] = {}
    for name in sorted(untouched):
        on_progress(Progress("calibrating", 1, 1))
        if sum(tensor.nbytes for tensor in shard.values()) > SHARD_BYTES:
            yield shard
            shard = {}
        shard[name] = engine.tensors.read(name)
    yield shard
