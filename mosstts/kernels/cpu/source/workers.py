"""The function with which each thread works through a program.

A thread claims tasks until an operation has none left, and then waits until all of them are done. It never waits for
a thread that has claimed nothing, so one thread alone can finish a program, and a busy machine cannot deadlock it.
"""

from llvmlite import ir

from ..instruction_sets import NEON
from ..layout import SCRATCH_BYTES
from ..operations import CELL_BYTES, CLAIMED_CELL, DONE_CELL, KERNEL_CELL, ROW_CELLS, TASKS_CELL
from .code import ADDRESS, INT32, INT64, KERNEL, VOID, Code, Value

# What `torch_parallel_for` calls: a range of the threads' indices, and the address of a `program.Launch`.
WORKER = ir.FunctionType(VOID, [INT64, INT64, ADDRESS])
ARM_YIELD = 1


def write_work(code: Code) -> None:
    thread, _, launch = code.parameters
    table = launch.load(ADDRESS)
    operations = (launch + CELL_BYTES).load(INT64)
    scratch = (launch + 2 * CELL_BYTES).load(ADDRESS) + thread * SCRATCH_BYTES
    for index in code.range(0, operations):
        _work_on(code, table + index * (ROW_CELLS * CELL_BYTES), scratch)


def _work_on(code: Code, row: Value, scratch: Value) -> None:
    claimed = row + CLAIMED_CELL * CELL_BYTES
    done = row + DONE_CELL * CELL_BYTES
    tasks = (row + TASKS_CELL * CELL_BYTES).load(INT64)
    kernel = (row + KERNEL_CELL * CELL_BYTES).load(KERNEL.as_pointer())

    task = _count_up(claimed)
    for _ in code.repeat(lambda: task < tasks, updating=[task]):
        code.builder.call(kernel.raw, [row.raw, task.raw, scratch.raw])
        _count_up(done)
        task.set(_count_up(claimed))
    for _ in code.repeat(lambda: _read_counter(done) < tasks):
        _pause(code)


def _count_up(counter: Value) -> Value:
    """Add one, and return the count before that."""
    builder = counter.code.builder
    return Value(counter.code, builder.atomic_rmw("add", counter.pointer_to(INT64), INT64(1), "acq_rel"))


def _read_counter(counter: Value) -> Value:
    builder = counter.code.builder
    return Value(counter.code, builder.load_atomic(counter.pointer_to(INT64), "acquire", CELL_BYTES))


def _pause(code: Code) -> None:
    if code.instruction_set == NEON:
        code.intrinsic("aarch64.hint", VOID, code.value(ARM_YIELD, INT32))
    else:
        code.intrinsic("x86.sse2.pause", VOID)
