"""The arguments of each kernel. A kernel finds a tensor's address, or 0 for None, under the field's name.

Tensors are contiguous, and float32 unless a comment says otherwise. A stride is the length of a tensor's rows.
"""

from dataclasses import dataclass
from enum import IntEnum

from torch import Tensor

# A program is a table of 64-bit cells with one row for each operation: these four, and then its arguments.
CLAIMED_CELL = 0
DONE_CELL = 1
TASKS_CELL = 2
KERNEL_CELL = 3
FIRST_ARGUMENT_CELL = 8  # on another cache line than the counters, which the threads keep writing
ROW_CELLS = 24
CELL_BYTES = 8
# A layer's `stores` are the addresses of its keys and values, their capacity, and those of an int8 cache's scales.
CAPACITY_CELL = 2
SCALES_CELL = 3
STORE_CELLS = 5


class ActivationKind(IntEnum):
    NONE = 0
    SILU = 1
    GELU_TANH = 2
    GELU = 3


@dataclass
class Operation:
    """Work that is cut into tasks, which may run in any order and on any thread."""


@dataclass
class Pack(Operation):
    """Quantises and lays out some rows of a matrix. A task is one vector of outputs."""

    source: Tensor  # [outputs, blocks * BLOCK], in the format's source dtype
    words: Tensor  # from the panel of the first of these outputs on
    scales: Tensor  # likewise
    blocks: int


@dataclass
class Normalize(Operation):
    """RMSNorm or LayerNorm. A task is one row."""

    source: Tensor
    target: Tensor
    stride: int
    width: int
    gain: Tensor
    bias: Tensor
    centers: int  # whether the mean is subtracted
    eps: float


@dataclass
class Prepare(Operation):
    """Applies an activation and writes a product's records. A task is one row of a tile."""

    source: Tensor
    stride: int
    rows: int
    inputs: int
    activation: int
    gated: int  # whether the `inputs` numbers that follow in each row multiply the activated ones
    records: Tensor
    tile_rows: int


@dataclass
class Multiply(Operation):
    """A matrix product. A task is some panels times one chunk of the rows."""

    words: Tensor
    scales: Tensor
    bias: Tensor
    blocks: int
    panels: int
    task_panels: int
    records: Tensor
    rows: int
    tile_rows: int
    chunk_rows: int
    target: Tensor
    stride: int
    residual_scale: Tensor | None  # if given, the result is multiplied by it and added to the target


@dataclass
class HeadOperation(Operation):
    """What the two halves of attention share. The rows are sequences of `length` new positions each."""

    queries: Tensor  # [rows, stride]
    stride: int
    length: int
    heads: int
    kv_heads: int
    head_size: int
    stores: Tensor  # int64: [STORE_CELLS]
    starts: Tensor  # int64: where each sequence's first new position goes in the stores


@dataclass
class Rotate(HeadOperation):
    """Normalises and rotates the heads, and writes the queries, keys and values to their places. A task is one row."""

    qkv: Tensor
    qkv_stride: int
    gain: Tensor  # [query and key heads, head_size]
    normalizes: int
    eps: float
    angles: Tensor  # [rows, 2, head_size]: cosines and signed sines
    pairs_neighbours: int


@dataclass
class Attend(HeadOperation):
    """Replaces the queries by what they attend to. A task is one vector of the queries that share a KV head."""

    window: int  # how many positions a query sees, its own included


@dataclass
class Draw(Operation):
    """What `sampling.draw` does. A task is one channel of one row."""

    logits: Tensor
    uniforms: Tensor
    repeated: Tensor | None  # bool
    temperature: Tensor
    top_p: Tensor
    top_k: Tensor  # int64
    penalty: Tensor
    channels: int
    choices: int
    drawn: Tensor  # int64


@dataclass
class DrawWide(Operation):
    """What `wide_sampling.draw` does. A task is one row."""

    logits: Tensor
    uniforms: Tensor
    repeated: Tensor  # bool
    temperature: Tensor
    top_p: Tensor
    top_k: Tensor  # int64
    penalty: Tensor
    cut: int
    min_p: float
    penalty_last: int
    choices: int
    drawn: Tensor  # int64
