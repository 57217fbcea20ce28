"""Attention without a mask, in whole numbers of 13 bits. The softmax runs along, one block of keys at a time.

Each query has a lane of its own, so nothing is summed across a vector. A row of the scratch memory is two vectors.
"""

import math
from collections.abc import Iterator
from types import SimpleNamespace

from ..layout import WORD_BYTES
from ..sequence_layout import BLOCK_KEYS, HEAD_SIZE, KEY_BLOCK_BYTES, KEY_BYTES, SHORTS, AttendAll, WriteKeys
from . import dots, maths
from .code import FLOAT, FLOAT_BYTES, INT16, INT32, Code, Value, vector
from .formats import MIN_PEAK
from .packing import transposed
from .tiles import add_step

MAX_LEVEL = 4095  # a block's sums then fit into 32 bits, and so does the difference of two scores
MAX_WEIGHT = 4090  # of a block's best key; the series may exceed it a little
MIN_POWER = -14  # of two; a weight below it rounds to 0
POWER_SERIES = [0.99992807, 0.69326099, 0.24261112, 0.05517166]  # 2**x from -1/2 to 1/2, within 1e-4
VALUES_OFFSET = BLOCK_KEYS * KEY_BYTES  # in a block; a word there holds one channel of two neighbouring values
SCALES_OFFSET = 2 * VALUES_OFFSET
HEAD_FLOATS = vector(FLOAT, HEAD_SIZE)
HEAD_BYTES = HEAD_SIZE * FLOAT_BYTES
UNROLLED_STEPS = 4


def write_keys(code: Code) -> None:
    """The last block is filled up with copies of the last key, whose values are zero."""
    given = code.arguments(WriteKeys)
    blocks = maths.pieces(given.frames, BLOCK_KEYS)
    first = code.task % blocks * BLOCK_KEYS
    block = given.blocks + code.task * KEY_BLOCK_BYTES

    def load(part: int, index: Value) -> Value:
        return _head_address(given, code.task // blocks, first + index, part).load(HEAD_FLOATS)

    # The rows of `qkv` lie too far apart for the processor to foresee them.
    for index in code.range(0, BLOCK_KEYS):
        for part in (1, 2):
            code.prefetch(_head_address(given, code.task // blocks, first + index, part), HEAD_BYTES)

    units = []
    for part in (1, 2):
        peaks = code.value(0, vector(INT32, HEAD_SIZE))
        for index in code.range(0, BLOCK_KEYS, updating=[peaks]):
            peaks.set(maths.larger(peaks, maths.magnitude_bits(load(part, index))))
        scale = _scale(maths.across(peaks, maths.larger).view(FLOAT))
        (block + SCALES_OFFSET + (part - 1) * FLOAT_BYTES).store(scale)
        units.append(maths.reciprocal(scale))

    for index in code.range(0, BLOCK_KEYS):
        (block + index * KEY_BYTES).store(maths.rounded(load(1, index) * units[0]).convert("trunc", INT16))
    for index in code.range(0, BLOCK_KEYS, 2):
        pair = [load(2, key) * (first + key < given.frames).choose(units[1], 0) for key in (index, index + 1)]
        (block + VALUES_OFFSET + index * KEY_BYTES).store(_paired(*map(maths.rounded, pair)))


def write_attend_all(code: Code) -> None:
    given = code.arguments(AttendAll)
    task = code.task + given.first_task
    tiles = maths.pieces(given.frames, 2 * code.lanes)
    head = task // tiles  # counted through all sequences
    first = task % tiles * (2 * code.lanes)
    blocks = maths.pieces(given.frames, BLOCK_KEYS)
    tile = QueryTile(code)

    for frame in code.range(first, first + 2 * code.lanes):
        code.prefetch(_head_address(given, head, frame, 0), HEAD_BYTES)
        code.prefetch(_target_address(given, head, frame), HEAD_BYTES)
    for frame, offset, square in tile.squares(first):
        rows = [(_head_address(given, head, frame + row, 0) + offset).load(code.floats) for row in range(code.lanes)]
        for channel, column in enumerate(transposed(rows)):
            (square + channel * tile.row_bytes).store(column)
    query_scales = tile.round_queries() * (1 / math.sqrt(HEAD_SIZE))

    best = code.value(-3e38, tile.floats)
    total = code.value(0, tile.floats)
    for index in code.range(0, blocks, updating=[best, total]):
        block = given.blocks + (head * blocks + index) * KEY_BLOCK_BYTES
        keys = maths.smaller(given.frames - index * BLOCK_KEYS, BLOCK_KEYS)
        scales = query_scales * (block + SCALES_OFFSET).load(FLOAT)
        peaks = tile.score(block, keys)
        weights = tile.weigh(keys, peaks, scales)

        block_best = peaks.convert("sitofp", FLOAT) * scales
        new_best = maths.larger(block_best, best)
        kept = maths.exp(best - new_best)
        share = maths.exp(block_best - new_best)
        tile.mix(block + VALUES_OFFSET, keys, kept, share * (block + SCALES_OFFSET + FLOAT_BYTES).load(FLOAT))
        total.set(maths.multiply_add(weights, share, total * kept))
        best.set(new_best)

    tile.divide(total)
    for frame, offset, square in tile.squares(first):
        columns = [(square + index * tile.row_bytes).load(code.floats) for index in range(code.lanes)]
        for row, values in enumerate(transposed(columns)):
            (_target_address(given, head, frame + row) + offset).store(values)


class QueryTile:
    """Two vectors of queries. The last tile is filled up with copies of the last query."""

    def __init__(self, code: Code) -> None:
        self.code = code
        self.floats = vector(FLOAT, 2 * code.lanes)
        self.integers = vector(INT32, 2 * code.lanes)
        self.row_bytes = 2 * code.vector_bytes
        self.rows_at_once = max(code.instruction_set.tile_sizes)
        self.mixed = code.scratch  # a row for each channel; it holds the queries until they are rounded
        self.queries = self.mixed + HEAD_SIZE * self.row_bytes  # a row for each pair of channels
        self.scores = self.queries + HEAD_SIZE // 2 * self.row_bytes  # a row for each key, and later for each pair

    def squares(self, first_frame: Value) -> Iterator[tuple[Value, Value, Value]]:
        """Each square of `mixed`: its first frame, its offset in a head, and its address."""
        code = self.code
        for half in code.range(0, 2):
            for channel in code.range(0, HEAD_SIZE, code.lanes):
                address = self.mixed + channel * self.row_bytes + half * code.vector_bytes
                yield first_frame + half * code.lanes, channel * FLOAT_BYTES, address

    def round_queries(self) -> Value:
        """Returns their scales, and leaves zeros in `mixed`."""
        code = self.code
        peaks = code.value(0, self.integers)
        for channel in code.range(0, HEAD_SIZE, updating=[peaks]):
            queries = (self.mixed + channel * self.row_bytes).load(self.floats)
            peaks.set(maths.larger(peaks, maths.magnitude_bits(queries)))
        scales = _scale(peaks.view(self.floats))
        units = maths.reciprocal(scales)
        for pair in code.range(0, HEAD_SIZE // 2):
            rows = [self.mixed + (pair * 2 + index) * self.row_bytes for index in range(2)]
            levels = [maths.rounded(row.load(self.floats) * units) for row in rows]
            (self.queries + pair * self.row_bytes).store(_paired(*levels))
            for row in rows:
                row.store(code.value(0, self.floats))
        return scales

    def score(self, block: Value, keys: Value) -> Value:
        """Write the scores, and return each query's highest."""
        code = self.code
        peaks = [code.value(-(2**31), code.integers) for _ in range(2)]
        for key in code.range(0, keys, self.rows_at_once, updating=peaks):
            sums = self._zeros()
            for first in code.range(0, HEAD_SIZE // 2, UNROLLED_STEPS, updating=sums):
                queries = self.queries + first * self.row_bytes
                words = block + key * KEY_BYTES + first * WORD_BYTES
                for step in range(UNROLLED_STEPS):
                    add_step(SHORTS, sums, queries + step * self.row_bytes, words + step * WORD_BYTES, KEY_BYTES)
            for index, scores in enumerate(sums):
                (self.scores + key * self.row_bytes + index * code.vector_bytes).store(scores)
                peaks[index % 2].set(maths.larger(peaks[index % 2], scores))
        return peaks[0].shuffle(range(2 * code.lanes), peaks[1])

    def weigh(self, keys: Value, peaks: Value, scales: Value) -> Value:
        """Replace the scores by pairs of weights, and return each query's sum of those."""
        code = self.code
        to_powers = scales * (1 / math.log(2))
        pairs = maths.pieces(keys, 2)
        ones = code.value(0x10001, code.integers)
        sums = [code.value(0, code.integers) for _ in range(2)]
        for pair in code.range(0, pairs, updating=sums):
            scores = [(self.scores + (pair * 2 + index) * self.row_bytes).load(self.integers) for index in range(2)]
            words = _paired(*(_weight((score - peaks).convert("sitofp", FLOAT) * to_powers) for score in scores))
            (self.scores + pair * self.row_bytes).store(words)
            for half, total in enumerate(sums):
                total.set(dots.add_pair_products(total, self._half(words, half), ones))
        last_weights = (self.scores + (pairs - 1) * self.row_bytes).load(self.integers) >> 16
        of_copy = last_weights * (keys & 1).convert("trunc", INT32)
        return (sums[0].shuffle(range(2 * code.lanes), sums[1]) - of_copy).convert("sitofp", FLOAT)

    def mix(self, values: Value, keys: Value, kept: Value, share: Value) -> None:
        """mixed = mixed * kept + share * the weighted sum of the values"""
        code = self.code
        for channel in code.range(0, HEAD_SIZE, self.rows_at_once):
            sums = self._zeros()
            # A pair past the last key has zeros for values.
            for first in code.range(0, maths.pieces(keys, 2), UNROLLED_STEPS, updating=sums):
                weights = self.scores + first * self.row_bytes
                words = values + first * (2 * KEY_BYTES) + channel * WORD_BYTES
                for step in range(UNROLLED_STEPS):
                    add_step(SHORTS, sums, weights + step * self.row_bytes, words + step * 2 * KEY_BYTES)
            for index, total in enumerate(sums):
                address = self.mixed + channel * self.row_bytes + index * code.vector_bytes
                earlier = address.load(code.floats) * self._half(kept, index % 2)
                address.store(maths.multiply_add(total.convert("sitofp", FLOAT), self._half(share, index % 2), earlier))

    def divide(self, total: Value) -> None:
        factors = maths.reciprocal(total)
        for channel in self.code.range(0, HEAD_SIZE):
            address = self.mixed + channel * self.row_bytes
            address.store(address.load(self.floats) * factors)

    def _zeros(self) -> list[Value]:
        return [self.code.value(0, self.code.integers) for _ in range(2 * self.rows_at_once)]

    def _half(self, row: Value, index: int) -> Value:
        return row.shuffle(range(index * self.code.lanes, (index + 1) * self.code.lanes))


def _head_address(given: SimpleNamespace, head: Value, frame: Value, part: int) -> Value:
    """That of a query (part 0), a key or a value. A frame past the end stands for the last."""
    position = head // given.heads * given.frames + maths.smaller(frame, given.frames - 1)
    return given.qkv + ((position * 3 + part) * given.heads + head % given.heads) * HEAD_BYTES


def _target_address(given: SimpleNamespace, head: Value, frame: Value) -> Value:
    position = head // given.heads * given.frames + maths.smaller(frame, given.frames - 1)
    return given.target + (position * given.heads + head % given.heads) * HEAD_BYTES


def _scale(peak: Value) -> Value:
    return maths.larger(peak, MIN_PEAK) / MAX_LEVEL


def _paired(first: Value, second: Value) -> Value:
    return (first & 0xFFFF) | (second << 16)


def _weight(power: Value) -> Value:
    """MAX_WEIGHT * 2**power, as `maths.rounded` gives it."""
    rounder = maths.ROUNDER + 127  # with the bias of a float32's exponent
    bounded = maths.larger(power, MIN_POWER)
    shifted = bounded + rounder
    series = maths.polynomial(bounded - (shifted - rounder), [MAX_WEIGHT * term for term in POWER_SERIES])
    return maths.bits(maths.multiply_add(series, (maths.bits(shifted) << 23).view(power.type), maths.ROUNDER))
