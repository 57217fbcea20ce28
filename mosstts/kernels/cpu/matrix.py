"""A matrix in the layout of our products, and the operations that multiply by it."""

from __future__ import annotations

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from ..quantized import Int4
from . import weight_memory
from .layout import BLOCK, INT4, WORD_BYTES, Format, padded, pieces
from .library import Library
from .operations import ActivationKind, Multiply, Pack, Prepare
from .program import Program, new_floats, require

PIECE_BYTES = 4 << 20  # a matrix is read and packed in pieces, which stay in the processor's cache meanwhile
CHUNK_BYTES = 640 << 10  # of the records that a task multiplies, which stay in the second-level cache
TASKS_PER_THREAD = 4  # more would even out the threads' speeds better, and each starts with nothing prefetched

# Gives the rows of a matrix from one index up to another.
ReadRows = Callable[[int, int], Tensor]


class PackedMatrix:
    """A linear layer's weights and bias. Both sides of the matrix are padded with zeros to whole blocks."""

    def __init__(self, library: Library, form: Format, outputs: int, inputs: int, bias: Tensor | None) -> None:
        """The weights are left unset. Use `pack` or `of_int4`."""
        panel_outputs = library.instruction_set.panel_outputs
        self.library = library
        self.form = form
        self.shape = (outputs, inputs)
        self.blocks = pieces(inputs, BLOCK)
        self.panels = padded(outputs) // panel_outputs
        words_shape = (self.panels, self.blocks, form.block_words, panel_outputs)
        self.words = weight_memory.allocate(math.prod(words_shape) * WORD_BYTES).view(torch.int32).view(words_shape)
        self.scales = new_floats(padded(outputs))
        self.bias = padded_vector(bias, outputs, default=0)

    @classmethod
    def pack(
        cls, library: Library, form: Format, shape: tuple[int, int], read: ReadRows, bias: Tensor | None = None
    ) -> PackedMatrix:
        """Read, quantise and lay out the matrix piece by piece, so that no second copy of it ever exists."""
        outputs, inputs = shape
        matrix = cls(library, form, outputs, inputs, bias)
        piece_rows = padded(pieces(PIECE_BYTES, inputs * form.source_dtype.itemsize))
        for start in range(0, outputs, piece_rows):
            stop = min(start + piece_rows, outputs)
            rows = read(start, stop).to(form.source_dtype).contiguous()
            require(rows, (stop - start, inputs), form.source_dtype)
            matrix._pack_rows(start, _padded_to_blocks(rows))
        return matrix

    @classmethod
    def of_int4(cls, library: Library, given: Int4, bias: Tensor | None = None) -> PackedMatrix:
        """Lay out a matrix that is quantised already."""
        outputs, inputs = given.shape
        matrix = cls(library, INT4, outputs, inputs, bias)
        levels = given.pairs.contiguous().view(torch.int32).view(outputs, matrix.blocks, 4)
        grids = torch.stack([given.scales, given.middles], 2).view(torch.int32)
        words = F.pad(torch.cat([levels, grids], 2), (0, 0, 0, 0, 0, padded(outputs) - outputs))
        matrix.words.copy_(words.unflatten(0, (matrix.panels, -1)).permute(0, 2, 3, 1))
        matrix.scales.fill_(1)
        return matrix

    def record_floats(self, rows: int) -> int:
        """The size of the tensor that holds the records of `rows` rows."""
        return padded(rows, self._tile_rows(rows)) * self.blocks * self.form.record_bytes // WORD_BYTES

    def add_product(
        self,
        program: Program,
        source: Tensor,
        records: Tensor,
        target: Tensor,
        activation: ActivationKind = ActivationKind.NONE,
        gated: bool = False,
        residual_scale: Tensor | None = None,
    ) -> None:
        """Add the operations for target = activation(source) @ matrix.T + bias. `records` is their working memory.

        The rows of `source` and `target` reach to whole blocks at least. See `Prepare` for `gated`, and `Multiply` for
        `residual_scale`.
        """
        outputs, inputs = self.shape
        rows, source_stride = source.shape
        target_stride = target.shape[1]
        read_width = inputs + padded(inputs) if gated else padded(inputs)
        require(source, (rows, max(source_stride, read_width)))
        require(target, (rows, max(target_stride, padded(outputs))))
        require(records, (max(records.numel(), self.record_floats(rows)),))
        if residual_scale is not None:
            require(residual_scale, (padded(outputs),))
        if program.library is not self.library:
            raise ValueError("The matrix was packed for another instruction set.")

        tile_rows = self._tile_rows(rows)
        prepare = Prepare(source, source_stride, rows, inputs, activation, gated, records, tile_rows)
        program.add(f"prepare_{self.form.name}", padded(rows, tile_rows), prepare)

        chunk_rows = padded(pieces(CHUNK_BYTES, self.blocks * self.form.record_bytes), tile_rows)
        task_panels = pieces(self.panels, TASKS_PER_THREAD * torch.get_num_threads())
        multiply = Multiply(
            words=self.words,
            scales=self.scales,
            bias=self.bias,
            blocks=self.blocks,
            panels=self.panels,
            task_panels=task_panels,
            records=records,
            rows=rows,
            tile_rows=tile_rows,
            chunk_rows=chunk_rows,
            target=target,
            stride=target_stride,
            residual_scale=residual_scale,
        )
        program.add(f"multiply_{self.form.name}", pieces(rows, chunk_rows) * pieces(self.panels, task_panels), multiply)

    def _tile_rows(self, rows: int) -> int:
        sizes = self.library.instruction_set.tile_sizes
        return next((size for size in sizes if size >= rows), sizes[-1])

    def _pack_rows(self, start: int, rows: Tensor) -> None:
        instruction_set = self.library.instruction_set
        first_panel = start // instruction_set.panel_outputs
        pack = Pack(rows, self.words[first_panel:], self.scales[start:], self.blocks)
        program = Program(self.library)
        program.add(f"pack_{self.form.name}", len(rows) // instruction_set.lanes, pack)
        program.run()


def _padded_to_blocks(matrix: Tensor) -> Tensor:
    rows, width = matrix.shape
    padding = (0, -width % BLOCK, 0, -rows % BLOCK)
    return F.pad(matrix, padding) if any(padding) else matrix


def padded_vector(vector: Tensor | None, width: int, default: float) -> Tensor:
    """The vector in float32, padded to whole blocks with `default`. None stands for a vector of `default`."""
    result = new_floats(padded(width)).fill_(default)
    if vector is not None:
        result[:width] = vector
    return result
