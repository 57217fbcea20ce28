"""Joins weights while a module is built.

On the `meta` device these only work out the shape. PyTorch's own operators would import its compiler there, which adds
seconds to the opening of every model.
"""

from collections.abc import Sequence

import torch
from torch import Tensor


def concatenate(pieces: Sequence[Tensor]) -> Tensor:
    """Along the first axis."""
    first = pieces[0]
    if first.is_meta:
        return torch.empty(sum(map(len, pieces)), *first.shape[1:], dtype=first.dtype, device="meta")
    return torch.cat(list(pieces))


def stack(pieces: Sequence[Tensor]) -> Tensor:
    """Along a new first axis."""
    return concatenate([piece[None] for piece in pieces])
