"""The two kernels of a matrix product: one writes the inputs as records, and one multiplies the panels by them.

Each output is summed in one order, whatever the tile. So a row's result does not depend on the other rows.
"""

from types import SimpleNamespace

from ..layout import BLOCK, CACHE_LINE_BYTES, WORD_BYTES, Format
from ..operations import ActivationKind, Multiply, Prepare
from . import maths
from .code import ADDRESS, FLOAT, FLOAT_BYTES, INT32, INT64, Code, Value, vector
from .formats import ARITHMETIC

PAGE_BYTES = 4096
PREFETCHED_PAGES = 8  # at once
PREFETCH_GROUP_BYTES = PREFETCHED_PAGES * PAGE_BYTES
PREFETCH_LEAD_BYTES = PREFETCH_GROUP_BYTES + 1024  # how far ahead of a step's product the weights are asked for
PREFETCH_STEPS = 2  # the weights of so many steps are asked for together
ACTIVATIONS = {
    ActivationKind.SILU: maths.silu,
    ActivationKind.GELU_TANH: maths.gelu_tanh,
    ActivationKind.GELU: maths.gelu,
}


def write_prepare(code: Code, form: Format) -> None:
    given = code.arguments(Prepare)
    block_floats = vector(FLOAT, BLOCK)
    blocks = maths.pieces(given.inputs, BLOCK)
    # The last tile is filled up with copies of the last row.
    row = given.source + maths.smaller(code.task, given.rows - 1) * given.stride * FLOAT_BYTES
    row_in_tile = code.task % given.tile_rows
    records = given.records + ((code.task - row_in_tile) * blocks + row_in_tile) * form.record_bytes

    for block in code.range(0, blocks):
        source = row + block * (BLOCK * FLOAT_BYTES)
        code.scratch.store(source.load(block_floats))
        _activate_scratch(code, given.activation)
        with code.when(given.gated > 0):
            values = (source + given.inputs * FLOAT_BYTES).load(block_floats)
            code.scratch.store(code.scratch.load(block_floats) * values)
        is_input = code.lane_indices(BLOCK) < (given.inputs - block * BLOCK).convert("trunc", INT32)
        inputs = is_input.choose(code.scratch.load(block_floats), 0)
        ARITHMETIC[form].write_record(records + block * given.tile_rows * form.record_bytes, inputs)


def _activate_scratch(code: Code, chosen: Value) -> None:
    for kind, activation in ACTIVATIONS.items():
        with code.when(chosen.equals(kind)):
            code.scratch.store(activation(code.scratch.load(vector(FLOAT, BLOCK))))


def write_multiply(code: Code, form: Format) -> None:
    given = code.arguments(Multiply)
    block_bytes = form.block_words * 2 * code.vector_bytes
    panel_bytes = given.blocks * block_bytes
    chunk_tasks = maths.pieces(given.panels, given.task_panels)
    first_panel = code.task % chunk_tasks * given.task_panels
    first_row = code.task // chunk_tasks * given.chunk_rows
    tiles = maths.pieces(maths.smaller(given.rows - first_row, given.chunk_rows), given.tile_rows)

    # One tile streams the weights. Several share the fetching of the next panel, which then hides behind their work.
    lead_bytes = (tiles > 1).choose(panel_bytes, PREFETCH_LEAD_BYTES)
    ahead_step = maths.pieces(code.value(2 * code.vector_bytes), tiles)
    tile_share = panel_bytes // tiles

    for panel in code.range(first_panel, maths.smaller(first_panel + given.task_panels, given.panels)):
        words = given.words + panel * panel_bytes
        for tile in code.range(0, tiles):
            row = first_row + tile * given.tile_rows
            records = given.records + row * given.blocks * form.record_bytes
            ahead = words + lead_bytes + tile * tile_share
            for size in code.instruction_set.tile_sizes:
                with code.when(given.tile_rows.equals(size)):
                    Tile(code, form, size, ahead, ahead_step).multiply(words, records, given.blocks)
            _write_results(code, given, panel, row)


class Tile:
    """Multiplies one panel by `rows` rows. The totals go to the scratch memory, two vectors for each row."""

    def __init__(self, code: Code, form: Format, rows: int, ahead: Value, ahead_step: Value) -> None:
        """Each step prefetches from `ahead`, and moves it on by `ahead_step` bytes."""
        self.code = code
        self.form = form
        self.arithmetic = ARITHMETIC[form]
        self.rows = rows
        self.step_bytes = 2 * code.vector_bytes
        self.ahead = code.value(ahead)
        self.ahead_step = ahead_step
        # A full tile of short vectors is bound by arithmetic. Dealing addresses out to pages would cost it up to 15%.
        self.prefetches_in_order = code.vector_bytes < CACHE_LINE_BYTES and rows == max(code.instruction_set.tile_sizes)

    def multiply(self, words: Value, records: Value, blocks: Value) -> None:
        code = self.code
        for index in range(2 * self.rows):
            (code.scratch + index * code.vector_bytes).store(code.value(0, code.floats))
        for block in code.range(0, blocks, updating=[self.ahead]):
            block_words = words + block * (self.form.block_words * self.step_bytes)
            block_records = records + block * (self.rows * self.form.record_bytes)
            sums = self._block_sums(block_words, block_records)
            self._add_block(sums, block_words, block_records)

    def _block_sums(self, words: Value, records: Value) -> list[Value]:
        code = self.code
        arithmetic = self.arithmetic
        record_step = arithmetic.parts * WORD_BYTES
        sums = [code.value(0, vector(arithmetic.sum_type, code.lanes)) for _ in range(2 * self.rows)]

        def add_steps(first_words: Value, first_records: Value) -> None:
            for step in range(arithmetic.unrolled_steps):
                self._prefetch(step)
                self._add_step(sums, first_words + step * self.step_bytes, first_records + step * record_step)

        if arithmetic.unrolled_steps == arithmetic.steps:
            add_steps(words, records)
            return sums
        for first in code.range(0, arithmetic.steps, arithmetic.unrolled_steps, updating=[*sums, self.ahead]):
            add_steps(words + first * self.step_bytes, records + first * record_step)
        return sums

    def _add_step(self, sums: list[Value], words: Value, records: Value) -> None:
        code = self.code
        arithmetic = self.arithmetic
        halves = [arithmetic.load_weights(words), arithmetic.load_weights(words + code.vector_bytes)]
        for part in range(arithmetic.parts):
            for row in range(self.rows):
                address = records + (row * self.form.record_bytes + part * WORD_BYTES)
                inputs = address.load(arithmetic.sum_type).spread(code.lanes)
                for variable, weights in zip(sums[2 * row : 2 * row + 2], halves, strict=True):
                    variable.set(arithmetic.accumulate(variable, weights[part], inputs))

    def _add_block(self, sums: list[Value], words: Value, records: Value) -> None:
        code = self.code
        arithmetic = self.arithmetic
        for step in range(arithmetic.steps, self.form.block_words):
            self._prefetch(step)
        for half in range(2):
            grid = arithmetic.load_grid(words + (arithmetic.steps * self.step_bytes + half * code.vector_bytes))
            for row in range(self.rows):
                index = 2 * row + half
                totals = code.scratch + index * code.vector_bytes
                record = records + row * self.form.record_bytes
                totals.store(arithmetic.add_block(totals.load(code.floats), sums[index], record, grid))

    def _prefetch(self, step: int) -> None:
        if step % PREFETCH_STEPS == 0:
            prefetch = self.code.prefetch if self.prefetches_in_order else _prefetch_across_pages
            prefetch(self.ahead, PREFETCH_STEPS * self.step_bytes)
        self.ahead.set(self.ahead + self.ahead_step)


def _prefetch_across_pages(address: Value, size: int) -> None:
    """Prefetch `size` bytes of the group of pages that holds `address`. A sweep of the group fetches all of it.

    The cache lines are dealt out to the pages in turn. A core follows each page with a prefetcher of its own, so it
    reads a third faster this way than when it finishes one page before the next.
    """
    number = address.convert("ptrtoint", INT64)
    group = number & -PREFETCH_GROUP_BYTES
    turn = (number & (PREFETCH_GROUP_BYTES - size)) // CACHE_LINE_BYTES
    first = group + turn % PREFETCHED_PAGES * PAGE_BYTES + turn // PREFETCHED_PAGES * CACHE_LINE_BYTES
    for page in range(size // CACHE_LINE_BYTES):
        address.code.prefetch(first.convert("inttoptr", ADDRESS) + page * PAGE_BYTES, CACHE_LINE_BYTES)


def _write_results(code: Code, given: SimpleNamespace, panel: Value, first_row: Value) -> None:
    """Scale a tile's totals, add the bias, and store them or add them to the residual."""
    panel_floats = vector(FLOAT, 2 * code.lanes)
    offset = panel * (2 * code.vector_bytes)
    scales = (given.scales + offset).load(panel_floats)
    bias = (given.bias + offset).load(panel_floats)
    adds = given.residual_scale.is_given()
    for row in code.range(0, maths.smaller(given.rows - first_row, given.tile_rows)):
        totals = (code.scratch + row * (2 * code.vector_bytes)).load(panel_floats)
        results = maths.multiply_add(totals, scales, bias)
        target = given.target + (first_row + row) * given.stride * FLOAT_BYTES + offset
        with code.builder.if_else(adds.raw) as (when_adding, when_storing):
            with when_adding:
                residual_scale = (given.residual_scale + offset).load(panel_floats)
                target.store(maths.multiply_add(results, residual_scale, target.load(panel_floats)))
            with when_storing:
                target.store(results)
