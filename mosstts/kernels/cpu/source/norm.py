"""The kernel of RMSNorm and LayerNorm."""

from ..operations import Normalize
from . import maths
from .code import FLOAT, FLOAT_BYTES, INT32, Code, Value


def write_normalize(code: Code) -> None:
    given = code.arguments(Normalize)
    row_offset = code.task * given.stride * FLOAT_BYTES
    width = given.width.convert("sitofp", FLOAT)

    def deviations(index: Value, mean: Value) -> Value:
        """One vector of the row, less `mean`. The lanes past the row's end are zero."""
        values = (given.source + row_offset + index * FLOAT_BYTES).load(code.floats)
        is_inside = code.lane_indices(code.lanes) < (given.width - index).convert("trunc", INT32)
        return is_inside.choose(values - mean, 0)

    sums = code.value(0, code.floats)
    for index in code.range(0, given.width * given.centers, code.lanes, updating=[sums]):
        sums.set(sums + deviations(index, code.value(0, FLOAT)))
    mean = maths.total(sums) / width

    squares = code.value(0, code.floats)
    for index in code.range(0, given.width, code.lanes, updating=[squares]):
        centered = deviations(index, mean)
        squares.set(maths.multiply_add(centered, centered, squares))
    factor = maths.inverse_root(maths.total(squares) / width + given.eps)

    for index in code.range(0, given.width, code.lanes):
        offset = index * FLOAT_BYTES
        gain = (given.gain + offset).load(code.floats)
        bias = (given.bias + offset).load(code.floats)
        (given.target + row_offset + offset).store(maths.multiply_add(deviations(index, mean) * factor, gain, bias))
