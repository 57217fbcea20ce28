"""Integer dot products within each 32-bit lane. They are all that differs between the instruction sets."""

from ..instruction_sets import AVX2, NEON
from .code import INT8, INT16, INT32, Value, vector


def add_pair_products(sums: Value, weights: Value, inputs: Value) -> Value:
    """Add two products of signed 16-bit numbers to each lane."""
    code = sums.code
    shorts = vector(INT16, 2 * code.lanes)
    weights = weights.view(shorts)
    inputs = inputs.view(shorts)
    if code.instruction_set == AVX2:
        return sums + code.intrinsic("x86.avx2.pmadd.wd", sums.type, weights, inputs)
    if code.instruction_set != NEON:
        # No sum comes near saturating. LLVM would split the plain instruction into two, which halves its speed.
        return _vnni("vpdpwssds", sums, weights, inputs)
    for first in (0, 1):
        lanes = range(first, shorts.count, 2)
        sums = sums + weights.shuffle(lanes).convert("sext", INT32) * inputs.shuffle(lanes).convert("sext", INT32)
    return sums


def add_quad_products(sums: Value, levels: Value, inputs: Value) -> Value:
    """Add four products of a level and a signed byte to each lane.

    A level is an unsigned byte on x86, and a signed one on NEON. On AVX2, a sum of two products must fit into 16 bits.
    """
    code = sums.code
    levels = levels.view(vector(INT8, 4 * code.lanes))
    inputs = inputs.view(levels.type)
    if code.instruction_set == AVX2:
        pairs = code.intrinsic("x86.avx2.pmadd.ub.sw", vector(INT16, 2 * code.lanes), levels, inputs)
        return add_pair_products(sums, pairs, code.value(1, pairs.type))
    if code.instruction_set != NEON:
        return _vnni("vpdpbusd", sums, levels, inputs)
    registers = []
    for half in (0, 1):
        operands = [_half(operand, half) for operand in (sums, levels, inputs)]
        registers.append(code.intrinsic("aarch64.neon.sdot.v4i32.v16i8", operands[0].type, *operands))
    return registers[0].shuffle(range(code.lanes), registers[1])


def _vnni(instruction: str, sums: Value, left: Value, right: Value) -> Value:
    """With the operand types of older LLVM releases, which the newer ones still accept."""
    name = f"x86.avx512.{instruction}.{32 * sums.lanes}"
    return sums.code.intrinsic(name, sums.type, sums, left.view(sums.type), right.view(sums.type))


def _half(lanes: Value, index: int) -> Value:
    count = lanes.lanes // 2
    return lanes.shuffle(range(index * count, (index + 1) * count))
