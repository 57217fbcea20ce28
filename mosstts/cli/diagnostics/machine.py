"""What this machine has, and which models fit it. Nothing here uses the network or shows a secret."""

import os
import platform
import shutil
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

import psutil
import torch

from ... import __version__
from ...checkpoints.store import Store
from ...core.storage import default_folder
from ...engine import catalog
from ...kernels import selection
from ...kernels.cuda import probe as cuda_probe
from ...kernels.placement import Placement
from ...models.local_engine import CACHE_BYTES, WORKING_BYTES
from ...runtime import device as hardware
from ...runtime.memory import free_bytes

PACKAGES = """numpy scipy av tokenizers sentencepiece safetensors huggingface_hub aiohttp transformers unicode-rbnf
    pypinyin markdown-it-py flash-attn"""
SETTINGS = ("HF_ENDPOINT", "HF_TOKEN", "MOSSTTS_API_KEY", "MOSSTTS_KERNELS", "PYTORCH_CUDA_ALLOC_CONF")
GIB = 2**30


def describe(device: torch.device) -> Iterator[str]:
    memory = psutil.virtual_memory()
    yield f"mosstts {__version__}, Python {platform.python_version()}, {platform.platform()}"
    yield f"torch {torch.__version__}, {', '.join(f'{name} {_version(name)}' for name in PACKAGES.split())}"
    yield (
        f"CPU: {torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads, "
        f"{memory.available / GIB:.1f} of {memory.total / GIB:.1f} GiB free"
    )
    for number in range(torch.cuda.device_count()):
        card = torch.cuda.get_device_properties(number)
        yield f"cuda:{number}: {card.name}, capability {card.major}.{card.minor}, {card.total_memory / GIB:.1f} GiB"
    placements = hardware.placements(device, "auto", "auto")
    attention = "flash_attention_2" if placements[0].flash else "sdpa"
    yield f"Device: {device}, {free_bytes(device) / GIB:.1f} GiB free, {attention}"
    yield f"Kernels: {', '.join(map(_kernel, placements))}"
    if device.type == "cuda" and (obstacle := cuda_probe.obstacle(device, placements[-1].dtype)):
        yield f"Our CUDA kernels are off, so PyTorch's slower ones run: {obstacle}"
    yield f"Set in the environment: {', '.join(name for name in SETTINGS if os.environ.get(name)) or 'nothing of ours'}"
    for kind in ("models", "voices", "resume"):
        yield f"Folder for {kind}: {_folder(default_folder(kind))}"
    yield ""
    for model in catalog.MODELS:
        yield f"{model.name:16} {_best_precision(model, placements, free_bytes(device)):34} {_presence(model)}"


def _version(name: str) -> str:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return "absent"


def _kernel(placement: Placement) -> str:
    return f"{placement.storage} {selection.kernel_name(placement)}"


def _folder(path: Path) -> str:
    existing = next(folder for folder in (path.absolute(), *path.absolute().parents) if folder.exists())
    state = f"{shutil.disk_usage(existing).free / 1e9:.0f} GB free" if os.access(existing, os.W_OK) else "READ-ONLY"
    return f"{str(path).replace(str(Path.home()), '~')} ({state})"


def _best_precision(model: catalog.ModelInfo, placements: list[Placement], free: int) -> str:
    for placement in placements:
        half, int8, int4 = model.weights_gib
        # The diffusion model alone is stored in float32.
        full = half if placement.lossless_fp16 and model.codec else 2 * half
        needed = {"float32": full, "bfloat16": half, "int8": int8, "int4": int4}[placement.storage]
        if needed * GIB + WORKING_BYTES + min(CACHE_BYTES, needed * GIB / 8) <= free:
            return f"fits in {placement.storage} ({needed:.1f} GiB)"
    return f"does not fit ({needed:.1f} GiB at least)"


def _presence(model: catalog.ModelInfo) -> str:
    needed = filter(None, (model.repository, model.codec.repository if model.codec else None))
    return "not downloaded" if any(Store.default().find(repository) is None for repository in needed) else "ready"
