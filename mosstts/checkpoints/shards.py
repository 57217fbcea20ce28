"""Weights that are split over several files and listed in an index."""

import re
from pathlib import Path

from .config import Config


def index_path(weights: Path) -> Path:
    return weights.with_name(f"{weights.name}.index.json")


def read_index(weights: Path, unused: tuple[str, ...] = ()) -> list[Path]:
    """The shards that stand for `weights`, without those that hold only `unused` tensors."""
    shard_of = Config.read(index_path(weights)).section("weight_map")
    names = sorted({shard_of.text(tensor) for tensor in shard_of.values if not tensor.startswith(unused)})
    for name in names:
        if not re.fullmatch(r"\w[\w.-]*\.safetensors", name):
            raise shard_of.refuse(f"{name!r} is not the name of a shard in the same folder")
    return [weights.with_name(name) for name in names]
