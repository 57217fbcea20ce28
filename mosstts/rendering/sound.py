"""Sound effects of an exact length, and loops."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from ..audio import joins
from ..core.types import MAX_SEED, Audio, Request, Take
from ..engine.base import Engine

SEAM_SECONDS = 0.5  # the cross-fade between two takes, and at the join of a loop
FADE_SECONDS = 0.005
SPARE_SECONDS = 0.5  # asked for in addition, because the codec models aim at a length and may miss it
NOTICEABLE_SECONDS = 0.1  # a smaller shortfall is filled without a warning


def plan_takes(engine: Engine, request: Request, loop: bool) -> list[Request]:
    """Requests whose takes together cover `request.seconds`, and the seams between them."""
    if request.seconds is None:
        return [request]
    needed_seconds = request.seconds
    if loop:
        needed_seconds += _loop_seam_seconds(request.seconds)
    max_seconds = engine.longest_seconds
    if max_seconds is None:
        return [replace(request, seconds=needed_seconds + SPARE_SECONDS)]

    seam_count = max(0, math.ceil((needed_seconds - max_seconds) / (max_seconds - SEAM_SECONDS)))
    take_count = seam_count + 1
    take_seconds = _round_up_to_tenths((needed_seconds + seam_count * SEAM_SECONDS) / take_count)
    seeds = [(request.seed + index) % (MAX_SEED + 1) for index in range(take_count)]
    return [replace(request, seconds=take_seconds, seed=seed) for seed in seeds]


def assemble(takes: list[Take], seconds: float | None, loop: bool) -> tuple[Audio, list[str]]:
    """The takes as one clip of exactly `seconds`, with a warning if they fall short.

    Without `seconds` the clip keeps its length, less the seam of a loop.
    """
    rate = takes[0].audio.rate
    samples = takes[0].audio.samples
    for take in takes[1:]:
        samples = joins.overlap(samples, take.audio.samples, round(SEAM_SECONDS * rate))
    made = Audio(samples, rate)
    clip = _as_loop(made, seconds) if loop else _cut_or_padded(made, seconds)

    if seconds is None or made.seconds >= seconds - NOTICEABLE_SECONDS:
        return Audio(clip, rate), []
    filling = "repeats to fill" if loop else "is followed by silence up to"
    warning = f"The model made {made.seconds:.1f} s, which {filling} {seconds:g} s. Another seed may run longer."
    return Audio(clip, rate), [warning]


def _cut_or_padded(audio: Audio, seconds: float | None) -> Tensor:
    if seconds is None:
        return audio.samples
    length = round(seconds * audio.rate)
    if length == audio.samples.shape[1]:
        return audio.samples
    return joins.cut_to(audio.samples, length, round(FADE_SECONDS * audio.rate))


def _as_loop(audio: Audio, seconds: float | None) -> Tensor:
    """Samples whose end leads into their start. Audio that is too short repeats."""
    samples = audio.samples
    if seconds is None:
        return joins.close_loop(samples, round(_loop_seam_seconds(audio.seconds) * audio.rate))
    seam_length = round(_loop_seam_seconds(min(audio.seconds, seconds)) * audio.rate)
    needed_length = round(seconds * audio.rate) + seam_length
    if samples.shape[1] < needed_length:
        cycle = joins.close_loop(samples, seam_length)
        samples = torch.tile(cycle, (math.ceil(needed_length / cycle.shape[1]),))
    return joins.close_loop(samples[:, :needed_length], seam_length)


def _loop_seam_seconds(loop_seconds: float) -> float:
    return min(SEAM_SECONDS, loop_seconds / 4)


def _round_up_to_tenths(seconds: float) -> float:
    """The diffusion model takes its length in tenths of a second. The inner rounding drops floating-point noise."""
    return math.ceil(round(seconds * 10, 6)) / 10
