"""LoRA adapters in PEFT's format, and copies of models with the same changes made by hand."""

import json
import re

import torch
from safetensors.torch import load_file, save_file

from .folders import copy

MATRICES = r"(_proj|c_attn|c_fc|fc_in|fc_out|\blm_heads\.\d+|speech_head|llm_decoder)\.weight$"
TABLES = r"(emb_ext\.\d+|text_emb|speech_emb|speech_embedding|\.embed_tokens)\.weight$"
RANK = 4
ALPHA = 8


def weight_files(model):
    patterns = ("model*.safetensors", "pytorch_model.bin", "t3_*.safetensors", "llm.pt")
    return [path for pattern in patterns for path in sorted(model.glob(pattern))]


def read(path):
    tensors = load_file(path) if path.suffix == ".safetensors" else torch.load(path, weights_only=True)
    return {name: tensor.clone() for name, tensor in tensors.items()}


def weights_of(model):
    return {name: tensor for path in weight_files(model) for name, tensor in read(path).items()}


def write_adapter(folder, tensors, **config):
    folder.mkdir(parents=True, exist_ok=True)
    settings = {"peft_type": "LORA", "r": RANK, "lora_alpha": ALPHA, "base_model_name_or_path": None, **config}
    (folder / "adapter_config.json").write_text(json.dumps(settings))
    named = {f"base_model.model.{name}": tensor.contiguous() for name, tensor in tensors.items()}
    save_file(named, folder / "adapter_model.safetensors")
    return folder


def trained(model, targets=MATRICES, seed=0, wrapped="", unused=()):
    """Random factors for the matrices that match `targets`, and the product that each adds to its matrix.

    The values are small multiples of a power of two, so that every product is exact in any order of summing.
    """
    generator = torch.Generator().manual_seed(seed)
    factors, products = {}, {}
    for name, weight in weights_of(model).items():
        if not re.search(targets, name) or not name.startswith(wrapped) or name.startswith(unused):
            continue
        is_table = bool(re.search(TABLES, name))
        is_transposed = is_table or name.startswith("tfmr.h.")
        outputs, inputs = weight.shape[::-1] if is_transposed else weight.shape
        down = torch.randint(-2, 3, (RANK, inputs), generator=generator) / 16
        up = torch.randint(-2, 3, (outputs, RANK), generator=generator) / 16
        module = name.removeprefix(wrapped).removesuffix(".weight")
        for side, factor in (("A", down), ("B", up)):
            factors[f"{module}.lora_embedding_{side}" if is_table else f"{module}.lora_{side}.weight"] = factor
        products[name] = (up @ down).T if is_transposed else up @ down
    return factors, products


def merged_by_hand(model, folder, *scaled_products):
    """Each of `scaled_products` is a factor and a mapping from names to what is added."""
    copy(model, folder)
    for path in weight_files(folder):
        tensors = read(path)
        for name, tensor in tensors.items():
            total = tensor.float()
            for scale, products in scaled_products:
                total = total + scale * products.get(name, 0)
            tensors[name] = total.to(tensor.dtype)
        (save_file if path.suffix == ".safetensors" else torch.save)(tensors, path)
    return folder
