"""A pass through a whole transformer as one program, with none of PyTorch's operators between its products."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor

from ..linear import Activation, gelu_tanh
from .layout import BLOCK, HEAD_MULTIPLE, MAX_HEAD_SIZE, STORE_DTYPES, padded, pieces
from .matrix import PackedMatrix, padded_vector
from .operations import STORE_CELLS, ActivationKind, Attend, Normalize, Rotate
from .program import Program, new_floats, require

ACTIVATION_KINDS: dict[Activation, ActivationKind] = {
    F.silu: ActivationKind.SILU,
    gelu_tanh: ActivationKind.GELU_TANH,
    F.gelu: ActivationKind.GELU,
}
MAX_POSITIONS = 2**31 - 1  # attention counts positions in 32 bits


@dataclass(frozen=True)
class NormWeights:
    gain: Tensor
    bias: Tensor
    centers: bool

    @classmethod
    def of(cls, gain: Tensor, bias: Tensor | None) -> NormWeights:
        """LayerNorm has a bias, and RMSNorm has none."""
        width = len(gain)
        return cls(padded_vector(gain, width, default=0), padded_vector(bias, width, default=0), bias is not None)


@dataclass(frozen=True)
class BlockWeights:
    """The vectors of the block's width are padded to whole blocks."""

    attention_norm: NormWeights
    qkv: PackedMatrix
    qk_gain: Tensor | None
    out: PackedMatrix
    attention_scale: Tensor
    mlp_norm: NormWeights
    up: PackedMatrix
    down: PackedMatrix
    mlp_scale: Tensor


@dataclass(frozen=True)
class Stack:
    """A transformer as the kernels see it."""

    blocks: Sequence[BlockWeights]
    final_norm: NormWeights | None
    width: int
    heads: int
    kv_heads: int
    head_size: int
    eps: float
    pairs_neighbours: bool
    activation: ActivationKind
    gated: bool
    cache_dtype: torch.dtype = torch.float32  # one of CACHE_DTYPES; all else is computed in float32
    int8_cache: bool = False  # its scales are in `cache_dtype`; see `takes_int8_cache`
    lone_queries: bool = False  # a step attends with `lone_attention.py`; see `has_lone_queries`

    @property
    def store_dtype(self) -> torch.dtype:
        return torch.int8 if self.int8_cache else self.cache_dtype


def takes_heads(heads: int, kv_heads: int, head_size: int) -> bool:
    return heads % kv_heads == 0 and head_size % HEAD_MULTIPLE == 0 and head_size <= MAX_HEAD_SIZE


def takes_int8_cache(head_size: int, scales_dtype: torch.dtype) -> bool:
    return head_size % BLOCK == 0 and scales_dtype == torch.float32


def has_lone_queries(heads: int, kv_heads: int, head_size: int) -> bool:
    return heads == kv_heads and head_size % BLOCK == 0


class Pass:
    """The program and the working memory for `batch` sequences of `length` new positions. It can run many times.

    Call `begin`, then `run_all` or else `run_block` for each block in turn, and then `result`.
    """

    @torch.inference_mode(False)  # so that its tensors can be written in and out of that mode
    def __init__(self, stack: Stack, batch: int, length: int, window: int = MAX_POSITIONS) -> None:
        if not takes_heads(stack.heads, stack.kv_heads, stack.head_size) or min(batch, length, window) < 1:
            raise ValueError("The kernels cannot attend with these sizes.")
        rows = batch * length
        first = stack.blocks[0]
        self._stack = stack
        self._batch = batch
        self._length = length
        self._window = min(window, MAX_POSITIONS)

        self._x = new_floats(rows, padded(stack.width)).zero_()
        self._normed = new_floats(rows, padded(stack.width))
        self._qkv = new_floats(rows, padded((stack.heads + 2 * stack.kv_heads) * stack.head_size))
        self._queries = new_floats(rows, padded(stack.heads * stack.head_size))
        self._hidden = new_floats(rows, padded(first.up.shape[0]) + BLOCK)  # a gate's last block may reach so far
        self._records = new_floats(max(_record_floats(block, rows) for block in stack.blocks))
        self._unit_gain = new_floats(stack.heads + stack.kv_heads, stack.head_size).fill_(1)
        self._angles = new_floats(batch, length, 2, stack.head_size).zero_()
        self._angles[:, :, 0] = 1
        self._starts = torch.zeros(batch, dtype=torch.long, device="cpu")
        self._stores = torch.zeros(len(stack.blocks), STORE_CELLS, dtype=torch.long, device="cpu")
        self._end = 0  # the capacity that the stores need

        self._program = Program(first.qkv.library)
        self._pauses = [self._add_block(*pair) for pair in zip(stack.blocks, self._stores, strict=True)]
        if stack.final_norm is not None:
            self._add_norm(stack.final_norm)
            self._pauses[-1][-1] = len(self._program)

        # Views, made once because a depth model's pass is so short that they would show.
        self._input = self._x.view(batch, length, -1)[..., : stack.width]
        output = self._x if stack.final_norm is None else self._normed
        self._output = output.view(batch, length, -1)[..., : stack.width]
        self._start_cells = self._starts.numpy()
        self._store_cells = self._stores.numpy()

    def begin(self, x: Tensor, starts: Sequence[int], angles: Tensor | None) -> None:
        """`x` is [batch, length, width], and `starts` says where each sequence goes on in the stores.

        `angles` are cosines and signed sines, [batch or 1, length, 2, head_size], or None for a model without them.
        """
        if x.shape != self._input.shape or len(starts) != self._batch or min(starts) < 0:
            raise ValueError(f"A pass for {list(self._input.shape)} got {list(x.shape)} at the positions {starts}.")
        self._input.copy_(x)
        self._start_cells[:] = starts
        self._end = max(starts) + self._length
        if angles is not None:
            self._angles.copy_(angles)

    def run_all(self, layers: Sequence[Sequence[Tensor]]) -> None:
        """Run every block in one call. Each has its stores, as a layer of `KVCache` has them."""
        for block, stores in zip(range(len(self._stack.blocks)), layers, strict=True):
            self._set_stores(block, stores)
        self._program.run()

    def run_block(self, block: int, stores: Sequence[Tensor], on_pause: Callable[[], None]) -> None:
        """Run one block in a few calls. `on_pause` follows each, and may cancel a long pass by raising."""
        self._set_stores(block, stores)
        for start, stop in pairwise(self._pauses[block]):
            self._program.run(start, stop)
            on_pause()

    def result(self) -> Tensor:
        """[batch, length, width], in the cache's dtype."""
        return self._output.to(self._stack.cache_dtype, copy=True, memory_format=torch.contiguous_format)

    def _set_stores(self, block: int, stores: Sequence[Tensor]) -> None:
        stack = self._stack
        keys, values = stores[:: 2 if stack.int8_cache else 1]
        capacity = keys.shape[2]
        if not self._end <= capacity <= MAX_POSITIONS:
            raise ValueError(f"A cache of {capacity} positions cannot hold {self._end}.")
        shape = (self._batch, stack.kv_heads, capacity, stack.head_size)
        require(keys, shape, stack.store_dtype)
        require(values, shape, stack.store_dtype)
        scale_cells = (0, 0)
        if stack.int8_cache:
            key_scales, value_scales = stores[1::2]
            require(key_scales, (*shape[:3], stack.head_size // BLOCK))
            require(value_scales, key_scales.shape)
            scale_cells = (key_scales.data_ptr(), value_scales.data_ptr())
        self._store_cells[block] = (keys.data_ptr(), values.data_ptr(), capacity, *scale_cells)

    def _add_block(self, block: BlockWeights, stores: Tensor) -> list[int]:
        """Returns where in the program the block starts, may pause, and ends."""
        stack = self._stack
        program = self._program
        records = self._records
        pauses = [len(program)]
        self._add_norm(block.attention_norm)
        block.qkv.add_product(program, self._normed, records, self._qkv)
        self._add_attention(block.qk_gain, stores)
        block.out.add_product(program, self._queries, records, self._x, residual_scale=block.attention_scale)
        pauses.append(len(program))
        self._add_norm(block.mlp_norm)
        block.up.add_product(program, self._normed, records, self._hidden)
        pauses.append(len(program))
        block.down.add_product(program, self._hidden, records, self._x, stack.activation, stack.gated, block.mlp_scale)
        return [*pauses, len(program)]

    def _add_norm(self, norm: NormWeights) -> None:
        stack = self._stack
        rows, stride = self._x.shape
        require(norm.gain, (stride,))
        require(norm.bias, (stride,))
        eps = float(stack.eps)
        normalize = Normalize(self._x, self._normed, stride, stack.width, norm.gain, norm.bias, norm.centers, eps)
        self._program.add("normalize", rows, normalize)

    def _add_attention(self, qk_gain: Tensor | None, stores: Tensor) -> None:
        stack = self._stack
        rows, stride = self._queries.shape
        gain = self._unit_gain if qk_gain is None else qk_gain
        require(gain, self._unit_gain.shape)
        heads = (self._queries, stride, self._length, stack.heads, stack.kv_heads, stack.head_size)
        rotate = Rotate(
            *heads,
            stores=stores,
            starts=self._starts,
            qkv=self._qkv,
            qkv_stride=self._qkv.shape[1],
            gain=gain,
            normalizes=qk_gain is not None,
            eps=float(stack.eps),
            angles=self._angles,
            pairs_neighbours=stack.pairs_neighbours,
        )
        store = STORE_DTYPES[stack.store_dtype]
        self._program.add(f"rotate_{store}", rows, rotate)

        vectors = pieces(self._length * stack.heads // stack.kv_heads, self._program.library.instruction_set.lanes)
        attend = Attend(*heads, stores=stores, starts=self._starts, window=self._window)
        is_alone = stack.lone_queries and self._length == 1 and self._window == MAX_POSITIONS
        self._program.add(
            f"attend_alone_{store}" if is_alone else f"attend_{store}", self._batch * stack.kv_heads * vectors, attend
        )


def _record_floats(block: BlockWeights, rows: int) -> int:
    return max(matrix.record_floats(rows) for matrix in (block.qkv, block.out, block.up, block.down))
