"""The kernel that applies a prelude to each row of a sequence, rounds the row, and writes it into the planes."""

import math
from collections.abc import Callable
from types import SimpleNamespace

from ..sequence_layout import BYTES, FLOATS, LINE_BYTES, LINE_SIGNS, ROWS_PER_TASK, Numbers, PreludeKind, WritePlanes
from . import maths
from .code import FLOAT, FLOAT_BYTES, INT8, INT16, INT32, Code, Value, vector
from .formats import MIN_PEAK

# sin(pi * x) / x in powers of x². Up to x = 1/2 its error is below 1e-7.
SINE_SERIES = [(-1) ** n * math.pi ** (2 * n + 1) / math.factorial(2 * n + 1) for n in range(6)]
ACTIVATIONS: dict[PreludeKind, Callable[[Value], Value]] = {
    PreludeKind.NONE: lambda x: x,
    PreludeKind.SILU: maths.silu,
    PreludeKind.GELU: maths.gelu,
    PreludeKind.GELU_TANH: maths.gelu_tanh,
}


def write_planes(code: Code, numbers: Numbers) -> None:
    given = code.arguments(WritePlanes)
    first = code.task * ROWS_PER_TASK
    for row in code.range(first, maths.smaller(first + ROWS_PER_TASK, given.rows)):
        frame = row % given.sequence_rows - given.zeros_in_front
        source = given.source + (row // given.sequence_rows * given.frames + frame) * given.inputs * FLOAT_BYTES
        with code.builder.if_else(((frame >= 0) & (frame < given.frames)).raw) as (when_inside, when_padding):
            with when_inside:
                _apply_prelude(code, given, source)
            with when_padding:
                _fill_scratch(code, given, lambda _: code.value(0, code.floats))
        _write_row(code, numbers, given, row)


def _fill_scratch(code: Code, given: SimpleNamespace, vector_at: Callable[[Value], Value]) -> None:
    for offset in code.range(0, given.inputs * FLOAT_BYTES, code.vector_bytes):
        (code.scratch + offset).store(vector_at(offset))


def _apply_prelude(code: Code, given: SimpleNamespace, source: Value) -> None:
    def at(row: Value, offset: Value) -> Value:
        return (row + offset).load(code.floats)

    def mean(term: Callable[[Value], Value]) -> Value:
        sums = code.value(0, code.floats)
        for offset in code.range(0, given.inputs * FLOAT_BYTES, code.vector_bytes, updating=[sums]):
            sums.set(sums + term(at(source, offset)))
        return maths.total(sums) / given.inputs.convert("sitofp", FLOAT)

    def normalized(offset: Value) -> Value:
        x = (at(source, offset) - middle) * factor
        return maths.multiply_add(x, at(given.factors, offset), at(given.terms, offset))

    def snake(offset: Value) -> Value:
        x = at(source, offset)
        return maths.multiply_add(_squared_sine(x * at(given.factors, offset)), at(given.terms, offset), x)

    with code.when(given.prelude.equals(PreludeKind.NORM)):
        middle = mean(lambda x: x)
        factor = maths.inverse_root(mean(lambda x: (x - middle) * (x - middle)) + given.eps)
        _fill_scratch(code, given, normalized)
    with code.when(given.prelude.equals(PreludeKind.SNAKE)):
        _fill_scratch(code, given, snake)
    for kind, activation in ACTIVATIONS.items():
        with code.when(given.prelude.equals(kind)):
            for offset in code.range(0, given.inputs * FLOAT_BYTES, code.vector_bytes):
                (code.scratch + offset).store(activation(at(source, offset)))


def _squared_sine(angle: Value) -> Value:
    half_turns = angle * (1 / math.pi)
    rest = half_turns - (half_turns + maths.ROUNDER - maths.ROUNDER)
    sine = maths.polynomial(rest * rest, SINE_SERIES) * rest
    return sine * sine


def _write_row(code: Code, numbers: Numbers, given: SimpleNamespace, row: Value) -> None:
    """From the scratch memory to the planes."""
    line_floats = vector(FLOAT, numbers.line_inputs)
    line_float_bytes = numbers.line_inputs * FLOAT_BYTES
    lines = given.inputs // numbers.line_inputs

    scale = code.value(1, FLOAT)
    if numbers != FLOATS:
        peaks = code.value(0, vector(INT32, numbers.line_inputs))
        for line in code.range(0, lines, updating=[peaks]):
            address = code.scratch + line * line_float_bytes
            if numbers == BYTES:
                address.store(_turned(address.load(line_floats)))
            peaks.set(maths.larger(peaks, maths.magnitude_bits(address.load(line_floats))))
        scale = maths.larger(maths.across(peaks, maths.larger).view(FLOAT), MIN_PEAK) / given.max_level
    # The scale of a row of zeros would give subnormal products, which are slow.
    is_zero = scale <= code.value(MIN_PEAK, FLOAT) / given.max_level
    (given.row_scales + row * FLOAT_BYTES).store(is_zero.choose(0, scale))

    unit = maths.reciprocal(scale)
    rounder = maths.ROUNDER + numbers.input_offset(code.instruction_set)
    for line in code.range(0, lines):
        values = (code.scratch + line * line_float_bytes).load(line_floats)
        if numbers != FLOATS:
            levels = maths.bits(maths.multiply_add(values, unit, rounder))
            values = levels.convert("trunc", INT8 if numbers == BYTES else INT16)
        (given.planes + (line * given.rows + row) * LINE_BYTES).store(values)


def _turned(line: Value) -> Value:
    """The Hadamard transform of a line whose signs are flipped by `LINE_SIGNS`. It is not scaled."""
    code = line.code
    lanes = range(line.lanes)
    line = line * code.constants(LINE_SIGNS)
    for bit in range(line.lanes.bit_length() - 1):
        partners = line.shuffle([lane ^ (1 << bit) for lane in lanes])
        line = maths.multiply_add(line, code.constants([1 - 2 * (lane >> bit & 1) for lane in lanes]), partners)
    return line
