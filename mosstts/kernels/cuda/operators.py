"""The kernels as torch operators, so that a dispatch mode sees them like any other.

Each operator writes into an `out` that its caller made, and allocates nothing. The functions here check every shape,
because a kernel trusts its pointers.
"""

import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .. import sampling, wide_sampling
from ..linear import Activation, gelu_tanh
from ..quantized import Int4, Int8, Matrix
from . import driver
from .driver import Kernel

# A process may hold two copies of this package, the pack's and an installed one, and a namespace has one owner.
NAMESPACE = f"mosstts_{zlib.crc32(__name__.encode()):08x}"
DTYPES = (torch.bfloat16, torch.float32)
ACTIVATION_KINDS: dict[Activation | None, int] = {None: 0, F.silu: 1, gelu_tanh: 2}
MAX_NORM_WIDTH = 8192
MAX_CHOICES = 2048
MAX_HEAD_SIZE = 256
MAX_QUERY_GROUP = 8
MAX_SPLITS = 16
WIDE_SAMPLING_THREADS = 256

_library = torch.library.Library(NAMESPACE, "DEF")


def _operator(schema: str) -> Callable[[Callable[..., Tensor]], Any]:
    def register(function: Callable[..., Tensor]) -> Any:
        name = schema.partition("(")[0]
        _library.define(f"{schema} -> Tensor(out!)")
        _library.impl(name, function, "CompositeExplicitAutograd")
        return getattr(getattr(torch.ops, NAMESPACE), name).default

    return register


def linear(
    x: Tensor,
    matrix: Matrix,
    bias: Tensor | None = None,
    activation: Activation | None = None,
    gated: bool = False,
    residual: Tensor | None = None,
) -> Tensor:
    """activation(x @ matrix.T + bias) + residual. A 16-bit matrix is float16 where `x` is float32."""
    rows, inputs = matrix.shape
    out = x.new_empty(*x.shape[:-1], rows // 2 if gated else rows)
    _require(x, (*x.shape[:-1], inputs), x.dtype)
    _require(bias, (rows,), x.dtype)
    _require(residual, out.shape, x.dtype)
    scales = None
    middles = None
    if isinstance(matrix, Int4):
        weights, scales, middles = matrix
        _require(weights, (rows, inputs // 2), torch.uint8)
        _require(scales, (rows, inputs // 32), torch.bfloat16)
        _require(middles, (rows, inputs // 32), torch.bfloat16)
    elif isinstance(matrix, Int8):
        weights, scales = matrix
        _require(weights, (rows, inputs), torch.int8)
        _require(scales, (rows,), torch.bfloat16)
    else:
        weights = matrix
        _require(weights, (rows, inputs), half_dtype(x.dtype))
    if weights.stride(0) * weights.itemsize % 16:
        raise ValueError(f"a matrix row of {inputs} weights is not whole chunks of 16 bytes")
    return _linear(x, weights, scales, middles, bias, residual, ACTIVATION_KINDS[activation], gated, out)


def half_dtype(dtype: torch.dtype) -> torch.dtype:
    """The type in which the tensor cores multiply activations of `dtype`."""
    return torch.float16 if dtype == torch.float32 else torch.bfloat16


@_operator(
    "linear(Tensor x, Tensor weights, Tensor? scales, Tensor? middles, Tensor? bias, Tensor? residual, "
    "int activation, bool gated, Tensor(out!) out)"
)
def _linear(
    x: Tensor,
    weights: Tensor,
    scales: Tensor | None,
    middles: Tensor | None,
    bias: Tensor | None,
    residual: Tensor | None,
    activation: int,
    gated: bool,
    out: Tensor,
) -> Tensor:
    inputs = x.shape[-1]
    batch = x.numel() // inputs
    row_bytes = weights.shape[1] * weights.itemsize
    batch_tiles = min(4, _power_of_two(math.ceil(batch / 8)))
    warps, chunks_ahead = linear_tuning(len(weights), row_bytes, 8 * row_bytes // inputs)
    kernel = Kernel.of(
        "linear", x.dtype, BITS=8 * row_bytes // inputs, BATCH_TILES=batch_tiles, WARPS=warps, CHUNKS_AHEAD=chunks_ahead
    )
    # Blocks of the same weight rows are neighbours, so a long prompt reads those from the L2 cache.
    grid = (math.ceil(batch / (8 * batch_tiles)), math.ceil(len(weights) / 16), 1)
    tensors = (x, weights, scales, middles, bias, residual, out)
    driver.launch(kernel, x.device, grid, 32 * warps, *tensors, batch, inputs, out.shape[-1], activation, gated)
    return out


def linear_tuning(rows: int, row_bytes: int, bits: int) -> tuple[int, int]:
    """The warps of a block, and how many loads each lane has under way."""
    return (8 if rows <= 4096 else 4), (2 if bits == 4 else 4)


def takes_norm(width: int) -> bool:
    return width % 8 == 0 and width <= MAX_NORM_WIDTH


def norm(x: Tensor, gain: Tensor, bias: Tensor | None, eps: float) -> Tensor:
    """RMS norm over the last axis or, with a bias, layer norm."""
    _require(x, (*x.shape[:-1], len(gain)), gain.dtype)
    _require(gain, gain.shape, x.dtype)
    _require(bias, gain.shape, x.dtype)
    if not takes_norm(len(gain)):
        raise ValueError(f"the norm kernel cannot take a width of {len(gain)}")
    return _norm(x, gain, bias, eps, x.new_empty(x.shape))


@_operator("norm(Tensor x, Tensor gain, Tensor? bias, float eps, Tensor(out!) out)")
def _norm(x: Tensor, gain: Tensor, bias: Tensor | None, eps: float, out: Tensor) -> Tensor:
    width = len(gain)
    threads = 32 * math.ceil(width / (8 * 32))
    driver.launch(
        Kernel.of("normalize", x.dtype), x.device, (x.numel() // width, 1, 1), threads, x, gain, bias, out, width, eps
    )
    return out


def embed(tables: Tensor, codes: Tensor, text: Tensor) -> Tensor:
    """`text` [batch, width], plus the rows of `tables` [codebooks, codes, width] that `codes` name."""
    batch, codebooks = codes.shape
    _require(tables[:codebooks], (codebooks, *tables.shape[1:]), text.dtype)
    _require(codes, codes.shape, torch.long)
    _require(text, (batch, tables.shape[2]), tables.dtype)
    return _embed(tables, codes, text, text.new_empty(text.shape))


@_operator("embed(Tensor tables, Tensor codes, Tensor text, Tensor(out!) out)")
def _embed(tables: Tensor, codes: Tensor, text: Tensor, out: Tensor) -> Tensor:
    batch, codebooks = codes.shape
    _, table_rows, width = tables.shape
    kernel = Kernel.of("embed", text.dtype)
    grid = (math.ceil(width / 128), batch, 1)
    driver.launch(kernel, text.device, grid, 128, tables, codes, text, out, codebooks, table_rows, width)
    return out


def sample(logits: Tensor, uniforms: Tensor, repeated: Tensor | None, settings: sampling.Settings) -> Tensor:
    """What `sampling.draw` gives. The tensors may be slices, but for their last axis."""
    batch, channels, choices = logits.shape
    _require(logits, logits.shape, logits.dtype, sliced=True)
    _require(uniforms, (batch, channels), torch.float32, sliced=True)
    _require(repeated, logits.shape, torch.bool, sliced=True)
    for setting, dtype in zip(settings, sampling.SETTING_DTYPES, strict=True):
        _require(setting, (batch, 1, 1), dtype)
    if choices > MAX_CHOICES:
        raise ValueError(f"the sampling kernel cannot take {choices} choices")
    return _sample(logits, uniforms, repeated, list(settings), logits.new_empty(batch, channels, dtype=torch.long))


@_operator("sample(Tensor logits, Tensor uniforms, Tensor? repeated, Tensor[] settings, Tensor(out!) out)")
def _sample(logits: Tensor, uniforms: Tensor, repeated: Tensor | None, settings: list[Tensor], out: Tensor) -> Tensor:
    if logits.is_cpu:
        return out.copy_(sampling.draw(logits, uniforms, repeated, sampling.Settings(*settings)))
    return launch_sample(logits, uniforms, repeated, settings, out)


def launch_sample(
    logits: Tensor, uniforms: Tensor, repeated: Tensor | None, settings: Sequence[Tensor], out: Tensor
) -> Tensor:
    batch, channels, choices = logits.shape
    padded = max(64, _power_of_two(choices))
    kernel = Kernel.of("sample", logits.dtype, PADDED_CHOICES=padded)
    repeated_strides = (0, 0) if repeated is None else repeated.stride()[:2]
    sizes = (choices, *logits.stride()[:2], uniforms.stride(0), *repeated_strides)
    tensors = (logits, uniforms, repeated, *settings, out)
    driver.launch(kernel, logits.device, (channels, batch, 1), padded // 2, *tensors, *sizes)
    return out


def sample_wide(
    logits: Tensor, uniforms: Tensor, repeated: Tensor, settings: sampling.Settings, rules: wide_sampling.Rules
) -> Tensor:
    """What `wide_sampling.draw` gives. `uniforms` may be a column of a matrix."""
    batch, choices = logits.shape
    _require(logits, logits.shape, torch.float32)
    _require(uniforms[:, None], (batch, 1), torch.float32, sliced=True)
    _require(repeated, logits.shape, torch.bool)
    for setting, dtype in zip(settings, sampling.SETTING_DTYPES, strict=True):
        _require(setting, (batch, 1, 1), dtype)
    if not 0 < choices <= wide_sampling.MAX_CHOICES:
        raise ValueError(f"the sampling kernel cannot take {choices} choices")
    out = logits.new_empty(batch, dtype=torch.long)
    return _sample_wide(
        logits, uniforms, repeated, list(settings), int(rules.cut), rules.min_p, rules.penalty_last, out
    )


@_operator(
    "sample_wide(Tensor logits, Tensor uniforms, Tensor repeated, Tensor[] settings, int cut, float min_p, "
    "bool penalty_last, Tensor(out!) out)"
)
def _sample_wide(
    logits: Tensor,
    uniforms: Tensor,
    repeated: Tensor,
    settings: list[Tensor],
    cut: int,
    min_p: float,
    penalty_last: bool,
    out: Tensor,
) -> Tensor:
    rules = wide_sampling.Rules(wide_sampling.Cut(cut), min_p, penalty_last)
    if logits.is_cpu:
        return out.copy_(wide_sampling.draw(logits, uniforms, repeated, sampling.Settings(*settings), rules))
    return launch_sample_wide(logits, uniforms, repeated, settings, rules, out)


def launch_sample_wide(
    logits: Tensor,
    uniforms: Tensor,
    repeated: Tensor,
    settings: Sequence[Tensor],
    rules: wide_sampling.Rules,
    out: Tensor,
) -> Tensor:
    batch, choices = logits.shape
    threads = WIDE_SAMPLING_THREADS
    kernel = Kernel.of("sample_wide", logits.dtype, THREADS=threads, MAX_CHOICES=wide_sampling.MAX_CHOICES)
    tensors = (logits, uniforms, repeated, *settings, out)
    numbers = (choices, uniforms.stride(0), rules.cut, float(rules.min_p), rules.penalty_last, sampling.MIN_TEMPERATURE)
    driver.launch(kernel, logits.device, (batch, 1, 1), threads, *tensors, *numbers)
    return out


@dataclass(frozen=True)
class Splits:
    """Where the blocks that share a row's positions meet. One serves all the layers of a step."""

    shares: Tensor  # [batch, heads, splits, head size + 2]
    arrivals: Tensor  # [batch, heads]: zero between two launches

    @classmethod
    def make(cls, batch: int, heads: int, head_size: int, device: torch.device) -> "Splits":
        shares = torch.empty(batch, heads, MAX_SPLITS, head_size + 2, dtype=torch.float32, device=device)
        return cls(shares, torch.empty(batch, heads, dtype=torch.int32, device=device).zero_())


def takes_attention(heads: int, kv_heads: int, head_size: int) -> bool:
    has_small_groups = heads % kv_heads == 0 and heads // kv_heads <= MAX_QUERY_GROUP
    return has_small_groups and head_size % 8 == 0 and head_size <= MAX_HEAD_SIZE


def attend(
    qkv: Tensor,
    positions: Tensor,
    stores: Sequence[Tensor],
    qk_gain: Tensor | None,
    eps: float,
    frequencies: Tensor | None,
    interleaved: bool,
    splits: Splits | None,
) -> Tensor:
    """Store each row's key and value at its position, and attend up to there. Gives [batch, 1, heads * head size].

    `qkv` is [batch, 1, all heads * head size], and `stores` is one layer of a `KVCache`. The caller keeps `positions`
    below the cache's capacity. Without `splits` one block reads a whole row, which suits short ones.
    """
    batch, kv_heads, capacity, head_size = stores[0].shape
    heads = qkv.shape[-1] // head_size - 2 * kv_heads
    if not takes_attention(heads, kv_heads, head_size):
        raise ValueError(f"the attention kernel cannot take {heads} heads of {head_size} on {kv_heads} KV heads")
    _require(qkv, (batch, 1, (heads + 2 * kv_heads) * head_size), qkv.dtype)
    _require(positions[:, None], (batch, 1), torch.long, sliced=True)
    _require(qk_gain, (heads + kv_heads, head_size), qkv.dtype)
    _require(frequencies, (head_size,), torch.float32)
    is_int8 = len(stores) == 4
    for numbers in stores[:: 2 if is_int8 else 1]:
        _require(numbers, stores[0].shape, torch.int8 if is_int8 else qkv.dtype)
    for scales in stores[1::2] if is_int8 else ():
        _require(scales, (batch, kv_heads, capacity, head_size // math.gcd(head_size, 32)), qkv.dtype)
    meeting = []
    if splits is not None:
        _require(splits.shares, (batch, heads, MAX_SPLITS, head_size + 2), torch.float32)
        meeting = [splits.shares, splits.arrivals]
    out = qkv.new_empty(batch, 1, heads * head_size)
    return _attend(qkv, qk_gain, frequencies, positions, list(stores), meeting, interleaved, eps, out)


@_operator(
    "attend(Tensor qkv, Tensor? gain, Tensor? frequencies, Tensor positions, Tensor(a!)[] stores, "
    "Tensor(b!)[] meeting, bool interleaved, float eps, Tensor(out!) out)"
)
def _attend(
    qkv: Tensor,
    gain: Tensor | None,
    frequencies: Tensor | None,
    positions: Tensor,
    stores: list[Tensor],
    meeting: list[Tensor],
    interleaved: bool,
    eps: float,
    out: Tensor,
) -> Tensor:
    batch, kv_heads, capacity, head_size = stores[0].shape
    is_int8 = len(stores) == 4
    kernel = Kernel.of(
        "attend",
        qkv.dtype,
        HEAD_SIZE=head_size,
        GROUP=out.shape[-1] // (kv_heads * head_size),
        TEAM_LANES=max(8, _power_of_two(head_size // 8)),
        INTERLEAVED=interleaved,
        INT8_GROUP=math.gcd(head_size, 32) if is_int8 else 0,
        MAX_SPLITS=MAX_SPLITS,
    )
    cache = stores if is_int8 else (stores[0], None, stores[1], None)
    tensors = (qkv, gain, frequencies, positions, *cache, *(meeting or (None, None)), out)
    grid = (MAX_SPLITS if meeting else 1, kv_heads, batch)
    driver.launch(kernel, qkv.device, grid, 128, *tensors, positions.stride(0), capacity, eps)
    return out


def _require(tensor: Tensor | None, shape: Sequence[int], dtype: torch.dtype, sliced: bool = False) -> None:
    """A `sliced` tensor need only have a dense last axis. Others are read 16 bytes at a time."""
    if tensor is None:
        return
    if sliced:
        is_readable = tensor.shape[-1] == 1 or tensor.stride(-1) == 1
    else:
        is_readable = tensor.is_contiguous() and tensor.data_ptr() % 16 == 0
    if tensor.shape != tuple(shape) or tensor.dtype != dtype or not is_readable:
        raise ValueError(f"a kernel needs dense {dtype} {list(shape)}, and got {tensor.dtype} {list(tensor.shape)}")


def _power_of_two(number: int) -> int:
    """The least that is not below `number`."""
    return 1 << (number - 1).bit_length()
