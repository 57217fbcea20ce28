"""GPTQ (Frantar et al., 2022), which quantises a matrix so that its outputs change as little as possible.

It rounds the matrix one column at a time. After each, it adjusts the columns still to come so that they make up for
the rounding error, which they can do as far as the layer's inputs are correlated.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from ..core.errors import GenerationError
from ..kernels.quantized import GROUP, ROWS_AT_ONCE, Int4, grid, nearest_levels

BLOCK_COLUMNS = 128  # their errors reach the later columns together, in one matrix product
# Added to the Hessian's diagonal, as shares of its mean. The next is added only if the factorisation fails.
DAMPINGS = (0.01, 0.1, 1.0)
RANGE_SHARES = (1.0, 0.96, 0.92, 0.88, 0.84, 0.8)  # how much of a group's range its 16 levels may cover


def quantize(weight: Tensor, hessian: Tensor, on_block: Callable[[], None]) -> Int4:
    """Quantise `weight`, [outputs, inputs]. `hessian`, [inputs, inputs], is the sum of x xᵀ over the inputs x."""
    input_energy = hessian.diagonal()
    # The grids are fixed beforehand (`static_groups`), so that a group stays a run of neighbouring inputs.
    scales, middles = _choose_grids(weight, input_energy)

    # Activation order (`desc_act`): the inputs with most energy go first, while most others can make up for them.
    order = input_energy.argsort(descending=True, stable=True)
    feedback = _inverse_cholesky(hessian[order][:, order])
    columns = weight.T[order].float()
    groups = (order // GROUP).tolist()

    levels = torch.empty_like(columns, dtype=torch.uint8)
    for start in range(0, len(columns), BLOCK_COLUMNS):
        end = min(start + BLOCK_COLUMNS, len(columns))
        for index in range(start, end):
            scale = scales[groups[index]]
            middle = middles[groups[index]]
            level = nearest_levels(columns[index], scale, middle)
            levels[index] = level
            # The column is not needed again, so its place holds its rounding error from here on.
            columns[index] -= torch.addcmul(middle, level - 8, scale)
            columns[index + 1 : end].addr_(feedback[index, index + 1 : end], columns[index], alpha=-1)
        columns[end:].addmm_(feedback[start:end, end:].T, columns[start:end], alpha=-1)
        on_block()

    levels = levels[order.argsort()]
    return Int4.of_levels(levels.T.contiguous(), scales.T.contiguous(), middles.T.contiguous())


def _choose_grids(weight: Tensor, input_energy: Tensor) -> tuple[Tensor, Tensor]:
    """Choose the scale and the middle of every group's levels. Both are [groups, outputs]."""
    importance = input_energy + input_energy.mean() * DAMPINGS[0]
    scales = []
    middles = []
    for rows in weight.split(ROWS_AT_ONCE):
        groups = rows.float().unflatten(1, (-1, GROUP))
        row_scales, row_middles = _best_grid(groups, importance.view(-1, GROUP))
        scales.append(row_scales)
        middles.append(row_middles)
    return torch.cat(scales).T.contiguous(), torch.cat(middles).T.contiguous()


def _best_grid(groups: Tensor, importance: Tensor) -> tuple[Tensor, Tensor]:
    """For each of [rows, groups, GROUP], find the range whose rounding errors weigh least.

    A narrower range clips the group's extremes, and rounds the other weights more finely.
    """
    lowest = groups.amin(2, keepdim=True)
    highest = groups.amax(2, keepdim=True)
    centre = (lowest + highest) / 2
    radius = (highest - lowest) / 2
    scales = []
    middles = []
    costs = []
    for share in RANGE_SHARES:
        scale, middle = grid(centre - share * radius, centre + share * radius)
        rounded = (nearest_levels(groups, scale, middle) - 8) * scale + middle
        scales.append(scale)
        middles.append(middle)
        costs.append(((rounded - groups).square() * importance).sum(2, keepdim=True))
    best = torch.cat(costs, 2).argmin(2, keepdim=True)
    return torch.cat(scales, 2).gather(2, best)[..., 0], torch.cat(middles, 2).gather(2, best)[..., 0]


def _inverse_cholesky(hessian: Tensor) -> Tensor:
    """The upper Cholesky factor of the Hessian's inverse, with each row divided by its diagonal entry.

    Row n says how much of column n's error each later column takes on. `hessian` is overwritten to save memory.
    """
    hessian.div_(hessian.diagonal().mean().clamp(min=1e-30))
    # Factorising the reversed matrix and inverting that factor gives the same result as inverting first, at half
    # the cost.
    reversed_hessian = hessian.flip(0, 1)
    factor = _damped_cholesky(reversed_hessian)
    identity = hessian.zero_().fill_diagonal_(1)
    upper = torch.linalg.solve_triangular(factor, identity, upper=False).flip(0, 1)
    return upper.div_(upper.diagonal().clone()[:, None])


def _damped_cholesky(matrix: Tensor) -> Tensor:
    """The lower Cholesky factor, with as little damping as succeeds. The damping is added to `matrix` in place."""
    for damping in DAMPINGS:
        matrix.diagonal().add_(damping)
        factor, failed = torch.linalg.cholesky_ex(matrix)
        if not failed:
            return factor
    raise GenerationError.not_finite("The calibration met values")
