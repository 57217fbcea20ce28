"""Chooses the device, the precision and the attention kernel."""

import functools
import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from .errors import InputError
from .layers.attention import attention, flash_attention
from .layers.placement import Placement

AMPERE = 8


def find_device(name: str | torch.device) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        device = torch.device(name)
    except RuntimeError:
        raise InputError(f"device: {name!r} is not known. Use auto, cpu, mps or cuda:0.") from None
    if device.type == "cuda":
        if (device.index or 0) >= torch.cuda.device_count():
            raise InputError(f"device: there is no {device}; PyTorch sees {torch.cuda.device_count()} GPUs. Use auto.")
        return torch.device("cuda", torch.cuda.current_device() if device.index is None else device.index)
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise InputError("device: this machine has no mps. Use auto.")
    return device


def computes_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        if torch.version.hip:  # Radeon cards before RDNA 3 only emulate it
            return not torch.cuda.get_device_properties(device).gcnArchName.startswith(("gfx10", "gfx900", "gfx906"))
        return torch.cuda.get_device_capability(device)[0] >= AMPERE
    if device.type == "mps":
        return torch.backends.mps.is_macos_or_newer(14, 0)
    return True


def placements(device: torch.device, precision: str, attention_name: str) -> list[Placement]:
    """The ways to hold a model that `precision` allows, the preferred one first.

    None is float16: the backbones' activations overflow it.
    """
    native = computes_bfloat16(device)
    full = (torch.float32, torch.float32)
    half = (torch.bfloat16 if native else torch.float32, torch.bfloat16)
    if device.type == "mps" and not native:
        half = full  # it cannot even store bfloat16
    choices = {
        "float32": [full],
        "bfloat16": [half],
        "auto": [half] if native and device.type != "cpu" else [full, half],
    }
    if precision not in choices:
        raise InputError(f"precision: {precision!r} is not known. Use one of {', '.join(choices)}.")
    return [
        Placement(device, dtype, storage, _uses_flash(attention_name, device, dtype))
        for dtype, storage in choices[precision]
    ]


def decoder_placement(model: Placement, gpu_precision: str) -> Placement:
    halved = model.dtype == torch.bfloat16 and model.device.type != "cpu"
    dtype = getattr(torch, gpu_precision) if halved else torch.float32
    return Placement(model.device, dtype, dtype)


@contextmanager
def computing() -> Iterator[None]:
    """The torch settings of our calls, and of ours alone. cuDNN's attention plans again for every new length."""
    backends = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    with torch.inference_mode(), sdpa_kernel(backends):
        yield


def _uses_flash(name: str, device: torch.device, dtype: torch.dtype) -> bool:
    if name not in ("auto", "sdpa", "flash_attention_2"):
        raise InputError(f"attention: {name!r} is not known. Use auto, sdpa or flash_attention_2.")
    if name == "sdpa":
        return False
    obstacle = _flash_obstacle(device, dtype)
    if obstacle and name != "auto":
        raise InputError(f"attention: flash_attention_2 cannot run, because {obstacle}. Set attention to auto.")
    return obstacle is None


@functools.cache
def _flash_obstacle(device: torch.device, dtype: torch.dtype) -> str | None:
    if device.type != "cuda" or not computes_bfloat16(device):
        return "it needs an Ampere or newer card"
    if dtype.itemsize != 2:
        return "it needs 16-bit precision"
    if importlib.util.find_spec("flash_attn") is None:
        return "flash-attn is not installed"
    try:
        return None if _flash_agrees(device, dtype) else "flash-attn gives wrong results here"
    except Exception as error:  # a build for another torch or card fails in many ways
        return f"flash-attn fails here ({str(error).partition(chr(10))[0]})"


def _flash_agrees(device: torch.device, dtype: torch.dtype) -> bool:
    values = torch.randn(1, 12, 16, 128, generator=torch.Generator().manual_seed(0)).to(device, dtype)
    queries, keys, values = values[:, :8, :1].transpose(1, 2), values[:, 8:10], values[:, 10:]
    with computing():
        return torch.allclose(flash_attention(queries, keys, values), attention(queries, keys, values, None), atol=0.05)
