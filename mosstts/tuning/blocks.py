"""Quantises a transformer block by block, with one block in memory at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor, nn

from ..core.types import OnProgress, Progress
from ..kernels.linear import Dense, Linear
from ..kernels.quantized import GROUP, Int4
from ..layers.attention import SpanView
from ..layers.cache import KVCache
from ..layers.rotary import Rotary
from ..layers.transformer import Block, TransformerSpec
from ..layers.weights import Weights
from . import gptq


@dataclass(frozen=True)
class Target:
    """A linear layer of a block that becomes int4."""

    owner: nn.Module
    attribute: str
    stored_names: tuple[str, ...]  # more than one where the layer fuses several of the checkpoint's matrices

    @property
    def layer(self) -> Linear:
        return getattr(self.owner, self.attribute)


def calibrate(
    weights: Weights, spec: TransformerSpec, inputs: Sequence[Tensor], on_progress: OnProgress
) -> Iterator[dict[str, Int4]]:
    """Yield each block's int4 matrices by their names in the checkpoint. `inputs` are [positions, width] on the CPU.

    A block is calibrated on the outputs of the quantised blocks before it, which is what it will be given in use.
    """
    weights = weights.in_float32()
    activations = list(inputs)
    for index in range(spec.layers):
        report = partial(on_progress, Progress("calibrating", index, spec.layers))
        yield _calibrate_block(weights / spec.style.blocks / index, spec, activations, report)


def _calibrate_block(
    weights: Weights, spec: TransformerSpec, activations: list[Tensor], report: Callable[[], None]
) -> dict[str, Int4]:
    """Quantise one block, and replace `activations`, its inputs, by its outputs."""
    block = Block(weights, spec, 0)
    targets = _targets(block, spec)
    hessians = [_collect_hessian(target.layer, weights.placement.device) for target in targets]
    for x in activations:
        report()
        _run(block, spec, weights, x)

    matrices = {}
    for target in targets:
        # Each Hessian is dropped after its use, because the largest has 600 MB on the 8B.
        matrices.update(_quantize_target(target, weights, hessians.pop(0), report))

    for index, x in enumerate(activations):
        report()
        activations[index] = _run(block, spec, weights, x)
    return matrices


def _targets(block: Block, spec: TransformerSpec) -> list[Target]:
    """The layers that become int4. The others, QKV among them, are rounded to int8 when the model loads."""
    style = spec.style
    candidates = [
        Target(block.attention, "out", (style.out,)),
        Target(block.mlp, "up", style.up),
        Target(block.mlp, "down", (style.down,)),
    ]
    return [target for target in candidates if target.layer.inputs % GROUP == 0]


def _collect_hessian(layer: Linear, device: torch.device) -> Tensor:
    """Return a matrix to which every later call of `layer` adds x xᵀ for its inputs x."""
    hessian = torch.zeros(layer.inputs, layer.inputs, device=device, dtype=torch.float32)

    def add(module: nn.Module, arguments: tuple[Tensor]) -> None:
        x = arguments[0][0]  # [positions, inputs]
        hessian.addmm_(x.T, x)

    layer.register_forward_pre_hook(add)
    return hessian


def _quantize_target(target: Target, weights: Weights, hessian: Tensor, report: Callable[[], None]) -> dict[str, Int4]:
    """Quantise a layer, put the result in its place in the block, and return it as the checkpoint's matrices."""
    layer = target.layer
    names = [f"{name}.weight" for name in target.stored_names]
    rows_each = layer.outputs // len(names)
    weight = torch.cat([weights.tensor(name, rows_each, layer.inputs) for name in names])
    matrix = gptq.quantize(weight, hessian, report)
    setattr(target.owner, target.attribute, Dense(matrix.dense(torch.float32), layer.bias))

    matrices = {}
    for index, name in enumerate(names):
        rows = slice(index * rows_each, (index + 1) * rows_each)
        matrices[weights.prefix + name] = Int4(*(tensor[rows].cpu() for tensor in matrix))
    return matrices


def _run(block: Block, spec: TransformerSpec, weights: Weights, x: Tensor) -> Tensor:
    """Pass one take, [positions, width] on the CPU, through the block."""
    device = weights.placement.device
    cache_shape = replace(spec.cache_shape(weights.placement), layers=1)
    view = SpanView(KVCache(cache_shape, 1, len(x), device), 0, len(x))
    rotation = None
    if spec.rotary_base is not None:
        rotary = Rotary(spec.head_size, spec.rotary_base, spec.style.pairing, device)
        rotation = rotary(view.positions, torch.float32)
    return block(x.to(device, torch.float32)[None], view, rotation)[0].cpu()
