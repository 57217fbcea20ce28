"""Chooses the device, the precision and the attention kernel."""

import functools
import importlib.util
from dataclasses import replace

import torch

from ..core.errors import InputError
from ..core.messages import Field, Message
from ..core.types import KV_CACHES, PRECISIONS
from ..kernels import selection
from ..kernels.placement import QUANTIZED, Placement
from ..kernels.torch_products import FbgemmFp16Linear
from ..layers.attention import attention, flash_attention
from ..layers.cache import CacheShape, KVCache
from .computing import computing

AMPERE = 8  # the first compute capability with bfloat16
RADEONS_WITHOUT_BFLOAT16 = ("gfx10", "gfx900", "gfx906")  # these only emulate it
ATTENTIONS = ("auto", "sdpa", "flash_attention_2")


def find_device(name: str | torch.device) -> torch.device:
    """Turn a device's name, or "auto", into a device that this machine has."""
    if name == "auto":
        name = _fastest_device_type()
    try:
        device = torch.device(name)
    except RuntimeError:
        raise InputError(Message("{device}: {name!r} is not known. Use auto, cpu, mps or cuda:0.", name=name)) from None
    if device.type == "cuda":
        return _find_card(device)
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise InputError(Message("{device}: this machine has no mps. Use auto."))
    return device


def computes_bfloat16(device: torch.device) -> bool:
    """Whether the hardware has bfloat16 arithmetic of its own."""
    if device.type == "cuda" and torch.version.hip:
        return not torch.cuda.get_device_properties(device).gcnArchName.startswith(RADEONS_WITHOUT_BFLOAT16)
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= AMPERE
    if device.type == "mps":
        return torch.backends.mps.is_macos_or_newer(14, 0)
    return hasattr(torch.cpu, "_is_avx512_bf16_supported") and torch.cpu._is_avx512_bf16_supported()


def placements(device: torch.device, precision: str, attention_name: str, kv_cache: str = "auto") -> list[Placement]:
    """The ways to hold a model that `precision` allows, from the most exact to the smallest.

    None of them computes in float16, because the backbones' activations overflow it.
    """
    _require_choice("precision", precision, PRECISIONS)
    _require_choice("kv_cache", kv_cache, KV_CACHES)
    _require_choice("attention", attention_name, ATTENTIONS)
    has_bfloat16 = computes_bfloat16(device)
    lossless_fp16 = device.type == "cpu" and selection.works(FbgemmFp16Linear, torch.bfloat16, device)

    allowed = []
    for storage in _storages(device, precision):
        bf16_inputs = has_bfloat16 and storage != "float32"
        dtype = torch.bfloat16 if bf16_inputs else torch.float32
        if device.type == "cpu":
            dtype = _cpu_dtype(storage, has_bfloat16, lossless_fp16)
        placement = Placement(
            device,
            dtype,
            storage,
            flash=_uses_flash(attention_name, device, dtype),
            int8_cache=kv_cache == "int8",
            lossless_fp16=lossless_fp16,
            bf16_inputs=bf16_inputs,
        )
        allowed.append(placement)
    return allowed


def decoder_placement(model: Placement, gpu_precision: str) -> Placement:
    """How a codec's decoder is held beside a model. `gpu_precision` is the narrowest that the codec bears."""
    exact = model.in_float32()
    if "float32" in (model.storage, gpu_precision):
        return exact
    if model.device.type == "cpu" and model.bf16_inputs:
        return replace(exact, storage="bfloat16", bf16_inputs=True, large_batch=True)
    if model.device.type == "cpu" and not model.lossless_fp16:
        return exact
    if model.bf16_inputs:
        return replace(exact, dtype=getattr(torch, gpu_precision), storage=gpu_precision)
    return replace(exact, storage="float16")


def holds_int8_cache(placement: Placement) -> bool:
    """Whether the device can write an entry into an int8 KV cache and read it back."""
    entry = torch.linspace(-1, 1, 32, device="cpu")[None, None]
    try:
        cache = KVCache(CacheShape(1, 1, 32, placement.dtype, int8=True), 1, 2, placement.device)
        slot = torch.zeros(1, dtype=torch.long, device=placement.device)
        written = entry.to(placement.device, placement.dtype)
        cache.write(0, (slot, slice(None), slot), written, written)
        keys, _ = cache.read(0, (slice(None), slice(None), 0))
        return torch.allclose(keys.float().cpu(), entry, atol=0.02)
    except (RuntimeError, TypeError):
        return False


def _fastest_device_type() -> str:
    if torch.cuda.is_available():
        return "cuda"
    if torch.backends.mps.is_available():
        return "mps"
    return "cpu"


def _find_card(device: torch.device) -> torch.device:
    count = torch.cuda.device_count()
    if (device.index or 0) >= count:
        raise InputError(
            Message("{device}: there is no {card}; PyTorch counts {count}. Use auto.", card=device, count=count)
        )
    if device.index is None:
        return torch.device("cuda", torch.cuda.current_device())
    return device


def _require_choice(field: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(
            Message(
                "{input}: {value!r} is not known. Use one of {choices}.",
                input=Field(field),
                value=value,
                choices=", ".join(choices),
            )
        )


def _storages(device: torch.device, precision: str) -> list[str]:
    if device.type == "mps" and not computes_bfloat16(device):
        return ["float32"]  # before macOS 14, MPS cannot even store bfloat16
    if precision != "auto":
        return [precision]
    if device.type == "cpu":
        return ["float32", "bfloat16", *QUANTIZED]
    # The checkpoints are in bfloat16, so float32 weights would add nothing, even on a card that computes in float32.
    return ["bfloat16", *QUANTIZED]


def _cpu_dtype(storage: str, has_bfloat16: bool, lossless_fp16: bool) -> torch.dtype:
    """A CPU's small operators are fastest in float32, and its quantised kernels convert their input anyway."""
    if storage == "bfloat16" and (has_bfloat16 or not lossless_fp16):
        return torch.bfloat16
    return torch.float32


def _uses_flash(attention_name: str, device: torch.device, dtype: torch.dtype) -> bool:
    if attention_name == "sdpa":
        return False
    obstacle = _flash_obstacle(device, dtype)
    if obstacle and attention_name != "auto":
        raise InputError(
            Message(
                "{attention}: flash_attention_2 cannot run, because {obstacle}. Set {attention} to auto.",
                obstacle=obstacle,
            )
        )
    return obstacle is None


@functools.cache
def _flash_obstacle(device: torch.device, dtype: torch.dtype) -> str | None:
    """Why flash-attn cannot be used, or None if it can."""
    if device.type != "cuda" or not computes_bfloat16(device):
        return "it needs an Ampere or newer card"
    if dtype.itemsize != 2:
        return "it needs 16-bit precision"
    if importlib.util.find_spec("flash_attn") is None:
        return "flash-attn is not installed"
    try:
        return None if _flash_agrees(device, dtype) else "flash-attn gives wrong results here"
    except Exception as error:  # a build for another torch or card fails in many ways
        first_line = str(error).partition("\n")[0]
        return f"flash-attn fails here ({first_line})"


def _flash_agrees(device: torch.device, dtype: torch.dtype) -> bool:
    """Compare flash-attn with plain attention on one step with 8 query heads and 2 KV heads."""
    heads = torch.randn(1, 12, 16, 128, generator=torch.Generator().manual_seed(0)).to(device, dtype)
    queries = heads[:, :8, :1].transpose(1, 2)
    keys = heads[:, 8:10]
    values = heads[:, 10:]
    with computing():
        return torch.allclose(flash_attention(queries, keys, values), attention(queries, keys, values, None), atol=0.05)
