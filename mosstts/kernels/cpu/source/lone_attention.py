"""Attention for a step in which each KV head has one query, which would fill just one lane of `attention.py`'s vectors.

Here a vector holds neighbouring dimensions of the head. The softmax is computed as the keys go by, as it is there.
"""

import math

from ..layout import CACHE_LINE_BYTES
from ..operations import CELL_BYTES, Attend
from . import maths
from .attention import NO_SCORE
from .code import FLOAT, FLOAT_BYTES, INT32, INT64, Code, Value, vector
from .stores import Float32Store, head_stores

KEYS_AT_ONCE = 8
SCORES = vector(FLOAT, KEYS_AT_ONCE)
PREFETCH_LEAD_BYTES = 64 * CACHE_LINE_BYTES


def write_attend(code: Code, kind: type[Float32Store]) -> None:
    """A task is one head of one sequence. A head is whole blocks, and there is no window."""
    given = code.arguments(Attend)
    sequence = code.task // given.heads
    head = code.task % given.heads
    keys, values = head_stores(kind, given, sequence, head)
    query = given.queries + (sequence * given.stride + head * given.head_size) * FLOAT_BYTES
    last_key = (given.starts + sequence * CELL_BYTES).load(INT64)
    scale = maths.inverse_root(given.head_size.convert("sitofp", FLOAT))
    head_bytes = given.head_size * FLOAT_BYTES
    mixed = code.scratch
    for offset in code.range(0, head_bytes, code.vector_bytes):
        (mixed + offset).store(code.value(0, code.floats))

    peak = code.value(NO_SCORE, FLOAT)
    masses = code.value(0, SCORES)
    for first in code.range(0, last_key + 1, KEYS_AT_ONCE, updating=[peak, masses]):
        # Past the last key the stores may hold anything, so that key is read again, and masked.
        positions = [maths.smaller(first + index, last_key) for index in range(KEYS_AT_ONCE)]
        is_visible = code.lane_indices(KEYS_AT_ONCE) <= (last_key - first).convert("trunc", INT32)
        scores = is_visible.choose(_scores(keys, positions, query) * scale, -math.inf)
        new_peak = maths.larger(peak, maths.across(scores, maths.larger))
        fade = maths.exp((peak - new_peak).spread(KEYS_AT_ONCE))
        weights = maths.exp(scores - new_peak)
        peak.set(new_peak)
        masses.set(maths.multiply_add(masses, fade, weights))
        _mix(values, positions, weights, fade.lane(0), mixed)

    share = maths.reciprocal(maths.total(masses))
    for offset in code.range(0, head_bytes, code.vector_bytes):
        (query + offset).store((mixed + offset).load(code.floats) * share)


def _scores(keys: Float32Store, positions: list[Value], query: Value) -> Value:
    code = keys.code
    entries = [keys.entry(position) for position in positions]
    sums = [code.value(0, code.floats) for _ in entries]
    for index in code.range(0, keys.head_size, code.lanes, updating=sums):
        _prefetch(keys, entries[0], index)
        part = (query + index * FLOAT_BYTES).load(code.floats)
        for total, entry in zip(sums, entries, strict=True):
            total.set(maths.multiply_add(part, keys.read(entry, index, code.lanes), total))
    return _totals(sums)


def _mix(values: Float32Store, positions: list[Value], weights: Value, fade: Value, mixed: Value) -> None:
    code = values.code
    entries = [values.entry(position) for position in positions]
    spread = [weights.shuffle([number] * code.lanes) for number in range(KEYS_AT_ONCE)]
    for index in code.range(0, values.head_size, code.lanes):
        _prefetch(values, entries[0], index)
        address = mixed + index * FLOAT_BYTES
        total = address.load(code.floats) * fade
        for weight, entry in zip(spread, entries, strict=True):
            total = maths.multiply_add(weight, values.read(entry, index, code.lanes), total)
        address.store(total)


def _prefetch(store: Float32Store, entry: Value, index: Value) -> None:
    """While a loop over the dimensions reads some entries, it fetches as many later ones."""
    dimension_bytes = KEYS_AT_ONCE * store.number_bytes
    store.code.prefetch(entry + index * dimension_bytes + PREFETCH_LEAD_BYTES, store.code.lanes * dimension_bytes)


def _totals(vectors: list[Value]) -> Value:
    """A vector whose lanes are the totals of these."""
    while len(vectors) > 1:
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [_neighbours_added(first, second, first.lanes) for first, second in pairs]
    (totals,) = vectors
    while totals.lanes > KEYS_AT_ONCE:
        totals = _neighbours_added(totals, totals, totals.lanes // 2)
    return totals


def _neighbours_added(first: Value, second: Value, lanes: int) -> Value:
    return first.shuffle(range(0, 2 * lanes, 2), second) + first.shuffle(range(1, 2 * lanes, 2), second)
