"""Attention without a mask on our CPU kernels, which multiply whole numbers of 13 bits."""

from collections.abc import Callable

import torch
from torch import Tensor

from .layout import pieces
from .library import Library
from .program import Program, new_floats, require
from .sequence_layout import BLOCK_KEYS, HEAD_SIZE, KEY_BLOCK_BYTES, AttendAll, WriteKeys

MAX_SCORES_PER_TICK = 1 << 27  # they take about a fifth of a second


def attend_all(library: Library, qkv: Tensor, heads: int, tick: Callable[[], None]) -> Tensor:
    """From [batch, frames, queries and keys and values] to [batch, frames, heads * HEAD_SIZE]."""
    batch, frames, _ = qkv.shape
    require(qkv, (batch, frames, 3 * heads * HEAD_SIZE))
    blocks = torch.empty(batch * heads * pieces(frames, BLOCK_KEYS), KEY_BLOCK_BYTES, dtype=torch.uint8, device="cpu")
    target = new_floats(batch, frames, heads * HEAD_SIZE)

    task_queries = library.instruction_set.panel_outputs
    tasks = batch * heads * pieces(frames, task_queries)
    tasks_per_tick = pieces(MAX_SCORES_PER_TICK, task_queries * frames)
    for first in range(0, tasks, tasks_per_tick):
        tick()
        program = Program(library)
        if first == 0:
            program.add("write_keys", len(blocks), WriteKeys(qkv, frames, heads, blocks))
        attend = AttendAll(qkv, frames, heads, blocks, target, first)
        program.add("attend_all", min(tasks_per_tick, tasks - first), attend)
        program.run()
    return target
