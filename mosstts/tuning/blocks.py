"""Quantises a transformer block by block, with one block in memory at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from ..core.types import OnProgress, Progress
from ..kernels.linear import Dense, Linear
from ..kernels.quantized import GROUP, Int4
from ..layers.attention import SpanView
from ..layers.cache import KVCache
from ..layers.rotary import Rotary
from ..layers.transformer import Block, TransformerSpec
from ..layers.weights import Weights
from . import gptq


def calibrate(
    weights: Weights, spec: TransformerSpec, inputs: Sequence[Tensor], on_progress: OnProgress
) -> Iterator[dict[str, Int4]]:
    """For each block, its int4 matrices by their stored names. `inputs` are [positions, width], on the CPU.

    A block is fitted to what the quantised blocks before it give. Its QKV projection is left for int8.
    """
    weights, style, inputs = weights.in_float32(), spec.style, list(inputs)
    for number in range(spec.layers):
        report = partial(on_progress, Progress("calibrating", number, spec.layers))
        stored = weights / style.blocks / number
        block = Block(stored, spec, 0)
        run = partial(_run, block, spec, weights, report)
        places = [
            (block.attention, "out", (style.out,)),
            (block.mlp, "up", style.up),
            (block.mlp, "down", (style.down,)),
        ]
        places = [place for place in places if getattr(*place[:2]).inputs % GROUP == 0]
        all_moments = [_watch(getattr(owner, name), weights.placement.device) for owner, name, _ in places]
        for x in inputs:
            run(x)
        matrices = {}
        for owner, name, stored_names in places:
            layer = getattr(owner, name)
            shape = layer.outputs // len(stored_names), layer.inputs
            weight = torch.cat([stored.tensor(f"{piece}.weight", *shape) for piece in stored_names])
            matrix = gptq.quantize(weight, all_moments.pop(0), report)
            setattr(owner, name, Dense(matrix.dense(torch.float32), layer.bias))
            for piece, *fields in zip(stored_names, *(field.cpu().split(shape[0]) for field in matrix), strict=True):
                matrices[f"{stored.prefix}{piece}.weight"] = Int4(*fields)
        for place, x in enumerate(inputs):
            inputs[place] = run(x)
        yield matrices


def _watch(layer: Linear, device: torch.device) -> Tensor:
    moments = torch.zeros(layer.inputs, layer.inputs, device=device, dtype=torch.float32)

    def add(_: object, given: tuple[Tensor]) -> None:
        moments.addmm_(given[0][0].T, given[0][0])

    layer.register_forward_pre_hook(add)
    return moments


def _run(block: Block, spec: TransformerSpec, weights: Weights, report: Callable[[], None], x: Tensor) -> Tensor:
    report()
    device = weights.placement.device
    view = SpanView(KVCache(replace(spec.cache_shape(weights.placement), layers=1), 1, len(x), device), 0, len(x))
    rotary = spec.rotary_base and Rotary(spec.head_size, spec.rotary_base, spec.style.pairing, device)
    rotation = rotary(view.positions, torch.float32) if isinstance(rotary, Rotary) else None
    return block(x.to(device, torch.float32)[None], view, rotation)[0].cpu()
