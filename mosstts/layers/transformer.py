"""The one pre-norm transformer behind the backbones, the depth models and the codecs."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..kernels.placement import Placement
from .attention import Attending, View
from .cache import CacheShape
from .fusing import fusible
from .norm import LayerNorm, RMSNorm
from .rotary import Pairing, Rotary, Rotation
from .weights import Weights


@dataclass(frozen=True)
class Style:
    """One lineage of transformer: how its blocks work, and what its checkpoints call their parts."""

    blocks: str
    norm: type[RMSNorm] | type[LayerNorm]
    norms: tuple[str, str]  # before attention, before the MLP
    qkv: tuple[str, ...]  # three projections, or one that is already fused
    out: str
    up: tuple[str, ...]  # two for a gated MLP
    down: str
    pairing: Pairing
    bias: bool = False
    qk_norms: tuple[str, str] | None = None
    scales: tuple[str, str] | None = None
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
    activation: Callable[[Tensor], Tensor] = F.silu

    def cache_shape(self, placement: Placement) -> CacheShape:
        return CacheShape(self.layers, self.kv_heads, self.head_size, placement.dtype, placement.int8_cache)


class MLP(nn.Module):
    def __init__(
        self,
        weights: Weights,
        widths: tuple[int, int, int],
        up: tuple[str, ...] = ("gate_proj", "up_proj"),
        down: str = "down_proj",
        activation: Callable[[Tensor], Tensor] = F.silu,
        bias: bool = False,
    ) -> None:
        super().__init__()
        inputs, inner, outputs = widths
        self.up = weights.linear(dict.fromkeys(up, inner), inputs, bias)
        self.down = weights.linear({down: outputs}, inner, bias)
        self.gated = len(up) == 2
        self.activation = activation

    def forward(self, x: Tensor) -> Tensor:
        if not self.gated:
            return self.down(self.activation(self.up(x)))
        return self.down(_gated(self.up(x), self.activation))


class Attention(nn.Module):
    qk_gain: Tensor | None

    def __init__(self, weights: Weights, spec: TransformerSpec, layer: int) -> None:
        super().__init__()
        style, size = spec.style, spec.head_size
        widths = [spec.heads * size, spec.kv_heads * size, spec.kv_heads * size]
        outputs = dict(zip(style.qkv, widths if len(style.qkv) == 3 else [sum(widths)], strict=True))
        self.qkv = weights.at_least_int8().linear(outputs, spec.width, style.bias)
        self.out = weights.linear({style.out: spec.width}, widths[0], style.bias)
        gain = None
        if style.qk_norms:
            query_gain, key_gain = (weights.tensor(f"{name}.weight", size) for name in style.qk_norms)
            gain = torch.cat([query_gain.expand(spec.heads, size), key_gain.expand(spec.kv_heads, size)])
        self.register_buffer("qk_gain", gain)
        self.spec = spec
        self.layer = layer

    def forward(self, x: Tensor, view: Attending, rotation: Rotation | None) -> Tensor:
        spec = self.spec
        heads = torch.unflatten(self.qkv(x), -1, (-1, spec.head_size))
        # Queries and keys stay in one tensor, so that each of their steps is one kernel.
        turned, values = heads.split_with_sizes([spec.heads + spec.kv_heads, spec.kv_heads], 2)
        turned = _normed_and_turned(turned, self.qk_gain, spec.eps, rotation)
        queries, keys = turned.split_with_sizes([spec.heads, spec.kv_heads], 2)
        return self.out(view.attend(self.layer, queries, keys, values))


class Block(nn.Module):
    attention_scale: Tensor | None
    mlp_scale: Tensor | None

    def __init__(self, weights: Weights, spec: TransformerSpec, layer: int) -> None:
        super().__init__()
        style, width = spec.style, spec.width
        self.attention_norm, self.mlp_norm = (style.norm(weights / name, width, spec.eps) for name in style.norms)
        self.attention = Attention(weights, spec, layer)
        self.mlp = MLP(weights, (width, spec.mlp_width, width), style.up, style.down, spec.activation, style.bias)
        for name, stored in zip(("attention_scale", "mlp_scale"), style.scales or (None, None), strict=True):
            self.register_buffer(name, weights.tensor(stored, width) if stored else None)

    def forward(self, x: Tensor, view: Attending, rotation: Rotation | None) -> Tensor:
        x = _add(x, self.attention(self.attention_norm(x), view, rotation), self.attention_scale)
        return _add(x, self.mlp(self.mlp_norm(x)), self.mlp_scale)


class Transformer(nn.Module):
    def __init__(self, weights: Weights, spec: TransformerSpec) -> None:
        super().__init__()
        style, placement = spec.style, weights.placement
        self.blocks = nn.ModuleList(Block(weights / style.blocks / n, spec, n) for n in range(spec.layers))
        self.norm = style.norm(weights / style.final_norm, spec.width, spec.eps) if style.final_norm else None
        base = spec.rotary_base
        self.rotary = None if base is None else Rotary(spec.head_size, base, style.pairing, placement.device)
        self.cache_shape = spec.cache_shape(placement)
        self.spec = spec
        self.prefix = weights.prefix
        self.flash = placement.flash

    def forward(self, x: Tensor, view: View, on_layer: Callable[[], None] | None = None) -> Tensor:
        """[batch, positions, width] in and out. `on_layer` lets a long pass be cancelled."""
        return self.turned(x, view, None if self.rotary is None else self.rotary(view.positions, x.dtype), on_layer)

    def turned(
        self, x: Tensor, view: Attending, rotation: Rotation | None, on_layer: Callable[[], None] | None = None
    ) -> Tensor:
        """For a caller that has the rotation already."""
        for block in self.blocks:
            x = block(x, view, rotation)
            if on_layer is not None:
                on_layer()
        return x if self.norm is None else self.norm(x)


@fusible
def _gated(both: Tensor, activation: Callable[[Tensor], Tensor]) -> Tensor:
    gate, value = both.chunk(2, -1)
    return activation(gate) * value


@fusible
def _normed_and_turned(heads: Tensor, gain: Tensor | None, eps: float, rotation: Rotation | None) -> Tensor:
    if gain is not None:
        heads = F.rms_norm(heads, heads.shape[-1:], None, eps) * gain
    return heads if rotation is None else rotation(heads)


def _add(x: Tensor, update: Tensor, scale: Tensor | None) -> Tensor:
    return x + update if scale is None else torch.addcmul(x, update, scale)
