"""How weights and inputs lie in memory, which the kernels and their callers must agree on.

A matrix is cut into *panels* of two vectors of outputs. A panel holds one 32-bit *word* for each of its outputs, then
the next word for each, and so on. So a product reads memory straight through, and never sums across a vector.

The inputs are cut into *blocks* of 32. A *record* is one block of one row, in the numbers that the product multiplies
by. A *tile* is the few rows that are multiplied at once, and its records lie block by block.
"""

from dataclasses import dataclass

import torch

BLOCK = 32
WORD_BYTES = 4
CACHE_LINE_BYTES = 64
SCRATCH_BYTES = 1 << 16  # for each thread; Windows would need a library call for so large a stack frame
CACHE_DTYPES = {torch.float32: "float32", torch.bfloat16: "bfloat16"}  # with their names in the kernels' names
STORE_DTYPES = {**CACHE_DTYPES, torch.int8: "int8"}  # of the keys and values themselves
HEAD_MULTIPLE = 8
MAX_HEAD_SIZE = 256  # what attention can hold in the scratch memory
MAX_CHOICES = 4096  # likewise for sampling
MAX_INT16_LEVEL = 8191  # of weights and of inputs, so that a block's sum fits into 32 bits


@dataclass(frozen=True)
class Format:
    """One way to hold a matrix."""

    name: str
    source_dtype: torch.dtype  # of the weights that it is packed from
    block_words: int  # for one block of one output
    record_bytes: int


FLOAT32 = Format("float32", torch.float32, block_words=32, record_bytes=128)
BFLOAT16 = Format("bfloat16", torch.bfloat16, block_words=16, record_bytes=128)
FLOAT16 = Format("float16", torch.float16, block_words=16, record_bytes=128)
# In the next two, a record is 32 inputs of 16 bits and their scale.
INT16 = Format("int16", torch.float32, block_words=16, record_bytes=68)
INT8 = Format("int8", torch.bfloat16, block_words=8, record_bytes=68)
# A block is four words of levels, and one of the scale and the middle. A record is 32 inputs of 8 bits, their scale and
# their sum.
INT4 = Format("int4", torch.bfloat16, block_words=5, record_bytes=40)

FORMATS = (FLOAT32, BFLOAT16, FLOAT16, INT16, INT8, INT4)


def pieces(total: int, size: int) -> int:
    """How many pieces of `size` cover `total`."""
    return (total + size - 1) // size


def padded(count: int, multiple: int = BLOCK) -> int:
    return pieces(count, multiple) * multiple
