"""CosyVoice's repetition-aware sampling, without which its takes get stuck on one token."""

import torch
from torch import Tensor

from ...decode.sampling import Sampler
from ...kernels.wide_sampling import Cut, Rules

FIRST_DRAW = Rules(Cut.SIDE_BY_SIDE)
SECOND_DRAW = Rules(Cut.NONE)


def draw_avoiding_repeats(
    sampler: Sampler, logits: Tensor, uniforms: Tensor, repeated: Tensor, recent: Tensor, max_repeats: float
) -> Tensor:
    """Draw [batch] tokens, and draw again from all others where one is `max_repeats` times among the `recent` ones.

    `uniforms` are [batch, 2]. Both draws are always made, because a CUDA graph cannot branch. `logits` is overwritten.
    """
    first = sampler.draw_by(FIRST_DRAW, logits, uniforms[:, 0], repeated)
    logits.scatter_(1, first[:, None], -torch.inf)
    second = sampler.draw_by(SECOND_DRAW, logits, uniforms[:, 1], repeated)
    # Summing booleans would allocate a converted copy of them.
    matches = torch.empty_like(recent, dtype=torch.float32).copy_(recent == first[:, None])
    return torch.where(matches.sum(1) >= max_repeats, second, first)
