"""Chooses the device, the precision and the attention kernel."""

import functools
import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from ..core.errors import GenerationError, InputError
from ..core.types import KV_CACHES, PRECISIONS
from ..kernels import selection
from ..kernels.placement import QUANTIZED, Placement
from ..kernels.torch_products import FbgemmFp16Linear
from ..layers.attention import attention, flash_attention
from ..layers.cache import CacheShape, KVCache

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
    return getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()


def placements(device: torch.device, precision: str, attention_name: str, kv_cache: str = "auto") -> list[Placement]:
    """The ways to hold a model that `precision` allows, the preferred one first.

    None is float16: the backbones' activations overflow it.
    """
    if precision not in PRECISIONS:
        raise InputError(f"precision: {precision!r} is not known. Use one of {', '.join(PRECISIONS)}.")
    if kv_cache not in KV_CACHES:
        raise InputError(f"kv_cache: {kv_cache!r} is not known. Use one of {', '.join(KV_CACHES)}.")
    native, on_cpu = computes_bfloat16(device), device.type == "cpu"
    lossless_fp16 = on_cpu and selection.works(FbgemmFp16Linear, torch.bfloat16, device)
    storages = [precision]
    if precision == "auto":
        storages = ["bfloat16", *QUANTIZED] if native and not on_cpu else ["float32", "bfloat16", *QUANTIZED]
    if device.type == "mps" and not native:
        storages = ["float32"]  # it cannot even store bfloat16

    def placement(storage: str) -> Placement:
        # A CPU's small operators are fastest in float32, and its quantised kernels convert anyway.
        narrow = storage == "bfloat16" and (native or not lossless_fp16) if on_cpu else native and storage != "float32"
        dtype = torch.bfloat16 if narrow else torch.float32
        flash = _uses_flash(attention_name, device, dtype)
        bf16_inputs = native and storage != "float32"
        return Placement(device, dtype, storage, flash, kv_cache == "int8", lossless_fp16, bf16_inputs)

    return [placement(storage) for storage in storages]


def decoder_placement(model: Placement, gpu_precision: str) -> Placement:
    """`gpu_precision` is the narrowest that the codec bears."""
    exact = model.in_float32()
    if model.storage == "float32" or gpu_precision == "float32":
        return exact
    if model.device.type != "cpu":
        dtype = getattr(torch, gpu_precision) if model.bf16_inputs else torch.float32
        return replace(exact, dtype=dtype, storage=gpu_precision if model.bf16_inputs else "float16")
    if model.bf16_inputs:
        return replace(exact, storage="bfloat16", bf16_inputs=True, large_batch=True)
    return replace(exact, storage="float16") if model.lossless_fp16 else exact


def holds_int8_cache(placement: Placement) -> bool:
    entry = torch.linspace(-1, 1, 32, device="cpu")[None, None]
    try:
        cache = KVCache(CacheShape(1, 1, 32, placement.dtype, int8=True), 1, 2, placement.device)
        slot = torch.zeros(1, dtype=torch.long, device=placement.device)
        cache.write(0, (slot, slice(None), slot), *[entry.to(placement.device, placement.dtype)] * 2)
        return torch.allclose(cache.read(0, (slice(None), slice(None), 0))[0].float().cpu(), entry, atol=0.02)
    except (RuntimeError, TypeError):
        return False


@contextmanager
def computing() -> Iterator[None]:
    """The torch settings of our calls, and of ours alone. cuDNN's attention plans again for every new length."""
    backends = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    # ComfyUI's --fast turns this on, and the float16 decoder cannot afford it.
    matmul = torch.backends.cuda.matmul
    sums_in_float16, matmul.allow_fp16_accumulation = matmul.allow_fp16_accumulation, False
    try:
        with torch.inference_mode(), sdpa_kernel(backends):
            yield
    except (RuntimeError, MemoryError) as error:
        if is_out_of_memory(error):
            raise GenerationError.out_of_memory("lower precision") from error
        raise
    finally:
        matmul.allow_fp16_accumulation = sums_in_float16


def is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA's has a type of its own."""
    signs = ("out of memory", "can't allocate memory", "not enough memory")
    is_runtime = isinstance(error, RuntimeError) and any(sign in str(error).lower() for sign in signs)
    return is_runtime or isinstance(error, torch.OutOfMemoryError | MemoryError)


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
