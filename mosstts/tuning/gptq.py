"""GPTQ (Frantar et al., 2022): round one input at a time, and let the inputs still to come make up for the error."""

from collections.abc import Callable

import torch
from torch import Tensor

from ..core.errors import GenerationError
from ..kernels.quantized import GROUP, ROWS_AT_ONCE, Int4, grid, nearest_levels

BLOCK = 128
DAMPINGS = (0.01, 0.1, 1.0)  # the next is tried when rounding errors break the factorisation
SHRINKS = (1.0, 0.96, 0.92, 0.88, 0.84, 0.8)  # of a group's range


def quantize(weight: Tensor, moments: Tensor, on_block: Callable[[], None]) -> Int4:
    """`moments` is the sum of x xᵀ over the layer's inputs x."""
    loudness = moments.diagonal()
    grids = [_best_grid(rows.float(), loudness) for rows in weight.split(ROWS_AT_ONCE)]
    scales, middles = (torch.cat(pieces).T.contiguous() for pieces in zip(*grids, strict=True))
    # The loudest inputs go first, while there are most others to make up for them.
    order = loudness.argsort(descending=True, stable=True)
    spread = _spread(moments[order][:, order])
    columns, groups = weight.T[order].float(), (order // GROUP).tolist()
    levels = torch.empty_like(columns, dtype=torch.uint8)
    for start in range(0, len(columns), BLOCK):
        end = min(start + BLOCK, len(columns))
        for n in range(start, end):
            scale, middle = scales[groups[n]], middles[groups[n]]
            levels[n] = level = nearest_levels(columns[n], scale, middle)
            columns[n] -= torch.addcmul(middle, level - 8, scale)  # now its error
            columns[n + 1 : end].addr_(spread[n, n + 1 : end], columns[n], alpha=-1)
        columns[end:].addmm_(spread[start:end, end:].T, columns[start:end], alpha=-1)
        on_block()
    return Int4.of_levels(levels[order.argsort()].T.contiguous(), scales.T.contiguous(), middles.T.contiguous())


def _best_grid(rows: Tensor, loudness: Tensor) -> tuple[Tensor, Tensor]:
    """A narrower range clips a group's extremes, and rounds the rest more finely."""
    groups = rows.unflatten(1, (-1, GROUP))
    importance = (loudness + loudness.mean() * DAMPINGS[0]).view(-1, GROUP)
    lowest, highest = groups.amin(2, keepdim=True), groups.amax(2, keepdim=True)
    centre, reach = (lowest + highest) / 2, (highest - lowest) / 2
    tried = []
    for shrink in SHRINKS:
        scales, middles = grid(centre - shrink * reach, centre + shrink * reach)
        error = (nearest_levels(groups, scales, middles) - 8) * scales + middles - groups
        tried.append((scales, middles, (error.square() * importance).sum(2, keepdim=True)))
    all_scales, all_middles, errors = (torch.cat(column, 2) for column in zip(*tried, strict=True))
    best = errors.argmin(2, keepdim=True)
    return all_scales.gather(2, best)[..., 0], all_middles.gather(2, best)[..., 0]


def _spread(moments: Tensor) -> Tensor:
    """Row n says how much of input n's error each later input takes on. `moments` is used up."""
    # The usual Cholesky factor of the inverse is the inverse of the reversed matrix's factor, which costs half.
    reversed_ = moments.div_(moments.diagonal().mean().clamp(min=1e-30)).flip(0, 1)
    for damping in DAMPINGS:
        reversed_.diagonal().add_(damping)
        factor, failed = torch.linalg.cholesky_ex(reversed_)
        if not failed:
            identity = moments.zero_().fill_diagonal_(1)
            upper = torch.linalg.solve_triangular(factor, identity, upper=False).flip(0, 1)
            return upper.div_(upper.diagonal().clone()[:, None])
    raise GenerationError.not_finite("The calibration met values")
