"""The convolution of our CPU kernels, which also apply its prelude and add its residual."""

import functools
import math
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..convolution import Convolution, Norm, Padding, Prelude, Snake
from ..linear import gelu_tanh
from ..quantized import MIN_SCALE
from . import weight_memory
from .layout import WORD_BYTES, padded, pieces
from .library import Library
from .matrix import TASKS_PER_THREAD
from .program import Program, new_floats, require
from .sequence_layout import (
    BYTES,
    FLOATS,
    LINE_BYTES,
    LINE_SIGNS,
    LINE_WORDS,
    ROWS_PER_TASK,
    Convolve,
    Numbers,
    PreludeKind,
    WritePlanes,
)

PIECE_BYTES = 1 << 20  # the weights are rounded and laid out in pieces, which bounds the copies
TASK_WEIGHT_BYTES = 256 << 10  # they stay in the second-level cache while a task's rows pass
MAX_TASK_TILES = 16
ACTIVATION_KINDS: dict[Prelude | None, PreludeKind] = {
    None: PreludeKind.NONE,
    F.silu: PreludeKind.SILU,
    F.gelu: PreludeKind.GELU,
    gelu_tanh: PreludeKind.GELU_TANH,
}


class CpuConvolution(Convolution):
    """Its inputs are padded with zeros to whole lines, and its outputs to whole panels."""

    def __init__(
        self, library: Library, numbers: Numbers, weight: Tensor, bias: Tensor | None, padding: Padding, dilation: int
    ) -> None:
        super().__init__(weight.shape, padding, dilation)
        panel_outputs = library.instruction_set.panel_outputs
        self.library = library
        self.numbers = numbers
        self._lines = pieces(self.inputs, numbers.line_inputs)
        self._padded_inputs = self._lines * numbers.line_inputs
        self._padded_outputs = padded(self.outputs, panel_outputs)
        self._max_level = numbers.max_level(library.instruction_set, self._padded_inputs)

        shape = (self._padded_outputs // panel_outputs, self.taps, 1 + self._lines * LINE_WORDS, panel_outputs)
        self._words = weight_memory.allocate(math.prod(shape) * WORD_BYTES).view(torch.int32).view(shape)
        self._scales = new_floats(2, self._padded_outputs).zero_()
        self._ones = new_floats(self._padded_outputs).fill_(1)
        if bias is not None:
            self._scales[1, : self.outputs] = bias
        piece_outputs = padded(pieces(PIECE_BYTES, weight[0].nbytes), panel_outputs)
        for start in range(0, self.outputs, piece_outputs):
            self._pack(start, weight[start : start + piece_outputs])

    def product(self, x: Tensor, prelude: Prelude | None = None) -> Tensor:
        return self._run(x, prelude, None, None)[..., : self.outputs]

    def added_to(
        self, residual: Tensor, x: Tensor, prelude: Prelude | None = None, gate: Tensor | None = None
    ) -> Tensor:
        if self.outputs != self._padded_outputs:
            return super().added_to(residual, x, prelude, gate)
        return self._run(x, prelude, residual.contiguous(), self._ones if gate is None else gate)

    def _pack(self, start: int, weight: Tensor) -> None:
        instruction_set = self.library.instruction_set
        panel_outputs = instruction_set.panel_outputs
        rows = _spare((padded(len(weight), panel_outputs), self.taps, self._padded_inputs), torch.float32).zero_()
        rows[: len(weight), :, : self.inputs] = weight.mT
        levels, scales = self._rounded(rows)
        self._scales[0, start : start + len(rows)] = scales

        words = self._words[start // panel_outputs :][: len(rows) // panel_outputs].permute(0, 3, 1, 2)
        narrow = _spare(levels.shape, self.numbers.dtype).copy_(levels)
        words[..., 1:] = narrow.view(torch.int32).view(*words.shape[:3], -1)
        offset = self.numbers.input_offset(instruction_set)
        words[..., 0] = (levels.sum(2).int() * -offset).view(words.shape[:3]) if offset else 0

    def _rounded(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """[outputs, taps, inputs] as the product takes it, and what one unit of each output's weights is worth."""
        if self.numbers == FLOATS:
            return rows, rows.new_ones(len(rows))
        if self.numbers == BYTES:
            lines = rows.view(-1, LINE_BYTES)
            rows = torch.mm(lines, _turning(), out=_spare(lines.shape, torch.float32)).view(rows.shape)
        peaks = torch.maximum(rows.amax((1, 2)), -rows.amin((1, 2)))
        scales = (peaks / self._max_level).clamp_(min=MIN_SCALE)
        return rows.div_(scales[:, None, None]).round_(), scales

    def _run(self, x: Tensor, prelude: Prelude | None, residual: Tensor | None, gate: Tensor | None) -> Tensor:
        instruction_set = self.library.instruction_set
        tile_rows = self.numbers.tile_rows(instruction_set)
        sequences, length, _ = x.shape
        reach = self.dilation * (self.taps - 1)
        frames = length + sum(self.padding) - reach
        if x.shape[2] != self.inputs or frames < 1 or sequences < 1:
            raise ValueError(f"A convolution of {self.inputs} inputs and {self.taps} taps got {list(x.shape)}.")
        target = new_floats(sequences, frames, self._padded_outputs)
        if residual is not None and gate is not None:
            require(residual, target.shape)
            require(gate, (self._padded_outputs,))

        # An odd number of rows keeps the planes from falling on the same sets of the cache.
        sequence_rows = (padded(frames, tile_rows) + reach) | 1
        written = self._write_planes(x, prelude, sequence_rows)
        program = Program(self.library)
        program.add(f"planes_{self.numbers.name}", pieces(written.rows, ROWS_PER_TASK), written)

        panels = len(self._words)
        groups = min(panels, pieces(self._words.nbytes, TASK_WEIGHT_BYTES))
        task_panels = pieces(panels, groups)
        tiles = pieces(frames, tile_rows)
        task_tiles = pieces(sequences * tiles * groups, 2 * TASKS_PER_THREAD * torch.get_num_threads())
        chunk_frames = min(task_tiles, MAX_TASK_TILES) * tile_rows
        convolve = Convolve(
            words=self._words,
            scales=self._scales,
            outputs=self._padded_outputs,
            lines=self._lines,
            taps=self.taps,
            dilation=self.dilation,
            planes=written.planes,
            row_scales=written.row_scales,
            sequences=sequences,
            sequence_rows=sequence_rows,
            frames=frames,
            chunk_frames=chunk_frames,
            task_panels=task_panels,
            target=target,
            residual=residual,
            gate=gate,
        )
        tasks = sequences * pieces(frames, chunk_frames) * pieces(panels, task_panels)
        program.add(f"convolve_{self.numbers.name}", tasks, convolve)
        program.run()
        return target

    def _write_planes(self, x: Tensor, prelude: Prelude | None, sequence_rows: int) -> WritePlanes:
        """The operation, with new memory for its planes. PyTorch applies a prelude that the kernel cannot."""
        missing_inputs = self._padded_inputs - self.inputs
        fused = None if missing_inputs else _fused(prelude)
        if fused is None:
            x = F.pad(x if prelude is None else prelude(x), (0, missing_inputs))
        kind, factors, terms, eps = fused or (PreludeKind.NONE, None, None, 0.0)
        x = x.contiguous()
        require(x, x.shape)
        for vector in (factors, terms):
            if vector is not None:
                require(vector, (self.inputs,))
        rows = len(x) * sequence_rows
        return WritePlanes(
            source=x,
            frames=x.shape[1],
            inputs=self._padded_inputs,
            prelude=kind,
            factors=factors,
            terms=terms,
            eps=eps,
            max_level=float(self._max_level),
            planes=torch.empty(self._lines, rows, LINE_BYTES, dtype=torch.uint8, device="cpu"),
            row_scales=new_floats(rows),
            rows=rows,
            sequence_rows=sequence_rows,
            zeros_in_front=self.padding[0],
        )


def _spare(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """Memory for a piece, from NumPy. glibc cannot fit torch's aligned memory into the last piece's freed block."""
    return torch.from_numpy(np.empty(math.prod(shape) * dtype.itemsize, np.uint8)).view(dtype).view(*shape)


def _fused(prelude: Prelude | None) -> tuple[PreludeKind, Tensor | None, Tensor | None, float] | None:
    """The kernel's arguments for a prelude, or None if it does not know it."""
    if isinstance(prelude, Norm):
        return PreludeKind.NORM, prelude.gain, prelude.shift, float(prelude.eps)
    if isinstance(prelude, Snake):
        return PreludeKind.SNAKE, prelude.alpha, prelude.height, 0.0
    return (ACTIVATION_KINDS[prelude], None, None, 0.0) if prelude in ACTIVATION_KINDS else None


@functools.cache
def _turning() -> Tensor:
    """Turns a line of weights as the kernel turns one of inputs, and divides by what both lengthen the product."""
    lanes = range(LINE_BYTES)
    signs = [[LINE_SIGNS[row] * (-1) ** (row & column).bit_count() for column in lanes] for row in lanes]
    return torch.tensor(signs, dtype=torch.float32, device="cpu") / LINE_BYTES
