"""Repetition penalty, temperature, top-k, top-p and the draw, in PyTorch's operators."""

from typing import NamedTuple

import torch
from torch import Tensor

MIN_TEMPERATURE = 1e-5
SETTING_DTYPES = (torch.float32, torch.float32, torch.long, torch.float32)


class Settings(NamedTuple):
    """Each field is [batch, 1, 1]. They are tensors because a Python number would be frozen into a CUDA graph."""

    temperature: Tensor
    top_p: Tensor
    top_k: Tensor
    penalty: Tensor

    @classmethod
    def of(cls, temperature: float, top_p: float, top_k: int, penalty: float) -> "Settings":
        """One row, on the CPU."""
        if top_p >= 1:
            top_p = 2.0  # so that rounding in the cumulative sum cannot cut the tail when top-p is off
        values = (max(temperature, MIN_TEMPERATURE), top_p, top_k, penalty or 1.0)
        pairs = zip(values, SETTING_DTYPES, strict=True)
        return cls(*(torch.full((1, 1, 1), value, dtype=dtype, device="cpu") for value, dtype in pairs))


def draw(logits: Tensor, uniforms: Tensor, repeated: Tensor | None, settings: Settings) -> Tensor:
    """Pick [batch, channels] from [batch, channels, choices] by cumulative probability.

    A uniform of 0 picks the best choice, which is how greedy decoding works.
    """
    return pick(*rank(logits, repeated, settings), uniforms)


def pick(probs: Tensor, choices: Tensor, uniforms: Tensor) -> Tensor:
    """The first of the ranked `choices` whose running share of `probs` exceeds the uniform."""
    cumulative = probs.cumsum(-1)
    total = cumulative[..., -1:]
    passed = (cumulative <= uniforms[..., None] * total).logical_and_(cumulative < total)
    return choices.gather(-1, passed.sum(-1, keepdim=True))[..., 0]


def rank(logits: Tensor, repeated: Tensor | None, settings: Settings) -> tuple[Tensor, Tensor]:
    """The unnormalised probabilities, best first, and the choice behind each."""
    logits = logits.float() if repeated is None else penalise(logits, repeated, settings.penalty)
    ranked, choices = logits.sort(dim=-1, descending=True, stable=True)

    # Logits that tie with the k-th stay in.
    last_rank = settings.top_k.clamp(1, ranked.shape[-1]).sub_(1)
    least = ranked.gather(-1, last_rank.expand(-1, ranked.shape[1], 1))
    probs = (ranked / settings.temperature).masked_fill_(ranked < least, -torch.inf).softmax(-1)

    better_total = probs.cumsum(-1).sub_(probs)
    return probs.masked_fill_(better_total > settings.top_p, 0), choices


def penalise(logits: Tensor, repeated: Tensor, penalty: Tensor) -> Tensor:
    """Lower the logits of the `repeated` choices."""
    logits = logits.float()
    lowered = torch.where(logits > 0, logits / penalty, logits * penalty)
    return torch.where(repeated, lowered, logits)
