"""Draws a step's choices with our CPU kernel."""

import torch
from torch import Tensor

from .. import wide_sampling
from ..sampling import SETTING_DTYPES, Settings
from ..wide_sampling import Rules
from .layout import MAX_CHOICES
from .library import Library
from .operations import Draw, DrawWide
from .program import Program, require


def takes_choices(choices: int) -> bool:
    return 0 < choices <= MAX_CHOICES


def draw(library: Library, logits: Tensor, uniforms: Tensor, repeated: Tensor | None, settings: Settings) -> Tensor:
    """What `sampling.draw` does, for up to MAX_CHOICES choices."""
    batch, channels, choices = logits.shape
    if not takes_choices(choices):
        raise ValueError(f"The kernel draws from 1 to {MAX_CHOICES} choices, and got {choices}.")
    logits = logits.float().contiguous()
    uniforms = uniforms.contiguous()
    require(logits, logits.shape)
    require(uniforms, (batch, channels))
    if repeated is not None:
        repeated = repeated.contiguous()
        require(repeated, logits.shape, torch.bool)
    for setting, dtype in zip(settings, SETTING_DTYPES, strict=True):
        require(setting, (batch, 1, 1), dtype)

    drawn = torch.empty((batch, channels), dtype=torch.long, device="cpu")
    program = Program(library)
    program.add("draw", batch * channels, Draw(logits, uniforms, repeated, *settings, channels, choices, drawn))
    program.run()
    return drawn


def draw_wide(
    library: Library, logits: Tensor, uniforms: Tensor, repeated: Tensor, settings: Settings, rules: Rules
) -> Tensor:
    """What `wide_sampling.draw` does."""
    batch, choices = logits.shape
    if not 0 < choices <= wide_sampling.MAX_CHOICES:
        raise ValueError(f"The kernel draws from 1 to {wide_sampling.MAX_CHOICES} choices, and got {choices}.")
    logits = logits.float().contiguous()
    uniforms = uniforms.contiguous()
    repeated = repeated.contiguous()
    require(logits, logits.shape)
    require(uniforms, (batch,))
    require(repeated, logits.shape, torch.bool)
    for setting, dtype in zip(settings, SETTING_DTYPES, strict=True):
        require(setting, (batch, 1, 1), dtype)

    drawn = torch.empty(batch, dtype=torch.long, device="cpu")
    given = (logits, uniforms, repeated, *settings, rules.cut, float(rules.min_p), rules.penalty_last)
    program = Program(library)
    program.add("draw_wide", batch, DrawWide(*given, choices, drawn))
    program.run()
    return drawn
