"""The draw from one large codebook by a model's own rules, in PyTorch's operators.

Thousands of choices are too many for our kernels to sort. They find each cut by bisection instead, and give the same.
"""

from dataclasses import dataclass
from enum import IntEnum

import torch
from torch import Tensor

from .sampling import MIN_TEMPERATURE, Settings, penalise, pick

MAX_CHOICES = 8192  # of our kernels


class Cut(IntEnum):
    """How top-k and top-p narrow a draw. `cuda/sample_wide.cu` has the same numbers."""

    NONE = 0
    IN_TURN = 1  # top-p is a share of what top-k and min-p leave, and choices that tie with the k-th stay in
    SIDE_BY_SIDE = 2  # the first k at most, and only those that have less than top-p of all probability before them


@dataclass(frozen=True)
class Rules:
    """What a model fixes about its draws. `Settings` has what a user chooses."""

    cut: Cut = Cut.IN_TURN
    min_p: float = 0.0  # drops what is less likely than this share of the likeliest choice
    penalty_last: bool = False  # after the cuts. A greedy draw is penalised first, since its cuts leave one choice


def draw(logits: Tensor, uniforms: Tensor, repeated: Tensor, settings: Settings, rules: Rules) -> Tensor:
    """Pick [batch] from [batch, choices] by cumulative probability. A uniform of 0 picks the best choice."""
    ranked, choices = _ranked(final_logits(logits, repeated, settings, rules))
    return pick(_probabilities(ranked, settings), choices, uniforms)


def final_logits(logits: Tensor, repeated: Tensor, settings: Settings, rules: Rules) -> Tensor:
    """The penalised logits, before the temperature. Those of the choices that are cut off are -inf."""
    logits = logits.float()
    penalised = penalise(logits, repeated, settings.penalty[:, 0])
    is_greedy = settings.temperature[:, 0] <= MIN_TEMPERATURE
    ranked, choices = _ranked(torch.where(is_greedy, penalised, logits) if rules.penalty_last else penalised)
    is_cut = _is_cut(ranked, settings, rules)
    return penalised.masked_fill(torch.empty_like(is_cut).scatter_(1, choices, is_cut), -torch.inf)


def example() -> tuple[Tensor, Tensor, Tensor, Settings, Rules]:
    """Arguments of `draw` on which a kernel is tried before it serves."""
    generator = torch.Generator().manual_seed(0)
    logits = torch.randn(8, 300, generator=generator, dtype=torch.float32, device="cpu")
    uniforms = torch.linspace(0.03, 0.93, 8, dtype=torch.float32, device="cpu")
    settings = Settings(*(setting.repeat(8, 1, 1) for setting in Settings.of(0.8, 0.9, 20, 1.2)))
    return logits, uniforms, logits > 2, settings, Rules(min_p=0.05, penalty_last=True)


def _is_cut(ranked: Tensor, settings: Settings, rules: Rules) -> Tensor:
    top_p = settings.top_p[:, 0]
    last_rank = settings.top_k[:, 0].clamp(1, ranked.shape[1]) - 1
    probs = _probabilities(ranked, settings)
    is_cut = probs < rules.min_p * probs[:, :1]
    if rules.cut == Cut.IN_TURN:
        is_cut |= ranked < ranked.gather(1, last_rank)
        probs = probs.masked_fill(is_cut, 0)
        is_cut |= _total_before(probs) > top_p * probs.sum(1, keepdim=True)
    if rules.cut == Cut.SIDE_BY_SIDE:
        ranks = torch.arange(ranked.shape[1], device=ranked.device)
        is_cut |= (ranks > last_rank) | ((_total_before(probs) >= top_p) & (ranks > 0))
    return is_cut


def _ranked(logits: Tensor) -> tuple[Tensor, Tensor]:
    return logits.sort(dim=1, descending=True, stable=True)


def _probabilities(ranked: Tensor, settings: Settings) -> Tensor:
    return ((ranked - ranked[:, :1]) / settings.temperature[:, 0]).softmax(1)


def _total_before(probs: Tensor) -> Tensor:
    return probs.cumsum(1) - probs
