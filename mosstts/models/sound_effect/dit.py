"""The diffusion transformer (DiT), which predicts a velocity from noisy latents, a time and a prompt.

Matrix products and attention use the placement's dtype. The time embedding, the norms, the rotary embedding and the
residual stream stay in float32.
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

MAX_TEXT_TOKENS = 512  # the official code pads every prompt to this length with zeros, and masks nothing
SINUSOID_BASE = 10000.0  # of the rotary embedding and of the time embedding
BLOCK_MODULATIONS = 6  # a shift, a scale and a gate, for self-attention and again for the MLP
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
        return cls(
            layers=config.size("num_layers"),
            width=config.size("dim"),
            mlp_width=config.size("ffn_dim"),
            heads=config.size("num_heads"),
            latent_width=config.size("in_dim"),
            text_width=config.size("text_dim"),
            time_width=config.size("freq_dim"),
            eps=config.number("eps"),
        )


@dataclass(frozen=True)
class TextCache:
    """One prompt's keys and values in one block. They are the same in every step, so they are computed once.

    All padding tokens are alike. One key stands for them, and a bias of log(their number) gives it their weight.
    """

    keys: Tensor  # [1, heads, tokens, head_size]
    values: Tensor
    bias: Tensor  # [1, tokens], added to the attention scores
    constant: Tensor | None  # an empty prompt has one key, so its attention gives this whatever the query


class CrossAttention(nn.Module):
    """Attention from the frames to a prompt."""

    def __init__(self, weights: Weights, spec: DiTSpec) -> None:
        super().__init__()
        width = spec.width
        self.query = weights.linear({"to_q": width}, width, bias=True)
        self.key_value = weights.linear({"to_k": width, "to_v": width}, width, bias=True)
        self.out = weights.linear({"to_out.0": width}, width, bias=True)
        self.query_norm = _qk_norm(weights / "norm_q", spec)
        self.key_norm = _qk_norm(weights / "norm_k", spec)
        self.heads = spec.heads

    def cache(self, tokens: Tensor, bias: Tensor) -> TextCache:
        """Project a prompt, [1, tokens, width], to its keys and values."""
        keys, values = self.key_value(tokens).chunk(2, dim=-1)
        constant = self.out(values) if tokens.shape[1] == 1 else None
        keys = self.key_norm(keys.float()).to(values.dtype)
        return TextCache(
            keys=_split_heads(keys, self.heads).transpose(1, 2).contiguous(),
            values=_split_heads(values, self.heads).transpose(1, 2).contiguous(),
            bias=bias,
            constant=constant,
        )

    def forward(self, x: Tensor, text: TextCache) -> Tensor:
        if text.constant is not None:
            return text.constant.expand_as(x)
        queries = self.query_norm(self.query(x).float()).to(x.dtype)
        return self.out(attention(_split_heads(queries, self.heads), text.keys, text.values, text.bias))


class SelfAttention(nn.Module):
    """Attention from every frame to every frame."""

    def __init__(self, weights: Weights, spec: DiTSpec) -> None:
        super().__init__()
        width = spec.width
        self.qkv = weights.linear({"to_q": width, "to_k": width, "to_v": width}, width, bias=True)
        self.out = weights.linear({"to_out.0": width}, width, bias=True)
        self.query_norm = _qk_norm(weights / "norm_q", spec)
        self.key_norm = _qk_norm(weights / "norm_k", spec)
        self.heads = spec.heads

    def forward(self, x: Tensor, rotation: Rotation) -> Tensor:
        queries, keys, values = self.qkv(x).chunk(3, dim=-1)
        queries = rotation(_split_heads(self.query_norm(queries.float()), self.heads)).to(x.dtype)
        keys = rotation(_split_heads(self.key_norm(keys.float()), self.heads)).to(x.dtype)
        values = _split_heads(values, self.heads)
        return self.out(attention(queries, keys.transpose(1, 2), values.transpose(1, 2), None))


class Block(nn.Module):
    """Self-attention, cross-attention and an MLP. The time modulates the first and the last (adaLN)."""

    modulation: Tensor

    def __init__(self, weights: Weights, spec: DiTSpec) -> None:
        super().__init__()
        float32 = weights.in_float32()
        self.register_buffer("modulation", float32.tensor("scale_shift_table", 1, BLOCK_MODULATIONS, spec.width))
        self.self_attention = SelfAttention(weights / "attn1", spec)
        self.cross_attention_norm = LayerNorm(float32 / "norm2", spec.width, spec.eps)
        self.cross_attention = CrossAttention(weights / "attn2", spec)
        mlp_widths = (spec.width, spec.mlp_width, spec.width)
        self.mlp = MLP(weights / "ffn.net", mlp_widths, ("0.proj",), "2", GELU, bias=True)
        self.eps = spec.eps
        self.dtype = weights.placement.dtype

    def forward(self, x: Tensor, time: Tensor, texts: Sequence[TextCache], rotation: Rotation) -> Tensor:
        """`x` is [prompts, frames, width], and `texts` has an entry for each prompt."""
        shift, scale, gate, mlp_shift, mlp_scale, mlp_gate = (self.modulation + time)[0]
        x = x + gate * self.self_attention(_modulate(x, shift, scale, self.eps).to(self.dtype), rotation)
        x = x + self._attend_to_prompts(x, texts)
        return x + mlp_gate * self.mlp(_modulate(x, mlp_shift, mlp_scale, self.eps).to(self.dtype))

    def _attend_to_prompts(self, x: Tensor, texts: Sequence[TextCache]) -> Tensor:
        """Cross-attention for one prompt at a time, since the prompts differ in length."""
        rows = self.cross_attention_norm(x).to(self.dtype).split(1)
        return torch.cat([self.cross_attention(row, text) for row, text in zip(rows, texts, strict=True)])


class DiT(nn.Module):
    modulation: Tensor

    def __init__(self, weights: Weights, spec: DiTSpec) -> None:
        super().__init__()
        width = spec.width
        float32 = weights.in_float32()
        self.text = _embedder(weights / "condition_embedder.text_embedder", spec.text_width, width, GELU)
        self.time = _embedder(float32 / "condition_embedder.time_embedder", spec.time_width, width, F.silu)
        self.time_to_blocks = float32.linear(
            {"condition_embedder.time_proj": BLOCK_MODULATIONS * width}, width, bias=True
        )
        # The patch embedding is a convolution of kernel size 1, which is a linear layer.
        patch_kernel = float32.tensor("patch_embedding.weight", width, spec.latent_width, 1)
        self.input = Dense(patch_kernel[..., 0], float32.tensor("patch_embedding.bias", width))
        self.blocks = ModuleList(Block(weights / "blocks" / index, spec) for index in range(spec.layers))
        self.register_buffer("modulation", float32.tensor("scale_shift_table", 1, 2, width))
        self.output = float32.linear({"proj_out": spec.latent_width}, width, bias=True)
        self.rotary = Rotary(width // spec.heads, SINUSOID_BASE, "neighbours", weights.placement.device)
        self.spec = spec
        self.placement = weights.placement

    def embed_times(self, times: Tensor) -> Tensor:
        """Embed [steps] on the CPU as [steps, 7, width]: six vectors for the blocks, then one for the output."""
        half = self.spec.time_width // 2
        frequencies = SINUSOID_BASE ** (-torch.arange(half, dtype=torch.float64) / half)
        angles = times.double()[:, None] * frequencies
        sinusoids = torch.cat([angles.cos(), angles.sin()], dim=1)
        embedded = self.time(sinusoids.float().to(self.placement.device))
        for_blocks = self.time_to_blocks(F.silu(embedded))
        return torch.cat([for_blocks, embedded], dim=1).unflatten(1, (BLOCK_MODULATIONS + 1, -1))

    def cache_text(self, context: Tensor) -> list[TextCache]:
        """Turn the text encoder's output, [tokens, text width] without padding, into a cache for each block."""
        device = self.placement.device
        dtype = self.placement.dtype
        context = context.to(device, dtype)
        padding = MAX_TEXT_TOKENS - len(context)
        bias = torch.zeros(1, len(context), device=device, dtype=dtype)
        if padding:
            context = F.pad(context, (0, 0, 0, 1))
            bias = F.pad(bias, (0, 1), value=math.log(padding))
        tokens = self.text(context[None])
        return [block.cross_attention.cache(tokens, bias) for block in self.blocks]

    def forward(
        self, latents: Tensor, time: Tensor, prompts: Sequence[list[TextCache]], on_layer: Callable[[], None]
    ) -> Tensor:
        """Predict a velocity under each prompt, as [prompts, frames, latent width].

        `latents` is [frames, latent width], and `time` is one step of `embed_times`, [1, 7, width].
        """
        block_time = time[:, :BLOCK_MODULATIONS]
        output_time = time[:, BLOCK_MODULATIONS:]
        positions = torch.arange(len(latents), device=latents.device)
        rotation = self.rotary(positions[None], torch.float32)
        x = self.input(latents).expand(len(prompts), -1, -1)
        for index, block in enumerate(self.blocks):
            texts = [prompt[index] for prompt in prompts]
            x = block(x, block_time, texts, rotation)
            on_layer()
        shift, scale = (self.modulation + output_time)[0]
        return self.output(_modulate(x, shift, scale, self.spec.eps))


def _embedder(weights: Weights, inputs: int, width: int, activation: Callable[[Tensor], Tensor]) -> MLP:
    return MLP(weights, (inputs, width, width), ("linear_1",), "linear_2", activation, bias=True)


def _qk_norm(weights: Weights, spec: DiTSpec) -> RMSNorm:
    """The norm of queries or keys. It spans the whole width, where Qwen's spans one head."""
    return RMSNorm(weights.in_float32(), spec.width, spec.eps)


def _split_heads(x: Tensor, heads: int) -> Tensor:
    return x.unflatten(-1, (heads, -1))


def _modulate(x: Tensor, shift: Tensor, scale: Tensor, eps: float) -> Tensor:
    """A layer norm whose gain and bias come from the time."""
    return F.layer_norm(x, x.shape[-1:], 1 + scale, shift, eps)
