"""Sound effects of an exact length, and loops."""

import math
from dataclasses import replace
from functools import reduce

import torch

from ..audio import joins
from ..core.types import MAX_SEED, Audio, Request, Take
from ..engine.base import Engine

SEAM_SECONDS = 0.5
FADE_SECONDS = 0.005
# The codec models aim at a length and may miss it.
SPARE_SECONDS = 0.5
NOTICEABLE_SECONDS = 0.1


def plan(engine: Engine, request: Request, seconds: float, loop: bool) -> list[Request]:
    """Takes that together cover `seconds`, and the seams between them."""
    needed = seconds + (_seam(seconds) if loop else 0)
    if engine.longest_seconds is None:
        return [replace(request, seconds=needed + SPARE_SECONDS)]
    count = 1 + max(0, math.ceil((needed - engine.longest_seconds) / (engine.longest_seconds - SEAM_SECONDS)))
    each = math.ceil(round((needed + (count - 1) * SEAM_SECONDS) / count * 10, 6)) / 10
    return [replace(request, seconds=each, seed=(request.seed + n) % (MAX_SEED + 1)) for n in range(count)]


def assemble(takes: list[Take], seconds: float | None, loop: bool) -> tuple[Audio, list[str]]:
    """The takes as one clip of exactly `seconds`. With None a clip keeps its length, less the seam of a loop."""
    rate = takes[0].audio.rate
    samples = reduce(
        lambda a, b: joins.overlap(a, b, round(SEAM_SECONDS * rate)), (take.audio.samples for take in takes)
    )
    made = samples.shape[1] / rate
    seam = round(_seam(min(made, seconds or made)) * rate) if loop else 0
    length = samples.shape[1] - seam if seconds is None else round(seconds * rate)
    warnings = []
    if seconds is not None and made < seconds - NOTICEABLE_SECONDS:
        filling = "repeats to fill" if loop else "is followed by silence up to"
        warnings.append(f"The model made {made:.1f} s, which {filling} {seconds:g} s. Another seed may run longer.")
    if loop:
        if samples.shape[1] < length + seam:
            cycle = joins.close_loop(samples, seam)
            samples = torch.tile(cycle, (math.ceil((length + seam) / cycle.shape[1]),))
        samples = joins.close_loop(samples[:, : length + seam], seam)
    elif samples.shape[1] != length:
        samples = joins.cut_to(samples, length, round(FADE_SECONDS * rate))
    return Audio(samples, rate), warnings


def _seam(seconds: float) -> float:
    return min(SEAM_SECONDS, seconds / 4)
