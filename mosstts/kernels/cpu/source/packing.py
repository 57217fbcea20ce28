"""The kernel that turns a checkpoint's rows into panels, and quantises them on the way.

It gives the very numbers of `Int8.rounded` and `Int4.rounded`. It first transposes a block, so that each output has
its own lane from then on.
"""

from collections.abc import Callable

from ...quantized import MIN_SCALE
from .. import layout
from ..layout import BLOCK, MAX_INT16_LEVEL, WORD_BYTES, Format
from ..operations import Pack
from . import maths
from .code import INT16, Code, Value


def write_pack(code: Code, form: Format) -> None:
    given = code.arguments(Pack)
    source_block_bytes = BLOCK * form.source_dtype.itemsize
    row_bytes = given.blocks * source_block_bytes
    rows = given.source + code.task * code.lanes * row_bytes
    step_bytes = 2 * code.vector_bytes
    block_bytes = form.block_words * step_bytes
    words = given.words + code.task // 2 * given.blocks * block_bytes + code.task % 2 * code.vector_bytes

    def source_words(block: Value) -> list[Value]:
        columns = []
        for offset in range(0, source_block_bytes, code.lanes * WORD_BYTES):
            first = rows + block * source_block_bytes + offset
            columns += transposed([(first + row_bytes * row).load(code.integers) for row in range(code.lanes)])
        return columns

    scales = _scales(code, form, given.blocks, source_words)
    (given.scales + code.task * code.vector_bytes).store(scales)
    for block in code.range(0, given.blocks):
        target = words + block * block_bytes
        for index, packed in enumerate(_packed_words(form, source_words(block), scales)):
            (target + index * step_bytes).store(packed)


def _packed_words(form: Format, source: list[Value], scales: Value) -> list[Value]:
    if form == layout.INT16:
        return _int16_words(_weights(form, source), scales)
    if form == layout.INT8:
        return _int8_words(_weights(form, source), scales)
    if form == layout.INT4:
        return _int4_words(_weights(form, source))
    if form == layout.FLOAT16:
        return [_joined_halves(words, words >> 16) for words in source]
    return source


def transposed(rows: list[Value]) -> list[Value]:
    """Transpose a square of vectors. Interleaving its two halves, as often as its size can be halved, does that."""
    size = len(rows)
    half = size // 2
    interleaving = [index // 2 + index % 2 * size for index in range(2 * size)]
    for _ in range(half.bit_length()):
        mixed = []
        for upper, lower in zip(rows[:half], rows[half:], strict=True):
            mixed.append(upper.shuffle(interleaving[:size], lower))
            mixed.append(upper.shuffle(interleaving[size:], lower))
        rows = mixed
    return rows


def _weights(form: Format, source: list[Value]) -> list[Value]:
    """The numbers in the source's words."""
    if form.source_dtype.itemsize == WORD_BYTES:
        return [words.view(words.code.floats) for words in source]
    weights = []
    for words in source:
        weights += maths.bfloat16_pair(words)
    return weights


def _joined_halves(first: Value, second: Value) -> Value:
    """The low 16 bits of each lane of `first`, followed by those of `second`."""
    return first.convert("trunc", INT16).shuffle(range(2 * first.lanes), second.convert("trunc", INT16))


def _scales(code: Code, form: Format, blocks: Value, source_words: Callable[[Value], list[Value]]) -> Value:
    """What one unit of each output's weights is worth."""
    if form not in (layout.INT8, layout.INT16):
        return code.value(1, code.floats)
    peaks = code.value(0, code.integers)
    for block in code.range(0, blocks, updating=[peaks]):
        for weights in _weights(form, source_words(block)):
            peaks.set(maths.larger(peaks, maths.magnitude_bits(weights)))
    if form == layout.INT16:
        return maths.larger(peaks.view(code.floats) / MAX_INT16_LEVEL, MIN_SCALE)
    return maths.nearest_bfloat16(maths.larger(peaks.view(code.floats) / 127, MIN_SCALE))


def _int16_words(weights: list[Value], scales: Value) -> list[Value]:
    units = maths.reciprocal(scales)
    values = [maths.rounded(weight * units) & 0xFFFF for weight in weights]
    return [even | (odd << 16) for even, odd in zip(values[::2], values[1::2], strict=True)]


def _int8_words(weights: list[Value], scales: Value) -> list[Value]:
    values = [_level(weight / scales, -127, 127) & 0xFF for weight in weights]
    pairs = [even | (odd << 8) for even, odd in zip(values[::2], values[1::2], strict=True)]
    return [_joined_halves(first, second) for first, second in zip(pairs[::2], pairs[1::2], strict=True)]


def _int4_words(weights: list[Value]) -> list[Value]:
    code = weights[0].code
    lowest = weights[0]
    highest = weights[0]
    for weight in weights[1:]:
        lowest = maths.smaller(lowest, weight)
        # A NaN must reach the scale, so that a damaged checkpoint is reported and not played.
        highest = weight.equals(weight).choose(maths.larger(highest, weight), weight)
    scales = maths.nearest_bfloat16(maths.larger((highest - lowest) / 15, MIN_SCALE))
    middles = maths.nearest_bfloat16(lowest + scales * 8)

    words = [code.value(0, code.integers) for _ in range(BLOCK // 8)]
    for index, weight in enumerate(weights):
        level = _level((weight - middles) / scales + 8, 0, 15) & 0xF
        nibble = (index % 8) ^ 1  # the even input has the high nibble of its byte
        words[index // 8] |= level << (4 * nibble)
    return [*words, (maths.bits(scales) >> 16) | maths.bits(middles)]


def _level(exact: Value, lowest: int, highest: int) -> Value:
    return maths.rounded(maths.smaller(maths.larger(exact, lowest), highest))
