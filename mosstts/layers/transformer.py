"""The one pre-norm transformer behind the backbones, the depth models and the codecs."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..kernels.cuda import operators
from ..kernels.joining import concatenate
from ..kernels.linear import Activation
from ..kernels.placement import Placement
from .attention import Attending, FusedStepView, StepView, View
from .cache import CacheShape, KVCache
from .cpu_passes import CpuPasses
from .module_list import ModuleList
from .norm import LayerNorm, RMSNorm
from .rotary import Pairing, Rotary, Rotation, Scaling
from .weights import Weights


@dataclass(frozen=True)
class Style:
    """One lineage of transformer: how its blocks work, and what its checkpoints call their tensors."""

    blocks: str
    norm: type[RMSNorm] | type[LayerNorm]
    norms: tuple[str, str]  # before attention, before the MLP
    qkv: tuple[str, ...]  # three projections, or one that is already fused
    out: str
    up: tuple[str, ...]  # two for a gated MLP
    down: str
    pairing: Pairing
    bias: bool = False
    qkv_bias: bool = False  # where the other layers have none
    transposed: bool = False  # the matrices are stored as [inputs, outputs]
    qk_norms: tuple[str, str] | None = None
    scales: tuple[str, str] | None = None  # layer scale after attention, after the MLP
    final_norm: str | None = None


@dataclass(frozen=True)
class TransformerSpec:
    style: Style
    layers: int
    width: int
    mlp_width: int
    heads: int
    kv_heads: int
    head_size: int
    eps: float
    rotary_base: float | None  # None: no positional encoding
    activation: Activation = F.silu
    rotary_scaling: Scaling | None = None
    # The CPU's kernels for an int8 cache and for lone queries round differently, which would change the take of a
    # seed. The MOSS models were released without them.
    keeps_rounding: bool = True

    def cache_shape(self, placement: Placement) -> CacheShape:
        return CacheShape(self.layers, self.kv_heads, self.head_size, placement.dtype, placement.int8_cache)


class MLP(nn.Module):
    def __init__(
        self,
        weights: Weights,
        widths: tuple[int, int, int],
        up: tuple[str, ...] = ("gate_proj", "up_proj"),
        down: str = "down_proj",
        activation: Activation = F.silu,
        bias: bool = False,
        transposed: bool = False,
    ) -> None:
        """`widths` are those of the input, the hidden layer and the output."""
        super().__init__()
        inputs, hidden, outputs = widths
        self.up = weights.linear(dict.fromkeys(up, hidden), inputs, bias, transposed)
        self.down = weights.linear({down: outputs}, hidden, bias, transposed)
        self.gated = len(up) == 2
        self.activation = activation

    def hidden(self, x: Tensor) -> Tensor:
        """The input of `down`."""
        return self.up.activated(x, self.activation, self.gated)

    def forward(self, x: Tensor) -> Tensor:
        return self.down(self.hidden(x))


class Attention(nn.Module):
    qk_gain: Tensor | None  # [query and key heads, head_size]

    def __init__(self, weights: Weights, spec: TransformerSpec, layer: int) -> None:
        super().__init__()
        style = spec.style
        query_width = spec.heads * spec.head_size
        kv_width = spec.kv_heads * spec.head_size
        widths = [query_width, kv_width, kv_width] if len(style.qkv) == 3 else [query_width + 2 * kv_width]
        qkv = dict(zip(style.qkv, widths, strict=True))
        self.qkv = weights.at_least_int8().linear(qkv, spec.width, style.bias or style.qkv_bias, style.transposed)
        self.out = weights.linear({style.out: spec.width}, query_width, style.bias, style.transposed)
        self.register_buffer("qk_gain", _qk_gain(weights, spec))
        self.spec = spec
        self.layer = layer

    def attend(self, x: Tensor, view: Attending | FusedStepView, rotation: Rotation | None) -> Tensor:
        """The input of `out`."""
        spec = self.spec
        qkv = self.qkv(x)
        if isinstance(view, FusedStepView):
            interleaved = spec.style.pairing == "neighbours"
            stores = view.layers[self.layer]
            return operators.attend(
                qkv, view.position, stores, self.qk_gain, spec.eps, view.frequencies, interleaved, view.splits
            )

        # Queries and keys stay in one tensor, so that their norm and their rotation are one operator each.
        heads = torch.unflatten(qkv, -1, (-1, spec.head_size))
        queries_and_keys, values = heads.split_with_sizes([spec.heads + spec.kv_heads, spec.kv_heads], 2)
        if self.qk_gain is not None:
            queries_and_keys = F.rms_norm(queries_and_keys, (spec.head_size,), None, spec.eps) * self.qk_gain
        if rotation is not None:
            queries_and_keys = rotation(queries_and_keys)
        queries, keys = queries_and_keys.split_with_sizes([spec.heads, spec.kv_heads], 2)
        return view.attend(self.layer, queries, keys, values)


class Block(nn.Module):
    attention_scale: Tensor | None
    mlp_scale: Tensor | None

    def __init__(self, weights: Weights, spec: TransformerSpec, layer: int) -> None:
        super().__init__()
        style = spec.style
        self.attention_norm = style.norm(weights / style.norms[0], spec.width, spec.eps)
        self.mlp_norm = style.norm(weights / style.norms[1], spec.width, spec.eps)
        self.attention = Attention(weights, spec, layer)
        widths = (spec.width, spec.mlp_width, spec.width)
        self.mlp = MLP(weights, widths, style.up, style.down, spec.activation, style.bias, style.transposed)
        scales = [weights.tensor(name, spec.width) for name in style.scales] if style.scales else [None, None]
        self.register_buffer("attention_scale", scales[0])
        self.register_buffer("mlp_scale", scales[1])

    def forward(self, x: Tensor, view: Attending | FusedStepView, rotation: Rotation | None) -> Tensor:
        attended = self.attention.attend(self.attention_norm(x), view, rotation)
        x = self.attention.out.added_to(x, attended, self.attention_scale)
        hidden = self.mlp.hidden(self.mlp_norm(x))
        return self.mlp.down.added_to(x, hidden, self.mlp_scale)


class Transformer(nn.Module):
    def __init__(self, weights: Weights, spec: TransformerSpec) -> None:
        super().__init__()
        style = spec.style
        placement = weights.placement
        self.blocks = ModuleList(Block(weights / style.blocks / n, spec, n) for n in range(spec.layers))
        self.norm = None
        if style.final_norm:
            self.norm = style.norm(weights / style.final_norm, spec.width, spec.eps)
        self.rotary = None
        if spec.rotary_base is not None:
            self.rotary = Rotary(spec.head_size, spec.rotary_base, style.pairing, placement.device, spec.rotary_scaling)
        self.cache_shape = spec.cache_shape(placement)
        self.spec = spec
        self.prefix = weights.prefix
        self.flash = placement.flash
        self.fused = weights.uses_cuda_kernels and operators.takes_attention(spec.heads, spec.kv_heads, spec.head_size)
        self.cpu_passes = CpuPasses.of(self)

    @property
    def frequencies(self) -> Tensor | None:
        return None if self.rotary is None else self.rotary.frequencies

    def rotation(self, positions: Tensor, dtype: torch.dtype) -> Rotation | None:
        return None if self.rotary is None else self.rotary(positions, dtype)

    def forward(self, x: Tensor, view: View, on_layer: Callable[[], None] = lambda: None) -> Tensor:
        """[batch, positions, width] in and out. `on_layer` lets a long pass be cancelled."""
        if self.cpu_passes is not None and self.cpu_passes.takes(view):
            return self.cpu_passes.run(x, view, on_layer)
        return self.run_blocks(x, view, self.rotation(view.positions, x.dtype), on_layer)

    def step(self, x: Tensor, cache: KVCache, position: Tensor, span: int) -> Tensor:
        """One position for each row, [batch, 1, width] in and out. Every `position` is below `span`."""
        if not self.fused:
            return self(x, StepView(cache, position, span, self.flash))
        splits = operators.Splits.make(len(x), self.spec.heads, self.spec.head_size, x.device)
        return self.run_blocks(x, FusedStepView(cache.layers, position, self.frequencies, splits), None)

    def run_blocks(
        self,
        x: Tensor,
        view: Attending | FusedStepView,
        rotation: Rotation | None,
        on_layer: Callable[[], None] | None = None,
    ) -> Tensor:
        for block in self.blocks:
            x = block(x, view, rotation)
            if on_layer is not None:
                on_layer()
        return x if self.norm is None else self.norm(x)


def _qk_gain(weights: Weights, spec: TransformerSpec) -> Tensor | None:
    if spec.style.qk_norms is None:
        return None
    query_name, key_name = spec.style.qk_norms
    query_gain = weights.tensor(f"{query_name}.weight", spec.head_size)
    key_gain = weights.tensor(f"{key_name}.weight", spec.head_size)
    return concatenate([query_gain.expand(spec.heads, -1), key_gain.expand(spec.kv_heads, -1)])
