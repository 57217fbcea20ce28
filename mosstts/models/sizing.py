"""Gives the memory plan a model's sizes, and words the refusal when the model does not fit.

The sizes in the catalogue serve before a download. Afterwards they are counted from the files.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch

from ..core.errors import TooLargeError
from ..core.messages import Message
from ..core.types import Request
from ..decode.job import planned_positions
from ..engine import catalog
from ..engine.model_info import Ability, ModelInfo, WeightSizes
from ..engine.validation import require_context
from ..kernels.placement import Placement
from ..layers.cache import CacheShape
from ..runtime import plan
from ..runtime.device import decoder_placement, placements
from ..runtime.plan import Footprint
from .s3.synthesizer import synthesizer_placement

MIB = 1 << 20
GIB = 1 << 30


def estimate(info: ModelInfo, placement: Placement) -> Footprint:
    """The footprint of an official model, from the catalogue alone."""
    model = weight_bytes(info.sizes.model, placement)
    return footprint(info, placement, model, companion_bytes(info, placement), cache_shape(info, placement))


def footprint(
    info: ModelInfo, placement: Placement, model: int, companions: tuple[int, ...], cache: CacheShape | None
) -> Footprint:
    """A model without a KV cache makes one take at a time."""
    if cache is None:
        activations = info.sizes.activations_mib * MIB
        return Footprint(placement, model, companions, take=activations, batch=activations)
    take = plan.TAKE_POSITIONS * cache.bytes_per_position
    return Footprint(placement, model, companions, take=take, batch=plan.USEFUL_BATCH * take)


def cache_shape(info: ModelInfo, placement: Placement) -> CacheShape | None:
    if info.sizes.cache is None:
        return None
    return CacheShape(*info.sizes.cache, placement.dtype, placement.int8_cache)


def companion_bytes(info: ModelInfo, placement: Placement) -> tuple[int, ...]:
    """The catalogue's sizes of the modules that every take needs beside the main one."""
    sizes = []
    if info.sizes.text_encoder:
        sizes.append(weight_bytes(info.sizes.text_encoder, placement.at_least_int8()))
    if info.sizes.vae:
        sizes.append(weight_bytes(info.sizes.vae, placement.in_float32()))
    if info.sizes.synthesizer:
        sizes.append(weight_bytes(info.sizes.synthesizer, synthesizer_placement(placement)))
    if info.codec:
        sizes.append(weight_bytes(info.codec.decoder, decoder_placement(placement, info.codec.gpu_precision)))
    return tuple(sizes)


def weight_bytes(sizes: WeightSizes, placement: Placement) -> int:
    keeps_16_bits = placement.lossless_fp16 and not sizes.stored_in_float32
    if placement.storage == "float32" and not keeps_16_bits:
        return 2 * sizes.bfloat16 * MIB
    mib = {"int8": sizes.int8, "int4": sizes.int4}.get(placement.storage, sizes.bfloat16)
    if placement.dtype == torch.float32:
        mib += sizes.tables
    return mib * MIB


def best_estimate(info: ModelInfo, allowed: Sequence[Placement], capacity: int) -> Footprint | None:
    return plan.choose([estimate(info, placement) for placement in allowed], capacity)


def choose_or_refuse(info: ModelInfo, footprints: Sequence[Footprint], capacity: int) -> Footprint:
    chosen = plan.choose(footprints, capacity)
    if chosen is None:
        raise _refusal(info, footprints[-1], capacity)
    return chosen


def too_large(what: str, needed: int, device: torch.device, capacity: int, remedy: str) -> TooLargeError:
    """The sizes are rounded apart, so that a near miss never shows the same number twice."""
    return TooLargeError(
        Message(
            "{what} needs {needed:.1f} GiB, but {where} can give {capacity:.1f} GiB. {remedy}",
            what=what,
            needed=max(needed / GIB, round(capacity / GIB, 1) + 0.1),
            where=device,
            capacity=max(capacity, 0) / GIB,
            remedy=remedy,
        )
    )


def less_memory(placement: Placement) -> Message:
    """A clause with the ways to make a take smaller that are still open."""
    ways = ["shorten the text or the references"]
    if not placement.int8_cache:
        ways.append("set {kv_cache} to int8")
    if placement.storage != "int4":
        ways.append("lower {precision}")
    return Message(", ".join(ways))


def require_room_for_take(placement: Placement, model: int, cache: int, capacity: int) -> None:
    """Refuse a take whose KV cache would not fit beside the weights."""
    needed = model + cache + plan.WORKING_BYTES
    if needed > capacity:
        template = "Read a long text in segments, close other programs, {less} or choose another {device}."
        raise too_large("This take", needed, placement.device, capacity, Message(template, less=less_memory(placement)))


def require_room_by_estimate(info: ModelInfo, placement: Placement, capacity: int, request: Request) -> None:
    """Refuse, from the catalogue alone, a take that cannot fit. Without a tokenizer, a word counts as one token."""
    cache = cache_shape(info, placement)
    if cache is None:
        return
    recordings = filter(None, (*request.voices, request.prefix))
    recorded_frames = sum(int(voice.audio.seconds * info.frame_rate) for voice in recordings)
    prompt = len(request.text.split()) + recorded_frames
    require_context(request, prompt, info.sizes.context, info, info.extra_steps)
    has_duration = request.frames or request.seconds
    expected_steps = 0 if has_duration else int(info.expected_frames(request.text))
    positions = planned_positions(prompt, expected_steps, request.max_new_tokens)
    model = weight_bytes(info.sizes.model, placement)
    require_room_for_take(placement, model, positions * cache.bytes_per_position, capacity)


def fits_with_int8_cache(info: ModelInfo, placement: Placement, capacity: int) -> bool:
    """Whether a model that fits only in int4 would fit in int8 with a smaller KV cache."""
    smaller_cache = replace(placement, storage="int8", int8_cache=True)
    return not placement.int8_cache and estimate(info, smaller_cache).least <= capacity


def _refusal(info: ModelInfo, smallest: Footprint, capacity: int) -> TooLargeError:
    placement = smallest.placement
    what = f"{info.label} in {placement.precision}"
    return too_large(what, smallest.least, placement.device, capacity, _remedy(info, placement, capacity))


def _remedy(info: ModelInfo, refused: Placement, capacity: int) -> Message:
    if refused.storage == "int8" and fits_with_int8_cache(info, refused, capacity):
        return Message("Set {kv_cache} to int8: it fits then.")
    allowed = placements(refused.device, "auto", "sdpa")
    same_model = best_estimate(info, allowed, capacity)
    if same_model and refused.storage != "int4":
        return Message("Set {precision} to auto: it fits in {storage}.", storage=same_model.placement.storage)
    other = _stand_in(info, allowed, capacity)
    if other is None:
        return Message("Close other programs, or choose another {device}.")
    return Message(
        "{label} does the same job and fits. Choose that ({name}), close other programs or choose another {device}.",
        label=other.label,
        name=other.name,
    )


def _stand_in(info: ModelInfo, allowed: Sequence[Placement], capacity: int) -> ModelInfo | None:
    """The largest other model that does the same job and fits. One that needs no int4 comes first."""
    faithful = [placement for placement in allowed if placement.storage != "int4"]
    others = [other for other in catalog.MODELS if other is not info and _does_the_job(other, info)]
    others.sort(key=lambda other: other.sizes.model.bfloat16, reverse=True)
    for choices in (faithful, allowed):
        for other in others:
            if best_estimate(other, choices, capacity):
                return other
    return None


def _does_the_job(other: ModelInfo, refused: ModelInfo) -> bool:
    if other is catalog.DEMO:
        return False
    # Chatterbox and CosyVoice3 have a watermark or needs of their own, so they stand in only for each other.
    if bool(other.sizes.synthesizer) != bool(refused.sizes.synthesizer):
        return False
    job = refused.tasks[0]
    # A model that clones speaks a dialogue one turn at a time.
    return job in other.tasks or (job == "dialogue" and other.can(Ability.CLONE))
