"""A thin layer over `llvmlite.ir`, with which a kernel reads like the loop that it compiles to.

A `Value` is a number, a vector or an address at run time. Python's own loops and conditions run while the kernel is
written, so they unroll and specialise it. `Code.range`, `Code.repeat` and `Code.when` run in the kernel.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from types import SimpleNamespace
from typing import TypeAlias

from llvmlite import ir

from ..instruction_sets import InstructionSet
from ..layout import CACHE_LINE_BYTES
from ..operations import CELL_BYTES, FIRST_ARGUMENT_CELL, Operation

INT8 = ir.IntType(8)
INT16 = ir.IntType(16)
INT32 = ir.IntType(32)
INT64 = ir.IntType(64)
HALF = ir.HalfType()
FLOAT = ir.FloatType()
DOUBLE = ir.DoubleType()
ADDRESS = INT8.as_pointer()
VOID = ir.VoidType()
FLOAT_BYTES = 4
# A kernel gets its operation's row of the program, the index of a task, and the thread's scratch memory.
KERNEL = ir.FunctionType(VOID, [ADDRESS, INT64, ADDRESS])

Operand: TypeAlias = "Value | int | float"


def vector(element: ir.Type, lanes: int) -> ir.VectorType:
    return ir.VectorType(element, lanes)


def _arithmetic(on_integers: str, on_floats: str = "") -> Callable[[Value, Operand], Value]:
    def apply(left: Value, right: Operand) -> Value:
        first, second = left.code.matched(left, right)
        instruction = getattr(left.code.builder, on_floats if first.is_float else on_integers)
        return Value(left.code, instruction(first.raw, second.raw))

    return apply


def _comparison(symbol: str) -> Callable[[Value, Operand], Value]:
    def apply(left: Value, right: Operand) -> Value:
        builder = left.code.builder
        first, second = left.code.matched(left, right)
        instruction = builder.fcmp_ordered if first.is_float else builder.icmp_signed
        return Value(left.code, instruction(symbol, first.raw, second.raw))

    return apply


class Value:
    """Integers are signed, but for `>>`. Adding to an address counts bytes. Every comparison with NaN is false."""

    def __init__(self, code: Code, raw: ir.Value) -> None:
        self.code = code
        self.raw = raw

    _add = _arithmetic("add", "fadd")
    __sub__ = _arithmetic("sub", "fsub")
    __mul__ = _arithmetic("mul", "fmul")
    __truediv__ = _arithmetic("", "fdiv")
    __floordiv__ = _arithmetic("sdiv")
    __mod__ = _arithmetic("srem")
    __and__ = _arithmetic("and_")
    __or__ = _arithmetic("or_")
    __lshift__ = _arithmetic("shl")
    __rshift__ = _arithmetic("lshr")
    __lt__ = _comparison("<")
    __le__ = _comparison("<=")
    __gt__ = _comparison(">")
    __ge__ = _comparison(">=")
    equals = _comparison("==")

    def __add__(self, other: Operand) -> Value:
        if self.type != ADDRESS:
            return self._add(other)
        return Value(self.code, self.code.builder.gep(self.raw, [self.code.value(other).raw]))

    def __bool__(self) -> bool:
        raise TypeError("A kernel's value is not known while the kernel is written. Use `Code.when` or `choose`.")

    @property
    def type(self) -> ir.Type:
        return self.raw.type

    @property
    def lanes(self) -> int:
        """0 for a scalar."""
        return self.type.count if isinstance(self.type, ir.VectorType) else 0

    @property
    def is_float(self) -> bool:
        return (self.type.element if self.lanes else self.type) in (HALF, FLOAT, DOUBLE)

    def set(self, value: Value) -> None:
        """Give a variable its next value. The loops that do so must name it in `updating`."""
        self.raw = value.raw

    def load(self, kind: ir.Type) -> Value:
        return Value(self.code, self.code.builder.load(self.pointer_to(kind), align=1))

    def store(self, value: Value) -> None:
        self.code.builder.store(value.raw, self.pointer_to(value.type), align=1)

    def pointer_to(self, kind: ir.Type) -> ir.Value:
        return self.code.builder.bitcast(self.raw, kind.as_pointer())

    def is_given(self) -> Value:
        """Whether an address is not null."""
        return self.convert("ptrtoint", INT64) > 0

    def view(self, kind: ir.Type) -> Value:
        """The same bits as another type."""
        return Value(self.code, self.code.builder.bitcast(self.raw, kind))

    def convert(self, instruction: str, element: ir.Type) -> Value:
        """Convert each lane with one of LLVM's casts, such as `sext`, `trunc` or `sitofp`."""
        kind = vector(element, self.lanes) if self.lanes else element
        return Value(self.code, getattr(self.code.builder, instruction)(self.raw, kind))

    def shuffle(self, indices: Sequence[int], following: Value | None = None) -> Value:
        """A vector of these lanes. Indices past the last lane reach into `following`."""
        second = self if following is None else following
        mask = ir.Constant(vector(INT32, len(indices)), list(indices))
        return Value(self.code, self.code.builder.shuffle_vector(self.raw, second.raw, mask))

    def lane(self, index: int) -> Value:
        return Value(self.code, self.code.builder.extract_element(self.raw, INT32(index)))

    def spread(self, lanes: int) -> Value:
        """A vector with this scalar in every lane."""
        empty = ir.Constant(vector(self.type, 1), None)
        single = Value(self.code, self.code.builder.insert_element(empty, self.raw, INT32(0)))
        return single.shuffle([0] * lanes)

    def choose(self, if_true: Operand, if_false: Operand) -> Value:
        first, second = self.code.matched(if_true, if_false)
        return Value(self.code, self.code.builder.select(self.raw, first.raw, second.raw))


class Code:
    """One function that is being written."""

    def __init__(
        self, module: ir.Module, instruction_set: InstructionSet, name: str, signature: ir.FunctionType = KERNEL
    ) -> None:
        function = ir.Function(module, signature, name)
        function.attributes.add("nounwind")
        self.builder = ir.IRBuilder(function.append_basic_block())
        self.parameters = [Value(self, parameter) for parameter in function.args]
        self.instruction_set = instruction_set
        self.lanes = instruction_set.lanes
        self.floats = vector(FLOAT, self.lanes)
        self.integers = vector(INT32, self.lanes)
        self.vector_bytes = self.lanes * FLOAT_BYTES

    @property
    def task(self) -> Value:
        return self.parameters[1]

    @property
    def scratch(self) -> Value:
        return self.parameters[2]

    def arguments(self, operation: type[Operation]) -> SimpleNamespace:
        """Load the operation's fields from its row of the program."""
        loaded = SimpleNamespace()
        for index, field in enumerate(dataclasses.fields(operation), FIRST_ARGUMENT_CELL):
            cell = self.parameters[0] + index * CELL_BYTES
            if field.type is float:
                value = cell.load(DOUBLE).convert("fptrunc", FLOAT)
            else:
                value = cell.load(INT64 if field.type is int else ADDRESS)
            setattr(loaded, field.name, value)
        return loaded

    def value(self, operand: Operand, kind: ir.Type = INT64) -> Value:
        """A new variable that starts as `operand`. A Python number becomes a `kind`."""
        if isinstance(operand, Value):
            return Value(self, operand.raw)
        if isinstance(kind, ir.VectorType):
            return Value(self, ir.Constant(kind, [self.value(operand, kind.element).raw] * kind.count))
        return Value(self, ir.Constant(kind, float(operand) if kind == FLOAT else int(operand)))

    def constants(self, numbers: Sequence[float]) -> Value:
        return Value(self, ir.Constant(vector(FLOAT, len(numbers)), [float(number) for number in numbers]))

    def lane_indices(self, lanes: int) -> Value:
        return Value(self, ir.Constant(vector(INT32, lanes), list(range(lanes))))

    def matched(self, left: Operand, right: Operand) -> tuple[Value, Value]:
        """Both in one type: a Python number takes the other's, and a scalar is spread over the other's lanes."""
        if not isinstance(left, Value):
            left = self.value(left, self.value(right).type)
        right = self.value(right, left.type)
        if left.lanes < right.lanes:
            return left.spread(right.lanes), right
        if right.lanes < left.lanes:
            return left, right.spread(left.lanes)
        return left, right

    def intrinsic(self, name: str, result: ir.Type, *arguments: Value) -> Value:
        module = self.builder.module
        name = f"llvm.{name}"
        if name not in module.globals:
            ir.Function(module, ir.FunctionType(result, [argument.type for argument in arguments]), name)
        return Value(self, self.builder.call(module.globals[name], [argument.raw for argument in arguments]))

    def prefetch(self, address: Value, size: int) -> None:
        """Start reading `size` bytes into the cache. Any address is allowed."""
        for_reading = self.value(0, INT32)
        into_all_levels = self.value(3, INT32)
        is_data = self.value(1, INT32)
        for offset in range(0, size, CACHE_LINE_BYTES):
            self.intrinsic("prefetch.p0", VOID, address + offset, for_reading, into_all_levels, is_data)

    def when(self, condition: Value) -> AbstractContextManager[None]:
        return self.builder.if_then(condition.raw)

    def repeat(self, condition: Callable[[], Value], updating: Sequence[Value] = ()) -> Iterator[None]:
        """A `while` loop. Python runs the body of `for _ in code.repeat(...)` once, to write it."""
        builder = self.builder
        before = builder.block
        head = builder.append_basic_block()
        body = builder.append_basic_block()
        after = builder.append_basic_block()
        builder.branch(head)

        builder.position_at_end(head)
        phis = [builder.phi(variable.type) for variable in updating]
        for variable, phi in zip(updating, phis, strict=True):
            phi.add_incoming(variable.raw, before)
            variable.raw = phi
        builder.cbranch(condition().raw, body, after)

        builder.position_at_end(body)
        yield
        for variable, phi in zip(updating, phis, strict=True):
            phi.add_incoming(variable.raw, builder.block)
            variable.raw = phi
        builder.branch(head)
        builder.position_at_end(after)

    def range(self, start: Operand, stop: Operand, step: int = 1, updating: Sequence[Value] = ()) -> Iterator[Value]:
        index = self.value(start)
        for _ in self.repeat(lambda: index < stop, [index, *updating]):
            yield self.value(index)
            index.set(index + step)
