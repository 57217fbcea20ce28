"""The diffusion transformer: from noisy latents, a time and a text to a velocity.

Matrix products and attention use the placement's dtype. Time, norms, rotary and the residual stream stay float32.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...checkpoints.config import Config
from ...kernels.linear import Dense
from ...layers.attention import attention
from ...layers.module_list import ModuleList
from ...layers.norm import LayerNorm, RMSNorm
from ...layers.rotary import Rotary, Rotation
from ...layers.transformer import MLP
from ...layers.weights import Weights

MAX_TEXT_TOKENS = 512
WAVE_BASE = 10000.0
GELU = partial(F.gelu, approximate="tanh")


@dataclass(frozen=True)
class DiTSpec:
    layers: int
    width: int
    mlp_width: int
    heads: int
    latent_width: int
    text_width: int
    time_width: int
    eps: float

    @classmethod
    def read(cls, config: Config) -> DiTSpec:
        sizes = ("num_layers", "dim", "ffn_dim", "num_heads", "in_dim", "text_dim", "freq_dim")
        return cls(*map(config.size, sizes), eps=config.number("eps"))  # type: ignore[misc]


@dataclass(frozen=True)
class Text:
    """A prompt as one block sees it. Its padding rows are all alike, so one key with a raised score stands for them."""

    keys: Tensor  # [1, heads, rows, head_size]
    values: Tensor
    bias: Tensor
    constant: Tensor | None  # all that an empty prompt can add


class CrossAttention(nn.Module):
    def __init__(self, weights: Weights, spec: DiTSpec) -> None:
        super().__init__()
        width = spec.width
        self.query = weights.linear({"to_q": width}, width, bias=True)
        self.key_value = weights.linear({"to_k": width, "to_v": width}, width, bias=True)
        self.out = weights.linear({"to_out.0": width}, width, bias=True)
        self.query_norm, self.key_norm = _qk_norms(weights, spec)
        self.heads = spec.heads

    def read(self, rows: Tensor, bias: Tensor) -> Text:
        keys, values = self.key_value(rows).chunk(2, -1)
        constant = self.out(values) if rows.shape[1] == 1 else None
        keys = self.key_norm(keys.float()).to(values.dtype)
        keys, values = (t.unflatten(-1, (self.heads, -1)).transpose(1, 2).contiguous() for t in (keys, values))
        return Text(keys, values, bias, constant)

    def forward(self, x: Tensor, text: Text) -> Tensor:
        if text.constant is not None:
            return text.constant.expand_as(x)
        queries = self.query_norm(self.query(x).float()).to(x.dtype).unflatten(-1, (self.heads, -1))
        return self.out(attention(queries, text.keys, text.values, text.bias))


class SelfAttention(nn.Module):
    def __init__(self, weights: Weights, spec: DiTSpec) -> None:
        super().__init__()
        self.qkv = weights.linear(dict.fromkeys(("to_q", "to_k", "to_v"), spec.width), spec.width, bias=True)
        self.out = weights.linear({"to_out.0": spec.width}, spec.width, bias=True)
        self.query_norm, self.key_norm = _qk_norms(weights, spec)
        self.heads = spec.heads

    def forward(self, x: Tensor, rotation: Rotation) -> Tensor:
        queries, keys, values = self.qkv(x).chunk(3, -1)
        queries, keys = (
            rotation(norm(t.float()).unflatten(-1, (self.heads, -1))).to(x.dtype)
            for norm, t in ((self.query_norm, queries), (self.key_norm, keys))
        )
        values = values.unflatten(-1, (self.heads, -1))
        return self.out(attention(queries, keys.transpose(1, 2), values.transpose(1, 2), None))


class Block(nn.Module):
    modulation: Tensor

    def __init__(self, weights: Weights, spec: DiTSpec) -> None:
        super().__init__()
        exact, widths = weights.in_float32(), (spec.width, spec.mlp_width, spec.width)
        self.register_buffer("modulation", exact.tensor("scale_shift_table", 1, 6, spec.width))
        self.self_attention = SelfAttention(weights / "attn1", spec)
        self.text_norm = LayerNorm(exact / "norm2", spec.width, spec.eps)
        self.cross_attention = CrossAttention(weights / "attn2", spec)
        self.mlp = MLP(weights / "ffn.net", widths, ("0.proj",), "2", GELU, bias=True)
        self.eps = spec.eps
        self.dtype = weights.placement.dtype

    def forward(self, x: Tensor, time: Tensor, texts: Sequence[Text], rotation: Rotation) -> Tensor:
        shift, scale, gate, mlp_shift, mlp_scale, mlp_gate = (self.modulation + time)[0]
        x = x + gate * self.self_attention(_modulate(x, shift, scale, self.eps).to(self.dtype), rotation)
        rows = self.text_norm(x).to(self.dtype).split(1)
        x = x + torch.cat([self.cross_attention(row, text) for row, text in zip(rows, texts, strict=True)])
        return x + mlp_gate * self.mlp(_modulate(x, mlp_shift, mlp_scale, self.eps).to(self.dtype))


class DiT(nn.Module):
    modulation: Tensor

    def __init__(self, weights: Weights, spec: DiTSpec) -> None:
        super().__init__()
        exact, width, layers = weights.in_float32(), spec.width, (("linear_1",), "linear_2")
        conditions, exact_conditions = weights / "condition_embedder", exact / "condition_embedder"
        self.text = MLP(conditions / "text_embedder", (spec.text_width, width, width), *layers, GELU, bias=True)
        self.time = MLP(exact_conditions / "time_embedder", (spec.time_width, width, width), *layers, bias=True)
        self.time_to_blocks = exact_conditions.linear({"time_proj": 6 * width}, width, bias=True)
        patch = exact.tensor("patch_embedding.weight", width, spec.latent_width, 1)[..., 0]
        self.input = Dense(patch, exact.tensor("patch_embedding.bias", width))
        self.blocks = ModuleList(Block(weights / "blocks" / n, spec) for n in range(spec.layers))
        self.register_buffer("modulation", exact.tensor("scale_shift_table", 1, 2, width))
        self.output = exact.linear({"proj_out": spec.latent_width}, width, bias=True)
        self.rotary = Rotary(width // spec.heads, WAVE_BASE, "neighbours", weights.placement.device)
        self.spec = spec
        self.placement = weights.placement

    def read_times(self, times: Tensor) -> Tensor:
        """[steps] on the CPU to [steps, 7, width]: six rows for the blocks, then one for the output."""
        half = self.spec.time_width // 2
        angles = times.double()[:, None] * WAVE_BASE ** (-torch.arange(half, dtype=torch.float64) / half)
        embedded = self.time(torch.cat([angles.cos(), angles.sin()], 1).float().to(self.placement.device))
        return torch.cat([self.time_to_blocks(F.silu(embedded)), embedded], 1).unflatten(1, (7, -1))

    def read_text(self, context: Tensor) -> list[Text]:
        """[tokens, text width], without padding, to what each block needs."""
        padding, device, dtype = MAX_TEXT_TOKENS - len(context), self.placement.device, self.placement.dtype
        rows = self.text(F.pad(context.to(device, dtype), (0, 0, 0, min(padding, 1)))[None])
        bias = torch.zeros(1, rows.shape[1], device=device, dtype=dtype)
        bias[0, -1] = math.log(max(padding, 1))
        return [block.cross_attention.read(rows, bias) for block in self.blocks]

    def forward(
        self, latents: Tensor, time: Tensor, prompts: Sequence[list[Text]], on_layer: Callable[[], None]
    ) -> Tensor:
        """[frames, latent width] and one row of `read_times` to [prompts, frames, latent width]."""
        x = self.input(latents).expand(len(prompts), -1, -1)
        rotation = self.rotary(torch.arange(len(latents), device=latents.device)[None], torch.float32)
        for block, *texts in zip(self.blocks, *prompts, strict=True):
            x = block(x, time[:, :6], texts, rotation)
            on_layer()
        shift, scale = (self.modulation + time[:, 6:])[0]
        return self.output(_modulate(x, shift, scale, self.spec.eps))


def _qk_norms(weights: Weights, spec: DiTSpec) -> tuple[RMSNorm, ...]:
    """Over the whole width, before the split into heads."""
    return tuple(RMSNorm(weights.in_float32() / name, spec.width, spec.eps) for name in ("norm_q", "norm_k"))


def _modulate(x: Tensor, shift: Tensor, scale: Tensor, eps: float) -> Tensor:
    return F.layer_norm(x, x.shape[-1:], 1 + scale, shift, eps)
