"""How attention reads and writes the KV cache, for each dtype that the cache may have."""

import torch

from ..layout import HEAD_MULTIPLE
from . import maths
from .code import FLOAT_BYTES, INT16, INT32, Value, vector


class Float32Stores:
    number_bytes = FLOAT_BYTES

    def write(self, target: Value, numbers: Value) -> None:
        target.store(numbers)

    def as_floats(self, entry: Value, size: Value, spare: Value) -> Value:
        """The address of a key or a value of `size` numbers in float32. It may be `spare`, which has room for it."""
        return entry


class BFloat16Stores(Float32Stores):
    number_bytes = 2

    def write(self, target: Value, numbers: Value) -> None:
        target.store((maths.bits(maths.nearest_bfloat16(numbers)) >> 16).convert("trunc", INT16))

    def as_floats(self, entry: Value, size: Value, spare: Value) -> Value:
        for index in entry.code.range(0, size, HEAD_MULTIPLE):
            halves = (entry + index * self.number_bytes).load(vector(INT16, HEAD_MULTIPLE))
            (spare + index * FLOAT_BYTES).store(halves.convert("zext", INT32) << 16)
        return spare


STORES = {torch.float32: Float32Stores(), torch.bfloat16: BFloat16Stores()}
