"""How attention reads and writes the KV cache, for each form that the cache may have."""

from types import SimpleNamespace

import torch

from ...quantized import MIN_SCALE
from ..layout import BLOCK, HEAD_MULTIPLE
from ..operations import CAPACITY_CELL, CELL_BYTES, SCALES_CELL
from . import maths
from .code import ADDRESS, FLOAT, FLOAT_BYTES, INT8, INT16, INT32, INT64, Value, vector

MAX_LEVEL = 127
BLOCK_BITS = BLOCK.bit_length() - 1


class Float32Store:
    """One head's keys or values. An *entry* is the address of one position's."""

    number_bytes = FLOAT_BYTES

    def __init__(self, given: SimpleNamespace, cell: int, sequence: Value, kv_head: Value) -> None:
        """`given` is a `HeadOperation`, whose `stores` have this one's address in `cell`."""
        self.code = sequence.code
        self.head_size = given.head_size
        self.entry_bytes = given.head_size * self.number_bytes
        capacity = (given.stores + CAPACITY_CELL * CELL_BYTES).load(INT64)
        self.base = (given.stores + cell * CELL_BYTES).load(ADDRESS)
        self._first = self.base + (sequence * given.kv_heads + kv_head) * capacity * self.entry_bytes

    def entry(self, position: Value) -> Value:
        return self._first + position * self.entry_bytes

    def read(self, entry: Value, index: Value, lanes: int) -> Value:
        """Some of an entry's numbers in float32. `index` is a multiple of `lanes`."""
        return (entry + index * FLOAT_BYTES).load(vector(FLOAT, lanes))

    def as_floats(self, entry: Value, spare: Value) -> Value:
        """The address of the whole entry in float32. It may be `spare`, which has room for it."""
        return entry

    def write(self, entry: Value, floats: Value) -> None:
        for offset in self.code.range(0, self.entry_bytes, HEAD_MULTIPLE * FLOAT_BYTES):
            (entry + offset).store((floats + offset).load(vector(FLOAT, HEAD_MULTIPLE)))


class NarrowStore(Float32Store):
    widened_at_once = HEAD_MULTIPLE

    def as_floats(self, entry: Value, spare: Value) -> Value:
        for index in self.code.range(0, self.head_size, self.widened_at_once):
            (spare + index * FLOAT_BYTES).store(self.read(entry, index, self.widened_at_once))
        return spare


class BFloat16Store(NarrowStore):
    number_bytes = 2

    def read(self, entry: Value, index: Value, lanes: int) -> Value:
        halves = (entry + index * self.number_bytes).load(vector(INT16, lanes))
        return (halves.convert("zext", INT32) << 16).view(vector(FLOAT, lanes))

    def write(self, entry: Value, floats: Value) -> None:
        for index in self.code.range(0, self.head_size, HEAD_MULTIPLE):
            rounded = maths.nearest_bfloat16((floats + index * FLOAT_BYTES).load(vector(FLOAT, HEAD_MULTIPLE)))
            (entry + index * self.number_bytes).store((maths.bits(rounded) >> 16).convert("trunc", INT16))


class Int8Store(NarrowStore):
    """It rounds as `KVCache` does. A head is whole blocks, and each block has a float32 scale."""

    number_bytes = 1
    widened_at_once = BLOCK

    def __init__(self, given: SimpleNamespace, cell: int, sequence: Value, kv_head: Value) -> None:
        super().__init__(given, cell, sequence, kv_head)
        self._scales = (given.stores + (SCALES_CELL + cell) * CELL_BYTES).load(ADDRESS)

    def read(self, entry: Value, index: Value, lanes: int) -> Value:
        levels = (entry + index).load(vector(INT8, lanes))
        return levels.convert("sext", INT32).convert("sitofp", FLOAT) * self._scale(entry, index).load(FLOAT)

    def write(self, entry: Value, floats: Value) -> None:
        for index in self.code.range(0, self.head_size, BLOCK):
            block = (floats + index * FLOAT_BYTES).load(vector(FLOAT, BLOCK))
            peak = maths.across(maths.magnitude_bits(block), maths.larger).view(FLOAT)
            scale = maths.larger(peak / MAX_LEVEL, MIN_SCALE)
            self._scale(entry, index).store(scale)
            (entry + index).store(maths.rounded(block / scale).convert("trunc", INT8))

    def _scale(self, entry: Value, index: Value) -> Value:
        """The scales lie in the order of their blocks."""
        blocks_before = (entry.convert("ptrtoint", INT64) - self.base.convert("ptrtoint", INT64)) >> BLOCK_BITS
        return self._scales + blocks_before * FLOAT_BYTES + (index >> BLOCK_BITS) * FLOAT_BYTES


def head_stores(
    kind: type[Float32Store], given: SimpleNamespace, sequence: Value, kv_head: Value
) -> tuple[Float32Store, Float32Store]:
    """A head's keys and its values."""
    return kind(given, 0, sequence, kv_head), kind(given, 1, sequence, kv_head)


STORES = {torch.float32: Float32Store, torch.bfloat16: BFloat16Store, torch.int8: Int8Store}
