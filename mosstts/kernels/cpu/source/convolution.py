"""The kernel that multiplies panels of weights by the planes of a sequence, tap by tap."""

from types import SimpleNamespace

from ..layout import WORD_BYTES, pieces
from ..sequence_layout import FLOATS, LINE_BYTES, LINE_WORDS, Convolve, Numbers
from . import maths
from .code import FLOAT, FLOAT_BYTES, Code, Value, vector
from .tiles import add_step

UNROLLED_STEPS = 4


def write_convolve(code: Code, numbers: Numbers) -> None:
    """Tasks that follow each other share their weights, which so stay in the second-level cache."""
    given = code.arguments(Convolve)
    tile_rows = numbers.tile_rows(code.instruction_set)
    panel_outputs = code.instruction_set.panel_outputs
    chunks = maths.pieces(given.frames, given.chunk_frames)
    first_frame = code.task % chunks * given.chunk_frames
    sequence = code.task // chunks % given.sequences
    first_panel = code.task // (chunks * given.sequences) * given.task_panels
    last_panel = maths.smaller(first_panel + given.task_panels, given.outputs // panel_outputs)
    tap_bytes = (given.lines * LINE_WORDS + 1) * (2 * code.vector_bytes)

    for frame in code.range(first_frame, maths.smaller(first_frame + given.chunk_frames, given.frames), tile_rows):
        rows = maths.smaller(given.frames - frame, tile_rows)
        for panel in code.range(first_panel, last_panel):
            first_output = (sequence * given.frames + frame) * given.outputs + panel * panel_outputs
            _prefetch_results(code, given, first_output, rows)
            for index in range(2 * tile_rows):
                (code.scratch + index * code.vector_bytes).store(code.value(0, code.floats))
            for tap in code.range(0, given.taps):
                words = given.words + (panel * given.taps + tap) * tap_bytes
                _add_tap(code, numbers, given, words, sequence * given.sequence_rows + frame + tap * given.dilation)
            _write_results(code, given, panel, first_output, rows)


def _add_tap(code: Code, numbers: Numbers, given: SimpleNamespace, words: Value, row: Value) -> None:
    """Add to the tile's totals, which are in the scratch memory."""
    step_bytes = 2 * code.vector_bytes
    tile_rows = numbers.tile_rows(code.instruction_set)
    kind = code.floats if numbers == FLOATS else code.integers
    starts = [(words + half * code.vector_bytes).load(kind) for half in range(2)]
    sums = [code.value(start) for start in starts * tile_rows]
    plane_bytes = given.sequences * given.sequence_rows * LINE_BYTES
    for line in code.range(0, given.lines, updating=sums):
        line_words = words + (line * LINE_WORDS + 1) * step_bytes
        inputs = given.planes + line * plane_bytes + row * LINE_BYTES
        for first in code.range(0, LINE_WORDS, UNROLLED_STEPS, updating=sums):
            first_words = line_words + first * step_bytes
            first_inputs = inputs + first * WORD_BYTES
            # The next tile's rows, a share in each round. The processor cannot foresee the jumps between planes.
            for index in range(pieces(tile_rows * UNROLLED_STEPS, LINE_WORDS)):
                ahead = (first * tile_rows >> 4) + (tile_rows + index)
                code.prefetch(inputs + ahead * LINE_BYTES, LINE_BYTES)
            for step in range(UNROLLED_STEPS):
                add_step(numbers, sums, first_words + step * step_bytes, first_inputs + step * WORD_BYTES, LINE_BYTES)

    row_scales = given.row_scales + row * FLOAT_BYTES
    for index, total in enumerate(sums):
        totals = code.scratch + index * code.vector_bytes
        floats = total if numbers == FLOATS else total.convert("sitofp", FLOAT)
        row_scale = (row_scales + index // 2 * FLOAT_BYTES).load(FLOAT)
        totals.store(maths.multiply_add(floats, row_scale, totals.load(code.floats)))


def _prefetch_results(code: Code, given: SimpleNamespace, first_output: Value, rows: Value) -> None:
    for row in code.range(0, rows):
        offset = (first_output + row * given.outputs) * FLOAT_BYTES
        code.prefetch(given.target + offset, 2 * code.vector_bytes)
        with code.when(given.residual.is_given()):
            code.prefetch(given.residual + offset, 2 * code.vector_bytes)


def _write_results(code: Code, given: SimpleNamespace, panel: Value, first_output: Value, rows: Value) -> None:
    panel_floats = vector(FLOAT, 2 * code.lanes)
    panel_offset = panel * (2 * code.vector_bytes)
    scales = (given.scales + panel_offset).load(panel_floats)
    bias = (given.scales + given.outputs * FLOAT_BYTES + panel_offset).load(panel_floats)
    for row in code.range(0, rows):
        offset = (first_output + row * given.outputs) * FLOAT_BYTES
        results = maths.multiply_add((code.scratch + row * (2 * code.vector_bytes)).load(panel_floats), scales, bias)
        with code.builder.if_else(given.residual.is_given().raw) as (when_adding, when_storing):
            with when_adding:
                gate = (given.gate + panel_offset).load(panel_floats)
                residual = (given.residual + offset).load(panel_floats)
                (given.target + offset).store(maths.multiply_add(results, gate, residual))
            with when_storing:
                (given.target + offset).store(results)
