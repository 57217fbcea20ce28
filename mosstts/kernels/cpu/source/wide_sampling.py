"""The kernel that draws from one large codebook.

Nothing is sorted. A choice's *rank* is its logit as an ordered integer, followed by its index counted backwards, so the
best choice has the greatest rank. Each cut is a rank that is found bit by bit.
"""

import math
from collections.abc import Iterator

from ...sampling import MIN_TEMPERATURE
from ...wide_sampling import MAX_CHOICES, Cut
from ..layout import SCRATCH_BYTES
from ..operations import CELL_BYTES, DrawWide
from . import maths
from .code import FLOAT, FLOAT_BYTES, INT8, INT32, INT64, Code, Value

CHOICE_BITS = (MAX_CHOICES - 1).bit_length()
JUST_BELOW_ONE = 1 - 2**-24  # a factor that gives the next smaller number, which turns "at most" into "less than"
assert 2 * MAX_CHOICES * FLOAT_BYTES <= SCRATCH_BYTES


def write_draw(code: Code) -> None:
    choices = Choices(code)
    given = choices.given
    top_k = (given.top_k + code.task * CELL_BYTES).load(INT64)
    top_p = choices.of_row(given.top_p)
    is_cut = given.cut > Cut.NONE
    is_in_turn = given.cut.equals(Cut.IN_TURN)
    penalises_last = (given.penalty_last > 0) & (choices.of_row(given.temperature) > MIN_TEMPERATURE)

    choices.read()
    with code.when(penalises_last.equals(0)):
        choices.penalise()
    choices.weigh()
    whole = choices.total()

    with code.when(is_cut & (top_k < given.choices)):
        kth = choices.crossing((maths.larger(top_k, 1) - 1).convert("sitofp", FLOAT), counts=True)
        choices.cut_below(is_in_turn.choose((kth >> CHOICE_BITS) << CHOICE_BITS, kth))
    choices.cut_lighter(given.min_p)
    with code.when(is_cut & (top_p < 1)):
        choices.cut_below(choices.crossing(is_in_turn.choose(top_p * choices.total(), top_p * whole * JUST_BELOW_ONE)))

    with code.when(penalises_last):
        choices.penalise()
        choices.weigh()
    drawn = choices.crossing(choices.of_row(given.uniforms) * choices.total())
    # Logits that are not finite can lead to any rank.
    (given.drawn + code.task * CELL_BYTES).store(maths.smaller(_choice_of(drawn), given.choices - 1))


class Choices:
    """One row's logits and weights in the scratch memory. A choice that is cut off has -inf and 0."""

    def __init__(self, code: Code) -> None:
        self.code = code
        self.given = code.arguments(DrawWide)
        self.logits = code.scratch
        self.weights = code.scratch + MAX_CHOICES * FLOAT_BYTES  # unnormalised probabilities, of which the best is 1

    def of_row(self, floats: Value) -> Value:
        return (floats + self.code.task * FLOAT_BYTES).load(FLOAT)

    def read(self) -> None:
        code = self.code
        given = self.given
        last_vector = (given.choices - 1) // code.lanes
        (self.logits + last_vector * code.vector_bytes).store(code.value(-math.inf, code.floats))
        source = given.logits + code.task * given.choices * FLOAT_BYTES
        for offset in code.range(0, given.choices * FLOAT_BYTES, FLOAT_BYTES):
            (self.logits + offset).store((source + offset).load(FLOAT))

    def penalise(self) -> None:
        code = self.code
        given = self.given
        penalty = self.of_row(given.penalty)
        repeated = given.repeated + code.task * given.choices
        for index in code.range(0, given.choices):
            with code.when((repeated + index).load(INT8) > 0):
                address = self.logits + index * FLOAT_BYTES
                logit = address.load(FLOAT)
                address.store((logit > 0).choose(logit / penalty, logit * penalty))

    def weigh(self) -> None:
        code = self.code
        peaks = code.value(-math.inf, code.floats)
        for _, logits, _ in self._vectors(peaks):
            peaks.set(maths.larger(peaks, logits.load(code.floats)))
        best = maths.across(peaks, maths.larger)
        temperature = self.of_row(self.given.temperature)
        for _, logits, weights in self._vectors():
            weights.store(maths.exp((logits.load(code.floats) - best) / temperature))

    def total(self) -> Value:
        return self._total_from(self.code.value(0), counts=False)

    def crossing(self, limit: Value, counts: bool = False) -> Value:
        """The rank of the choice with which the running weight, or count, exceeds `limit`. 0 if it never does."""
        code = self.code
        found = code.value(0)
        bit = code.value(1 << (31 + CHOICE_BITS))
        for _ in code.repeat(lambda: bit > 0, updating=[found, bit]):
            found.set((self._total_from(found | bit, counts) > limit).choose(found | bit, found))
            bit.set(bit >> 1)
        return found

    def cut_below(self, rank: Value) -> None:
        for first, logits, weights in self._vectors():
            self._keep(self._reaches(first, logits, rank), logits, weights)

    def cut_lighter(self, least: Value) -> None:
        for _, logits, weights in self._vectors():
            self._keep(weights.load(self.code.floats) >= least, logits, weights)

    def _keep(self, is_kept: Value, logits: Value, weights: Value) -> None:
        logits.store(is_kept.choose(logits.load(self.code.floats), -math.inf))
        weights.store(is_kept.choose(weights.load(self.code.floats), 0))

    def _total_from(self, rank: Value, counts: bool) -> Value:
        code = self.code
        totals = code.value(0, code.floats)
        for first, logits, weights in self._vectors(totals):
            amounts = code.value(1, code.floats) if counts else weights.load(code.floats)
            totals.set(totals + self._reaches(first, logits, rank).choose(amounts, 0))
        return maths.total(totals)

    def _reaches(self, first: Value, logits: Value, rank: Value) -> Value:
        """Which of a vector of choices have `rank` or more. Its two parts are compared apart, to stay in 32 bits."""
        code = self.code
        values = logits.load(code.floats)
        magnitudes = maths.magnitude_bits(values)
        ordered = (values < 0).choose(code.value(0, code.integers) - magnitudes, magnitudes)
        least = ((rank >> CHOICE_BITS) - 2**31).convert("trunc", INT32)
        indices = code.lane_indices(code.lanes) + first.convert("trunc", INT32)
        return (ordered > least) | (ordered.equals(least) & (indices <= _choice_of(rank).convert("trunc", INT32)))

    def _vectors(self, *updating: Value) -> Iterator[tuple[Value, Value, Value]]:
        """A loop over the vectors of choices: the first one's index, and the addresses of the logits and weights."""
        for first in self.code.range(0, self.given.choices, self.code.lanes, updating):
            yield first, self.logits + first * FLOAT_BYTES, self.weights + first * FLOAT_BYTES


def _choice_of(rank: Value) -> Value:
    return rank.code.value(MAX_CHOICES - 1) - (rank & (MAX_CHOICES - 1))
