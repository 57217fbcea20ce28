"""Cutting, joining and looping [channels, samples] without clicks."""

import torch
import torch.nn.functional as F
from torch import Tensor


def crossfade(leaving: Tensor, entering: Tensor) -> Tensor:
    """Fade one into the other at a steady level, whether the two are unrelated noise or nearly the same."""
    angle = torch.linspace(0, torch.pi / 2, leaving.shape[1])
    fade_out = angle.cos()
    fade_in = angle.sin()
    # These fades keep the power of unrelated signals. Related ones add up to more, which is divided out.
    correlation = F.cosine_similarity(leaving.flatten(), entering.flatten(), dim=0).clamp(min=0)
    power = 1 + 2 * correlation * fade_out * fade_in
    return (leaving * fade_out + entering * fade_in) / power.sqrt()


def overlap(first: Tensor, second: Tensor, length: int) -> Tensor:
    """Join two clips with a crossfade of `length` samples."""
    split = first.shape[1] - length
    shared = crossfade(first[:, split:], second[:, :length])
    return torch.cat([first[:, :split], shared, second[:, length:]], 1)


def close_loop(samples: Tensor, length: int) -> Tensor:
    """Fade the last `length` samples into the first, so that the shorter result runs on from its own end."""
    end = samples.shape[1] - length
    opening = crossfade(samples[:, end:], samples[:, :length])
    return torch.cat([opening, samples[:, length:end]], 1)


def cut_to(samples: Tensor, length: int, fade: int) -> Tensor:
    """Cut to `length` samples, or fill up with silence. The last `fade` samples of the sound fade out."""
    kept = samples[:, :length].clone()
    fade = min(fade, kept.shape[1])
    kept[:, kept.shape[1] - fade :] *= torch.linspace(1, 0, fade)
    return F.pad(kept, (0, length - kept.shape[1]))
