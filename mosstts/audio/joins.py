"""Cutting, joining and looping [channels, samples] without clicks."""

import torch
import torch.nn.functional as F
from torch import Tensor


def crossfade(leaving: Tensor, entering: Tensor) -> Tensor:
    """At a steady level, whether the two are unrelated noise or nearly the same."""
    turn = torch.linspace(0, torch.pi / 2, leaving.shape[1])
    down, up = turn.cos(), turn.sin()
    likeness = F.cosine_similarity(leaving.flatten(), entering.flatten(), dim=0).clamp(min=0)
    return (leaving * down + entering * up) / (1 + 2 * likeness * down * up).sqrt()


def overlap(first: Tensor, second: Tensor, length: int) -> Tensor:
    """Join them so that they share `length` samples."""
    split = first.shape[1] - length
    return torch.cat([first[:, :split], crossfade(first[:, split:], second[:, :length]), second[:, length:]], 1)


def close_loop(samples: Tensor, length: int) -> Tensor:
    """Fade the last `length` samples into the first, so that the shorter result runs on from its own end."""
    end = samples.shape[1] - length
    return torch.cat([crossfade(samples[:, end:], samples[:, :length]), samples[:, length:end]], 1)


def cut_to(samples: Tensor, length: int, fade: int) -> Tensor:
    """Exactly `length` samples: cut, or filled with silence, after a fade of `fade` samples."""
    kept = samples[:, :length].clone()
    fade = min(fade, kept.shape[1])
    kept[:, kept.shape[1] - fade :] *= torch.linspace(1, 0, fade)
    return F.pad(kept, (0, length - kept.shape[1]))
