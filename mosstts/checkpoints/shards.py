"""Weights that are split over several files, the shards, which an index file lists."""

import re
from pathlib import Path

from .config import Config

SHARD_NAME = re.compile(r"\w[\w.-]*\.safetensors")


def index_path(weights: Path) -> Path:
    return weights.with_name(f"{weights.name}.index.json")


def shard_paths(weights: Path, unused: tuple[str, ...] = ()) -> list[Path]:
    """Return the files that hold `weights`: the shards that its index lists, or else the file itself.

    A shard is left out if all of its tensors start with one of the `unused` prefixes.
    """
    index = index_path(weights)
    if not index.is_file():
        return [weights]
    weight_map = Config.read(index).section("weight_map")
    names = {weight_map.text(tensor) for tensor in weight_map.values if not tensor.startswith(unused)}
    if not names:
        raise weight_map.refuse("it lists no tensors")
    for name in names:
        if not SHARD_NAME.fullmatch(name):
            raise weight_map.refuse(f"{name!r} is not the name of a shard in the same folder")
    return [weights.with_name(name) for name in sorted(names)]
