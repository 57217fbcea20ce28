"""How the kernels for whole sequences hold their numbers, and the arguments of those kernels.

With hundreds of rows a product is bound by arithmetic, and not by memory as a step's is. So both of its sides are
narrow, and a row of inputs has one scale, which lets a sum stay in its register from the first input to the last.

Inputs are cut into *lines* of 64 bytes. A *plane* holds the same line of every row, so a tap of a convolution is only
an offset into it. Weights lie in panels, as in `layout.py`. Each tap of a panel starts with its sums' starting values.
"""

import math
from dataclasses import dataclass
from enum import IntEnum

import torch
from torch import Tensor

from .instruction_sets import AVX2, AVX512, NEON, InstructionSet
from .layout import CACHE_LINE_BYTES, WORD_BYTES
from .operations import Operation

LINE_BYTES = CACHE_LINE_BYTES
LINE_WORDS = LINE_BYTES // WORD_BYTES
MAX_INPUTS = 8192  # a row must fit into the scratch memory
ROWS_PER_TASK = 16  # of `WritePlanes`
# Before int8 rounds a line, it flips these signs and takes the Hadamard transform. That spreads an outlier over the
# line, where it would otherwise set the whole row's scale. The weights are turned alike, so the product stays the same.
LINE_SIGNS = tuple(1 - 2 * (0x9E3779B97F4A7C15 >> bit & 1) for bit in range(LINE_BYTES))

HEAD_SIZE = 64  # the only one that the attention kernel takes
BLOCK_KEYS = 128
KEY_BYTES = 2 * HEAD_SIZE
KEY_BLOCK_BYTES = 2 * BLOCK_KEYS * KEY_BYTES + LINE_BYTES  # the keys, the values, and the scale of each


@dataclass(frozen=True)
class Numbers:
    """What a product multiplies."""

    name: str
    dtype: torch.dtype

    @property
    def line_inputs(self) -> int:
        return LINE_BYTES // self.dtype.itemsize

    def max_level(self, instruction_set: InstructionSet, inputs: int) -> int:
        """The largest whole number, of weights and of inputs, with which no sum overflows."""
        if self.dtype == torch.int16:
            return math.isqrt((2**31 - 1) // inputs)
        return 90 if instruction_set == AVX2 else 127  # AVX2 adds each pair of products in 16 bits

    def input_offset(self, instruction_set: InstructionSet) -> int:
        """What is added to each input, because x86 multiplies signed bytes only by unsigned ones."""
        return self.max_level(instruction_set, 1) if self.dtype == torch.int8 and instruction_set != NEON else 0

    def tile_rows(self, instruction_set: InstructionSet) -> int:
        """The rows whose sums fill the registers. AVX2's whole numbers need some for their products."""
        if instruction_set == AVX512:
            return 12
        return 4 if instruction_set == AVX2 and self.dtype != torch.float32 else 6


FLOATS = Numbers("float32", torch.float32)
SHORTS = Numbers("int16", torch.int16)
BYTES = Numbers("int8", torch.int8)
NUMBERS = (FLOATS, SHORTS, BYTES)


class PreludeKind(IntEnum):
    NONE = 0
    NORM = 1
    SNAKE = 2
    SILU = 3
    GELU = 4
    GELU_TANH = 5


@dataclass
class WritePlanes(Operation):
    """Applies a prelude, and writes a product's inputs. A task is some rows of the planes."""

    source: Tensor  # [sequences, frames, inputs]
    frames: int
    inputs: int
    prelude: int
    factors: Tensor | None  # a norm's gain, or Snake's alpha
    terms: Tensor | None  # a norm's shift, or Snake's height
    eps: float
    max_level: float
    planes: Tensor  # uint8: [lines, rows, LINE_BYTES]
    row_scales: Tensor
    rows: int
    sequence_rows: int  # a sequence's frames, with the rows of zeros around them
    zeros_in_front: int


@dataclass
class Convolve(Operation):
    """A convolution. A task is some panels times one chunk of a sequence."""

    words: Tensor
    scales: Tensor  # [2, outputs]: the scale of each output's weights, and its bias
    outputs: int
    lines: int
    taps: int
    dilation: int
    planes: Tensor
    row_scales: Tensor
    sequences: int
    sequence_rows: int
    frames: int
    chunk_frames: int
    task_panels: int
    target: Tensor  # [sequences, frames, outputs]
    residual: Tensor | None  # likewise
    gate: Tensor | None


@dataclass
class WriteKeys(Operation):
    """Rounds keys and values to whole numbers. A task is one block of one head of one sequence."""

    qkv: Tensor  # [sequences, frames, 3, heads, HEAD_SIZE]
    frames: int
    heads: int
    blocks: Tensor  # uint8: [sequences, heads, blocks, KEY_BLOCK_BYTES]


@dataclass
class AttendAll(WriteKeys):
    """Attention without a mask. A task is two vectors of the queries of one head of one sequence."""

    target: Tensor  # [sequences, frames, heads, HEAD_SIZE]
    first_task: int
