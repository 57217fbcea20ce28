"""Functions of scalars and vectors, written out so that no kernel needs the C library."""

import math
from collections.abc import Callable, Sequence

from .code import FLOAT, INT32, Operand, Value, vector

ROUNDER = 1.5 * 2**23  # adding it rounds a float32 to a whole number, which then is in the sum's low bits
MIN_EXPONENT = -60.0  # below it `exp` gives 0, which keeps slow subnormal numbers out of the sums
MAX_EXPONENT = 60.0
LN2_HIGH = 0.693359375  # so few bits that its multiples are exact
LN2_LOW = math.log(2) - LN2_HIGH
EXP_SERIES = [1 / math.factorial(power) for power in range(8)]
# Formula 7.1.26 of Abramowitz and Stegun, whose error is below 1.5e-7.
ERFC_RATE = 0.3275911
ERFC_SERIES = [0.0, 0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429]


def larger(value: Value, other: Operand) -> Value:
    """NaN if `value` is NaN."""
    return (value < other).choose(other, value)


def smaller(value: Value, other: Operand) -> Value:
    """NaN if `value` is NaN."""
    return (value > other).choose(other, value)


def pieces(total: Value, size: Operand) -> Value:
    """How many pieces of `size` cover `total`."""
    return (total + size - 1) // size


def across(lanes: Value, combine: Callable[[Value, Value], Value]) -> Value:
    """Combine a vector's lanes into one scalar."""
    while lanes.lanes > 1:
        half = lanes.lanes // 2
        lanes = combine(lanes.shuffle(range(half)), lanes.shuffle(range(half, 2 * half)))
    return lanes.lane(0)


def total(lanes: Value) -> Value:
    return across(lanes, Value.__add__)


def multiply_add(left: Value, right: Operand, addend: Operand) -> Value:
    """left * right + addend, rounded once. `left` is a vector."""
    _, factor = left.code.matched(left, right)
    _, term = left.code.matched(left, addend)
    return left.code.intrinsic(f"fma.v{left.lanes}f32", left.type, left, factor, term)


def inverse_root(scalar: Value) -> Value:
    return reciprocal(scalar.code.intrinsic("sqrt.f32", FLOAT, scalar))


def reciprocal(x: Value) -> Value:
    return x.code.value(1, x.type) / x


def bits(x: Value) -> Value:
    return x.view(vector(INT32, x.lanes))


def magnitude_bits(x: Value) -> Value:
    """The bits of |x|. They are ordered as the numbers are, and NaN is the largest, so that a peak never hides it."""
    return bits(x) & 0x7FFFFFFF


def rounded(x: Value) -> Value:
    """The nearest whole number, with ties to the even one. Only the low 16 bits of each lane are meaningful."""
    return bits(x + ROUNDER)


def bfloat16_pair(words: Value) -> list[Value]:
    """The two bfloat16 numbers in each 32-bit word, as float32."""
    floats = vector(FLOAT, words.lanes)
    return [(words << 16).view(floats), (words & -0x10000).view(floats)]


def nearest_bfloat16(x: Value) -> Value:
    """Round to bfloat16 as PyTorch does. The result stays a float32."""
    word = bits(x)
    nearest = (word + 0x7FFF + ((word >> 16) & 1)) & -0x10000
    return x.equals(x).choose(nearest.view(x.type), math.nan)


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """The constant term comes first."""
    result = x.code.value(coefficients[-1], x.type)
    for coefficient in reversed(coefficients[:-1]):
        result = multiply_add(result, x, coefficient)
    return result


def exp(x: Value) -> Value:
    """A power of two, times a short series for what is left over."""
    bounded = smaller(larger(x, MIN_EXPONENT), MAX_EXPONENT)
    shifted = multiply_add(bounded, 1 / math.log(2), ROUNDER)
    power = shifted - ROUNDER
    rest = multiply_add(power, -LN2_LOW, multiply_add(power, -LN2_HIGH, bounded))
    power_of_two = ((bits(shifted) + 127) << 23).view(x.type)
    return (x < MIN_EXPONENT).choose(0, polynomial(rest, EXP_SERIES) * power_of_two)


def silu(x: Value) -> Value:
    return x / (exp(x * -1) + 1)


def gelu_tanh(x: Value) -> Value:
    """It uses (1 + tanh(u)) / 2 = 1 / (1 + exp(-2u))."""
    inner = multiply_add(x * x, 0.044715, 1) * x
    return x / (exp(inner * (-2 * math.sqrt(2 / math.pi))) + 1)


def gelu(x: Value) -> Value:
    distance = magnitude_bits(x).view(x.type) * math.sqrt(0.5)
    series = polynomial(reciprocal(multiply_add(distance, ERFC_RATE, 1)), ERFC_SERIES)
    tail = series * exp(x * x * -0.5) * 0.5
    return x * (x < 0).choose(tail, multiply_add(tail, -1, 1))
