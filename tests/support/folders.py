"""Model folders for tests: edited copies of tiny ones, and hollow ones of real size."""

import gzip
import json
import math
import shutil

import torch
from safetensors.torch import load_file, save_file

from mosstts.engine import catalog

from . import s3_checkpoints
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
    if catalog.find(name) and catalog.find(name).name in s3_checkpoints.NAMES:
        return _hollow_s3(catalog.find(name).name, folder)
    source, shapes = real_checkpoints() / name, {}
    for path in [real_checkpoints() / "tokenizer" / "tokenizer.json.gz", *source.rglob("*.*")]:
        inside = path.parent.relative_to(source) if path.is_relative_to(source) else ""
        if not path.is_relative_to(source) and (source / "model_index.json").exists():
            inside = "tokenizer"
        (folder / inside).mkdir(parents=True, exist_ok=True)
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        (folder / inside / path.name.removesuffix(".gz").replace(".reconstructed", "")).write_bytes(data)
    listed = json.loads((source / "files.json").read_text())["files"]
    for path in folder.rglob("tensors.json"):
        names = [folder / name for name in listed if (folder / name).parent == path.parent]
        shapes[path.parent.relative_to(folder).as_posix()] = _write_weights(path, names)
    return shapes


def hollow_store(folder):
    """A models folder in which `load` finds every official model and codec by name."""
    for entry in (*catalog.MODELS, *catalog.CODECS):
        if entry.repository:
            hollow(entry.repository.name, folder / entry.repository.folder_name)
    return folder


def _hollow_s3(name, folder):
    s3_checkpoints.write_real_settings(name, folder, real_checkpoints())
    files = s3_checkpoints.real_shapes(name, real_checkpoints())
    for file, shapes in files.items():
        if file.endswith(".pt"):
            torch.save({tensor: torch.zeros(()).expand(shape) for tensor, shape in shapes.items()}, folder / file)
        else:
            _write_hollow(folder / file, shapes, in_float32=True)
    if "ve.safetensors" in files:
        s3_checkpoints.write_built_in_voice(files, folder, 10)
    return files


def _write_weights(listing, files):
    folder, shapes = listing.parent, json.loads(listing.read_text())
    if pickle := next((path for path in files if path.suffix in (".bin", ".pth")), None):
        dtype = torch.float32 if pickle.suffix == ".pth" else torch.bfloat16
        tensors = {name: torch.zeros(1, dtype=dtype).expand(shape) for name, shape in shapes.items()}
        sizes = json.loads((folder / "config.json").read_text())
        torch.save(
            {"state_dict": tensors, "metadata": {"kwargs": sizes}} if pickle.suffix == ".pth" else tensors, pickle
        )
        return shapes
    index = folder / "model.safetensors.index.json"
    single = next((path.name for path in files if path.name.endswith("model.safetensors")), "model.safetensors")
    shard_of = json.loads(index.read_text())["weight_map"] if index.exists() else dict.fromkeys(shapes, single)
    for shard in set(shard_of.values()):
        _write_hollow(folder / shard, {tensor: shapes[tensor] for tensor in shapes if shard_of[tensor] == shard})
    return shapes


def _write_hollow(path, shapes, in_float32=False):
    is_codec = any(name.startswith(("quantizer.", "encoder.", "decoder.")) for name in shapes)
    dtype, itemsize = ("F32", 4) if in_float32 or is_codec or path.name.startswith("diffusion") else ("BF16", 2)
    header, end = {}, 0
    for name, shape in shapes.items():
        start, end = end, end + itemsize * math.prod(shape)
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
    encoded = json.dumps(header).encode()
    encoded += b" " * (-len(encoded) % 8)
    with path.open("wb") as file:
        file.write(len(encoded).to_bytes(8, "little") + encoded)
        file.truncate(8 + len(encoded) + end)
