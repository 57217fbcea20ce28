"""The kernel that draws a choice. It ranks only as many choices as top-k keeps, by taking out the best each time."""

import math
from types import SimpleNamespace

from ..layout import MAX_CHOICES
from ..operations import CELL_BYTES, Draw
from . import maths
from .code import FLOAT, FLOAT_BYTES, INT8, INT32, INT64, Code, Value

LIST_BYTES = (MAX_CHOICES + 16) * FLOAT_BYTES  # with room for a vector past the end


def write_draw(code: Code) -> None:
    given = code.arguments(Draw)
    row = code.task // given.channels
    logits = code.scratch
    ranked = logits + LIST_BYTES  # the best logits, and then their probabilities
    choices = ranked + LIST_BYTES  # int32: the choice behind each

    _read_logits(code, given, (given.penalty + row * FLOAT_BYTES).load(FLOAT), logits)
    top_k = maths.larger((given.top_k + row * CELL_BYTES).load(INT64), 1)
    count = _rank(code, logits, given.choices, top_k, ranked, choices)
    _softmax(code, ranked, count, (given.temperature + row * FLOAT_BYTES).load(FLOAT))

    top_p = (given.top_p + row * FLOAT_BYTES).load(FLOAT)
    kept, mass = _count_within(code, ranked, count, top_p)
    uniform = (given.uniforms + code.task * FLOAT_BYTES).load(FLOAT)
    reached, _ = _count_within(code, ranked, kept, uniform * mass)
    choice = (choices + maths.larger(reached - 1, 0) * FLOAT_BYTES).load(INT32)
    (given.drawn + code.task * CELL_BYTES).store(choice.convert("sext", INT64))


def _read_logits(code: Code, given: SimpleNamespace, penalty: Value, logits: Value) -> None:
    """Copy the task's logits, and lower those of the repeated choices."""
    first = code.task * given.choices
    for index in code.range(0, given.choices):
        logit = (given.logits + (first + index) * FLOAT_BYTES).load(FLOAT)
        target = logits + index * FLOAT_BYTES
        target.store(logit)
        with code.when(given.repeated.is_given()), code.when((given.repeated + first + index).load(INT8) > 0):
            target.store((logit > 0).choose(logit / penalty, logit * penalty))
    (logits + given.choices * FLOAT_BYTES).store(code.value(-math.inf, code.floats))


def _rank(code: Code, logits: Value, size: Value, top_k: Value, ranked: Value, choices: Value) -> Value:
    """List the best `top_k` logits and those that tie with the last, and return how many they are.

    NaN and -inf are never listed. If there is nothing else, the first choice stands in.
    """
    choices.store(code.value(0, INT32))
    count = code.value(0)
    previous = code.value(math.inf, FLOAT)
    best, choice = _best(code, logits, size)

    def is_kept() -> Value:
        return (best > -math.inf) & ((count < top_k) | best.equals(previous))

    for _ in code.repeat(is_kept, updating=[count, previous, best, choice]):
        (ranked + count * FLOAT_BYTES).store(best)
        (choices + count * FLOAT_BYTES).store(choice)
        (logits + choice.convert("sext", INT64) * FLOAT_BYTES).store(code.value(-math.inf, FLOAT))
        count.set(count + 1)
        previous.set(best)
        next_best, next_choice = _best(code, logits, size)
        best.set(next_best)
        choice.set(next_choice)
    return count


def _best(code: Code, logits: Value, size: Value) -> tuple[Value, Value]:
    """The highest logit, and the first choice that has it."""
    peaks = code.value(-math.inf, code.floats)
    places = code.value(0, code.integers)
    for index in code.range(0, size, code.lanes, updating=[peaks, places]):
        values = (logits + index * FLOAT_BYTES).load(code.floats)
        places.set((peaks < values).choose(index.convert("trunc", INT32), places))
        peaks.set(maths.larger(peaks, values))
    best = maths.across(peaks, maths.larger)
    candidates = peaks.equals(best).choose(places + code.lane_indices(code.lanes), MAX_CHOICES)
    return best, maths.across(candidates, maths.smaller)


def _softmax(code: Code, ranked: Value, count: Value, temperature: Value) -> None:
    (ranked + count * FLOAT_BYTES).store(code.value(-math.inf, code.floats))
    peak = ranked.load(FLOAT) / temperature
    masses = code.value(0, code.floats)
    for offset in code.range(0, count * FLOAT_BYTES, code.vector_bytes, updating=[masses]):
        weights = maths.exp((ranked + offset).load(code.floats) / temperature - peak)
        (ranked + offset).store(weights)
        masses.set(masses + weights)
    mass = maths.total(masses)
    for offset in code.range(0, count * FLOAT_BYTES, code.vector_bytes):
        (ranked + offset).store((ranked + offset).load(code.floats) / mass)


def _count_within(code: Code, probabilities: Value, size: Value, limit: Value) -> tuple[Value, Value]:
    """How many choices have no more than `limit` of probability before them, and how much they have together."""
    count = code.value(0)
    mass = code.value(0, FLOAT)

    def probability() -> Value:
        return (probabilities + count * FLOAT_BYTES).load(FLOAT)

    for _ in code.repeat(lambda: (count < size) & (mass <= limit) & (probability() > 0), updating=[count, mass]):
        mass.set(mass + probability())
        count.set(count + 1)
    return count, mass
