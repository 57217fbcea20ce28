"""Model folders for tests: edited copies of tiny ones, and hollow ones of real size."""

import gzip
import json
import math
import shutil

from safetensors.torch import load_file, save_file

from .paths import real_checkpoints


def copy(source, target):
    shutil.copytree(source, target, copy_function=shutil.copyfile)
    target.chmod(0o755)
    return target


def edit_config(folder, change):
    config = json.loads((folder / "config.json").read_text("utf-8"))
    change(config)
    (folder / "config.json").write_text(json.dumps(config))


def edit_tensors(folder, change):
    tensors = load_file(folder / "model.safetensors")
    tensors = {name: tensor.clone() for name, tensor in tensors.items()}
    change(tensors)
    save_file(tensors, folder / "model.safetensors")


def hollow(name, folder):
    """The real repository's configs, tokenizer, tensor names and shapes. The weights are a hole in a sparse file."""
    source = real_checkpoints() / name
    folder.mkdir(parents=True)
    for path in [real_checkpoints() / "tokenizer" / "tokenizer.json.gz", *source.iterdir()]:
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        (folder / path.name.removesuffix(".gz").replace(".reconstructed", "")).write_bytes(data)
    shapes = json.loads((source / "tensors.json").read_text())
    index = folder / "model.safetensors.index.json"
    shard_of = (
        json.loads(index.read_text())["weight_map"] if index.exists() else dict.fromkeys(shapes, "model.safetensors")
    )
    for shard in set(shard_of.values()):
        _write_hollow(folder / shard, {tensor: shapes[tensor] for tensor in shapes if shard_of[tensor] == shard})
    return shapes


def _write_hollow(path, shapes):
    header, end = {}, 0
    for name, shape in shapes.items():
        start, end = end, end + 2 * math.prod(shape)
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
    encoded = json.dumps(header).encode()
    with path.open("wb") as file:
        file.write(len(encoded).to_bytes(8, "little") + encoded)
        file.truncate(8 + len(encoded) + end)
