"""The arithmetic of each format of weights: how it writes a record, and how it multiplies its words by one."""

from abc import ABC, abstractmethod

from .. import layout
from ..layout import BLOCK, Format
from . import dots, maths
from .code import FLOAT, FLOAT_BYTES, HALF, INT8, INT16, INT32, Value, vector

MIN_PEAK = 1e-30  # stands in for the peak of a block of zeros


class Arithmetic(ABC):
    """A *step* multiplies one word of each output. It has one or two *parts*, each one instruction for a row."""

    sum_type = FLOAT
    steps: int  # in a block
    parts: int  # in a step; each takes the next 32 bits of the record
    unrolled_steps = 2

    @abstractmethod
    def write_record(self, record: Value, inputs: Value) -> None:
        """`inputs` are one block of one row."""

    @abstractmethod
    def load_weights(self, words: Value) -> list[Value]:
        """The vector of each part, from the address of a vector of words."""

    @abstractmethod
    def accumulate(self, sums: Value, weights: Value, inputs: Value) -> Value:
        """Add one part's products. `inputs` has the part's 32 bits of the record in every lane."""

    def add_block(self, totals: Value, sums: Value, record: Value, grid: list[Value]) -> Value:
        """Add a block's finished sums to those of the blocks before it."""
        return totals + sums

    def load_grid(self, words: Value) -> list[Value]:
        """What `add_block` needs from the words that follow the block's steps."""
        return []


class Float32(Arithmetic):
    steps = 32
    parts = 1

    def write_record(self, record: Value, inputs: Value) -> None:
        record.store(inputs)

    def load_weights(self, words: Value) -> list[Value]:
        return [words.load(words.code.floats)]

    def accumulate(self, sums: Value, weights: Value, inputs: Value) -> Value:
        return maths.multiply_add(weights, inputs, sums)


class BFloat16(Float32):
    steps = 16
    parts = 2

    def load_weights(self, words: Value) -> list[Value]:
        return maths.bfloat16_pair(words.load(words.code.integers))


class Float16(Float32):
    """A vector of words holds the first weight of each output, and then the second of each."""

    steps = 16
    parts = 2

    def load_weights(self, words: Value) -> list[Value]:
        code = words.code
        halves = [words, words + code.vector_bytes // 2]
        return [half.load(vector(HALF, code.lanes)).convert("fpext", FLOAT) for half in halves]


class Int16(Arithmetic):
    """Weights and inputs of 14 bits. That is about as exact as float16 weights are, and multiplies twice as fast."""

    sum_type = INT32
    steps = 16
    parts = 1
    unrolled_steps = 4
    max_input_level = layout.MAX_INT16_LEVEL
    SCALE_OFFSET = 2 * BLOCK

    def write_record(self, record: Value, inputs: Value) -> None:
        levels, scale = _quantized(inputs, self.max_input_level)
        record.store(levels.convert("trunc", INT16))
        (record + self.SCALE_OFFSET).store(scale)

    def load_weights(self, words: Value) -> list[Value]:
        return [words.load(words.code.integers)]

    def accumulate(self, sums: Value, weights: Value, inputs: Value) -> Value:
        return dots.add_pair_products(sums, weights, inputs)

    def add_block(self, totals: Value, sums: Value, record: Value, grid: list[Value]) -> Value:
        return maths.multiply_add(sums.convert("sitofp", FLOAT), (record + self.SCALE_OFFSET).load(FLOAT), totals)


class Int8(Int16):
    """A vector of words holds two weights of each output, and then two more of each.

    The inputs keep 16 bits, so that their rounding adds next to nothing to that of the weights.
    """

    steps = 8
    parts = 2
    unrolled_steps = 2
    max_input_level = 32767

    def load_weights(self, words: Value) -> list[Value]:
        code = words.code
        halves = [words, words + code.vector_bytes // 2]
        return [half.load(vector(INT8, 2 * code.lanes)).convert("sext", INT16) for half in halves]


class Int4(Arithmetic):
    """A word holds eight levels as `quantized.Int4` does, so its high nibbles are those of the even inputs."""

    sum_type = INT32
    steps = 4
    parts = 2
    unrolled_steps = 4
    SCALE_OFFSET = BLOCK
    SUM_OFFSET = BLOCK + FLOAT_BYTES

    def write_record(self, record: Value, inputs: Value) -> None:
        levels, scale = _quantized(inputs, 127)
        small = levels.convert("trunc", INT8)
        order = []
        for first in range(0, BLOCK, 8):
            order += [*range(first, first + 8, 2), *range(first + 1, first + 8, 2)]
        record.store(small.shuffle(order))
        (record + self.SCALE_OFFSET).store(scale)
        (record + self.SUM_OFFSET).store(maths.total(small.convert("sext", INT32)).convert("sitofp", FLOAT) * scale)

    def load_weights(self, words: Value) -> list[Value]:
        levels = words.load(words.code.integers)
        return [(levels >> 4) & 0x0F0F0F0F, levels & 0x0F0F0F0F]

    def accumulate(self, sums: Value, weights: Value, inputs: Value) -> Value:
        return dots.add_quad_products(sums, weights, inputs)

    def load_grid(self, words: Value) -> list[Value]:
        """The scales, and the weights that level 0 stands for."""
        scales, middles = maths.bfloat16_pair(words.load(words.code.integers))
        return [scales, maths.multiply_add(scales, -8, middles)]

    def add_block(self, totals: Value, sums: Value, record: Value, grid: list[Value]) -> Value:
        scales, lowest = grid
        totals = maths.multiply_add(lowest, (record + self.SUM_OFFSET).load(FLOAT), totals)
        both_scales = scales * (record + self.SCALE_OFFSET).load(FLOAT)
        return maths.multiply_add(sums.convert("sitofp", FLOAT), both_scales, totals)


ARITHMETIC: dict[Format, Arithmetic] = {
    layout.FLOAT32: Float32(),
    layout.BFLOAT16: BFloat16(),
    layout.FLOAT16: Float16(),
    layout.INT16: Int16(),
    layout.INT8: Int8(),
    layout.INT4: Int4(),
}


def _quantized(inputs: Value, max_level: int) -> tuple[Value, Value]:
    """The inputs as whole numbers up to `max_level`, and what one unit of those is worth."""
    peak = maths.across(maths.magnitude_bits(inputs), maths.larger).view(FLOAT)
    scale = maths.larger(peak, MIN_PEAK) / max_level
    return maths.rounded(inputs * maths.reciprocal(scale)), scale
