"""The two kernels of attention: one rotates the heads and fills the cache, and one attends."""

import math
from types import SimpleNamespace

from ..layout import MAX_HEAD_SIZE
from ..operations import CELL_BYTES, Attend, Rotate
from . import maths
from .code import FLOAT, FLOAT_BYTES, INT32, INT64, Code, Value, vector
from .stores import Float32Store, head_stores

QUAD = vector(FLOAT, 4)  # the rotation's vector, short enough for half of the smallest head
QUAD_BYTES = 4 * FLOAT_BYTES
KEYS_AT_ONCE = 8
DIMENSIONS_AT_ONCE = 4
NO_SCORE = -1e30  # the peak before any key was seen; with -inf, a masked score less the peak would be NaN


def write_rotate(code: Code, kind: type[Float32Store]) -> None:
    given = code.arguments(Rotate)
    head_bytes = given.head_size * FLOAT_BYTES
    sequence = code.task // given.length
    position = (given.starts + sequence * CELL_BYTES).load(INT64) + code.task % given.length
    qkv = given.qkv + code.task * given.qkv_stride * FLOAT_BYTES
    queries = given.queries + code.task * given.stride * FLOAT_BYTES

    for head in code.range(0, given.heads):
        _rotate_head(code, given, qkv, head, queries + head * head_bytes)

    for kv_head in code.range(0, given.kv_heads):
        key = code.scratch
        _rotate_head(code, given, qkv, given.heads + kv_head, key)
        value = qkv + (given.heads + given.kv_heads + kv_head) * head_bytes
        for floats, store in zip((key, value), head_stores(kind, given, sequence, kv_head), strict=True):
            store.write(store.entry(position), floats)


def _rotate_head(code: Code, given: SimpleNamespace, qkv: Value, head: Value, target: Value) -> None:
    head_bytes = given.head_size * FLOAT_BYTES
    half_bytes = head_bytes // 2
    source = qkv + head * head_bytes
    gain = given.gain + head * head_bytes
    cosines = given.angles + code.task * head_bytes * 2
    sines = cosines + head_bytes

    squares = code.value(0, QUAD)
    for offset in code.range(0, head_bytes * given.normalizes, QUAD_BYTES, updating=[squares]):
        part = (source + offset).load(QUAD)
        squares.set(maths.multiply_add(part, part, squares))
    mean_square = maths.total(squares) / given.head_size.convert("sitofp", FLOAT)
    factor = (given.normalizes > 0).choose(maths.inverse_root(mean_square + given.eps), 1)

    def normalized(offset: Value) -> Value:
        return (source + offset).load(QUAD) * factor * (gain + offset).load(QUAD)

    for offset in code.range(0, head_bytes, QUAD_BYTES):
        own = normalized(offset)
        opposite = normalized((offset < half_bytes).choose(offset + half_bytes, offset - half_bytes))
        partners = (given.pairs_neighbours > 0).choose(own.shuffle([1, 0, 3, 2]), opposite)
        turned = maths.multiply_add(partners, (sines + offset).load(QUAD), own * (cosines + offset).load(QUAD))
        (target + offset).store(turned)


def write_attend(code: Code, kind: type[Float32Store]) -> None:
    attention = QueryVector(code, kind)
    attention.read_queries()
    attention.attend()
    attention.write_results()


class QueryVector:
    """One task of attention. Each query has a lane of its own, so no sum or peak is taken across a vector.

    The queries of a KV head are counted position by position, and within a position head by head. The softmax is
    computed as the keys go by: whenever the peak score rises, what was summed so far fades by as much.
    """

    def __init__(self, code: Code, kind: type[Float32Store]) -> None:
        given = code.arguments(Attend)
        self.code = code
        self.given = given
        self.kind = kind
        self.group = given.heads // given.kv_heads
        vectors = maths.pieces(given.length * self.group, code.lanes)
        self.sequence = code.task // vectors // given.kv_heads
        self.kv_head = code.task // vectors % given.kv_heads
        self.first_query = code.task % vectors * code.lanes
        self.count = maths.smaller(given.length * self.group - self.first_query, code.lanes)
        # Each of these two has a vector for each dimension of the head.
        self.queries = code.scratch
        self.mixed = self.queries + MAX_HEAD_SIZE * code.vector_bytes
        self.positions = self.mixed + MAX_HEAD_SIZE * code.vector_bytes
        self.spare_entries = self.positions + code.vector_bytes
        self.peaks = code.value(NO_SCORE, code.floats)
        self.masses = code.value(0, code.floats)

    def read_queries(self) -> None:
        code = self.code
        head_size = self.given.head_size
        scale = maths.inverse_root(head_size.convert("sitofp", FLOAT))
        self.positions.store(code.value(-1, code.integers))  # a lane without a query sees no key
        for dimension in code.range(0, head_size):
            (self.queries + dimension * code.vector_bytes).store(code.value(0, code.floats))
            (self.mixed + dimension * code.vector_bytes).store(code.value(0, code.floats))
        for lane in code.range(0, self.count):
            (self.positions + lane * FLOAT_BYTES).store(self._position(lane).convert("trunc", INT32))
            query = self._query_address(lane)
            column = self.queries + lane * FLOAT_BYTES
            for dimension in code.range(0, head_size):
                (column + dimension * code.vector_bytes).store((query + dimension * FLOAT_BYTES).load(FLOAT) * scale)

    def attend(self) -> None:
        code = self.code
        given = self.given
        keys, values = head_stores(self.kind, given, self.sequence, self.kv_head)
        first_key = maths.larger(self._position(code.value(0)) - given.window + 1, 0)
        last_key = self._position(self.count - 1)
        for first in code.range(first_key, last_key + 1, KEYS_AT_ONCE, updating=[self.peaks, self.masses]):
            # Past the last key the stores may hold anything, so that key is read again, and masked.
            indices = [maths.smaller(first + index, last_key) for index in range(KEYS_AT_ONCE)]
            scores = self._scores(self._entries(keys, indices), keys.entry(first + KEYS_AT_ONCE))
            masked = [self._masked(score, first + index) for index, score in enumerate(scores)]
            self._mix(masked, self._entries(values, indices), values.entry(first + KEYS_AT_ONCE))

    def write_results(self) -> None:
        code = self.code
        shares = maths.reciprocal(self.masses)
        for dimension in code.range(0, self.given.head_size):
            mixed = self.mixed + dimension * code.vector_bytes
            mixed.store(mixed.load(code.floats) * shares)
        for lane in code.range(0, self.count):
            target = self._query_address(lane)
            column = self.mixed + lane * FLOAT_BYTES
            for dimension in code.range(0, self.given.head_size):
                (target + dimension * FLOAT_BYTES).store((column + dimension * code.vector_bytes).load(FLOAT))

    def _entries(self, store: Float32Store, indices: list[Value]) -> list[Value]:
        """The addresses of these keys or values in float32. They are valid until the next call."""
        entries = []
        for number, index in enumerate(indices):
            spare = self.spare_entries + number * MAX_HEAD_SIZE * FLOAT_BYTES
            entries.append(store.as_floats(store.entry(index), spare))
        return entries

    def _scores(self, keys: list[Value], next_keys: Value) -> list[Value]:
        code = self.code
        scores = [code.value(0, code.floats) for _ in keys]
        for first in code.range(0, self.given.head_size, DIMENSIONS_AT_ONCE, updating=scores):
            self._prefetch(next_keys, first)
            for index in range(DIMENSIONS_AT_ONCE):
                queries = (self.queries + first * code.vector_bytes + index * code.vector_bytes).load(code.floats)
                for score, key in zip(scores, keys, strict=True):
                    number = (key + first * FLOAT_BYTES + index * FLOAT_BYTES).load(FLOAT)
                    score.set(maths.multiply_add(queries, number, score))
        return scores

    def _masked(self, scores: Value, key: Value) -> Value:
        distances = self.positions.load(self.code.integers) - key.convert("trunc", INT32)
        is_visible = (distances >= 0) & (distances < self.given.window.convert("trunc", INT32))
        return is_visible.choose(scores, -math.inf)

    def _mix(self, scores: list[Value], values: list[Value], next_values: Value) -> None:
        code = self.code
        peaks = self.peaks
        for score in scores:
            peaks = maths.larger(peaks, score)
        fade = maths.exp(self.peaks - peaks)
        weights = [maths.exp(score - peaks) for score in scores]
        self.peaks.set(peaks)
        self.masses.set(sum(weights, self.masses * fade))

        for first in code.range(0, self.given.head_size, DIMENSIONS_AT_ONCE):
            self._prefetch(next_values, first)
            for index in range(DIMENSIONS_AT_ONCE):
                address = self.mixed + first * code.vector_bytes + index * code.vector_bytes
                mixed = address.load(code.floats) * fade
                for weight, value in zip(weights, values, strict=True):
                    number = (value + first * FLOAT_BYTES + index * FLOAT_BYTES).load(FLOAT)
                    mixed = maths.multiply_add(weight, number, mixed)
                address.store(mixed)

    def _prefetch(self, next_entries: Value, dimension: Value) -> None:
        """While the loop over the dimensions reads some keys or values, it fetches as many of the next."""
        dimension_bytes = KEYS_AT_ONCE * self.kind.number_bytes
        self.code.prefetch(next_entries + dimension * dimension_bytes, DIMENSIONS_AT_ONCE * dimension_bytes)

    def _position(self, lane: Value) -> Value:
        start = (self.given.starts + self.sequence * CELL_BYTES).load(INT64)
        return start + (self.first_query + lane) // self.group

    def _query_address(self, lane: Value) -> Value:
        given = self.given
        query = self.first_query + lane
        row = self.sequence * given.length + query // self.group
        head = self.kv_head * self.group + query % self.group
        return given.queries + (row * given.stride + head * given.head_size) * FLOAT_BYTES
