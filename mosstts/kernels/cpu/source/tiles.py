"""The inner loop of the kernels for whole sequences: two vectors of a panel, times one word of each of a few rows."""

from ..layout import WORD_BYTES
from ..sequence_layout import BYTES, FLOATS, Numbers
from . import dots, maths
from .code import FLOAT, INT32, Value, vector


def add_step(numbers: Numbers, sums: list[Value], panel: Value, rows: Value, row_bytes: int = WORD_BYTES) -> None:
    """`sums` has two vectors for each row. `rows` is the address of the first row's word."""
    code = panel.code
    word = FLOAT if numbers == FLOATS else INT32
    halves = [(panel + half * code.vector_bytes).load(vector(word, code.lanes)) for half in range(2)]
    for row in range(len(sums) // 2):
        spread = (rows + row * row_bytes).load(word).spread(code.lanes)
        for total, half in zip(sums[2 * row : 2 * row + 2], halves, strict=True):
            if numbers == FLOATS:
                total.set(maths.multiply_add(half, spread, total))
            elif numbers == BYTES:
                total.set(dots.add_quad_products(total, spread, half))
            else:
                total.set(dots.add_pair_products(total, half, spread))
