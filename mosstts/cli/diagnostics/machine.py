"""The report of `mosstts doctor`: what this machine has, and which models fit it.

Nothing here uses the network or shows a secret.
"""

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
from ...engine.model_info import ModelInfo
from ...kernels import selection
from ...kernels.cpu import probe as cpu_probe
from ...kernels.cuda import probe
from ...kernels.placement import SETTING, Placement, chosen_kernels
from ...models import sizing
from ...runtime.device import placements
from ...runtime.memory import free_bytes

PACKAGES = """numpy scipy av tokenizers sentencepiece safetensors huggingface_hub aiohttp transformers unicode-rbnf
    pypinyin markdown-it-py llvmlite flash-attn onnxruntime resemble-perth"""
SETTINGS = ("HF_ENDPOINT", "HF_TOKEN", "MOSSTTS_API_KEY", SETTING, "PYTORCH_CUDA_ALLOC_CONF")
GIB = 2**30


def describe(device: torch.device) -> Iterator[str]:
    """The lines of the report."""
    allowed = placements(device, "auto", "auto")
    capacity = free_bytes(device)
    attention = "flash_attention_2" if allowed[0].flash else "sdpa"
    yield from _software()
    yield from _processors()
    yield f"Device: {device}, {capacity / GIB:.1f} GiB free, {attention}"
    yield from _kernels(allowed)
    yield from _environment()
    yield ""
    for model in catalog.MODELS:
        yield f"{model.name:16} {_fit(model, allowed, capacity):46} {_presence(model)}"


def _software() -> Iterator[str]:
    versions = [f"{name} {_version(name)}" for name in PACKAGES.split()]
    yield f"mosstts {__version__}, Python {platform.python_version()}, {platform.platform()}"
    yield f"torch {torch.__version__}, {', '.join(versions)}"


def _processors() -> Iterator[str]:
    ram = psutil.virtual_memory()
    yield (
        f"CPU: {torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads, "
        f"{ram.available / GIB:.1f} of {ram.total / GIB:.1f} GiB free"
    )
    for index in range(torch.cuda.device_count()):
        card = torch.cuda.get_device_properties(index)
        yield f"cuda:{index}: {card.name}, capability {card.major}.{card.minor}, {card.total_memory / GIB:.1f} GiB"


def _environment() -> Iterator[str]:
    """Only the variables' names are shown, because some hold secrets."""
    names = [name for name in SETTINGS if os.environ.get(name)]
    yield f"Set in the environment: {', '.join(names) or 'nothing of ours'}"
    if chosen_kernels() not in ("", "torch"):
        yield f"{SETTING} is ignored. Its only value is torch."
    for kind in ("models", "voices", "resume", "kernels"):
        yield f"Folder for {kind}: {_folder(default_folder(kind))}"


def _version(name: str) -> str:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return "absent"


def _kernels(allowed: list[Placement]) -> Iterator[str]:
    names = [f"{placement.storage} {selection.kernel_name(placement)}" for placement in allowed]
    yield f"Kernels: {', '.join(names)}"
    smallest = allowed[-1]
    if smallest.device.type == "cpu" and cpu_probe.obstacle():
        yield f"Our CPU kernels are off, so PyTorch's slower ones run: {cpu_probe.obstacle()}"
    if smallest.device.type != "cuda":
        return
    obstacle = probe.obstacle(smallest.device, smallest.dtype)
    if obstacle:
        yield f"Our CUDA kernels are off, so PyTorch's slower ones run: {obstacle}"


def _folder(path: Path) -> str:
    """The path without the user's name, and the room on its disk. The folder may not exist yet."""
    shown = str(path).replace(str(Path.home()), "~")
    existing = path.absolute()
    # `Path.exists` raises inside a folder that may not be entered.
    while not os.access(existing, os.F_OK) and existing != existing.parent:
        existing = existing.parent
    if not existing.is_dir():
        return f"{shown} (NOT A FOLDER)"
    if not os.access(existing, os.W_OK):
        return f"{shown} (READ-ONLY)"
    return f"{shown} ({shutil.disk_usage(existing).free / 1e9:.0f} GB free)"


def _fit(model: ModelInfo, allowed: list[Placement], capacity: int) -> str:
    """What the memory plan would choose for the model."""
    chosen = sizing.best_estimate(model, allowed, capacity)
    if chosen is None:
        return f"does not fit ({sizing.estimate(model, allowed[-1]).least / GIB:.1f} GiB at least)"
    storage = chosen.placement.storage
    if chosen.together <= capacity:
        return f"fits in {storage} ({chosen.together / GIB:.1f} GiB)"
    return f"fits in {storage}, tightly ({chosen.least / GIB:.1f} to {chosen.together / GIB:.1f} GiB)"


def _presence(model: ModelInfo) -> str:
    repositories = [entry.repository for entry in (model, model.codec) if entry and entry.repository]
    store = Store.default()
    return "ready" if all(store.find(repository) for repository in repositories) else "not downloaded"
