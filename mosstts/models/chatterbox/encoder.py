"""The encoder of S3Gen's flow: a transformer with relative positions, which doubles the tokens' rate halfway."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...layers.module_list import ModuleList
from ...layers.weights import Weights
from ..s3.flow import LookAhead
from ..s3.layers import LayerNorm, Tick, causal, convolution, linear
from ..s3.timbre import FRAMES_PER_TOKEN

BLOCK_EPS = 1e-12
QUERIES_AT_ONCE = 256  # the position scores are held for so many queries


class RelativeAttention(nn.Module):
    """A score has one term for the key, and one for the key's distance from the query."""

    key_bias: Tensor
    distance_bias: Tensor

    def __init__(self, weights: Weights, width: int) -> None:
        super().__init__()
        self.heads = weights.shape("pos_bias_u")[0]
        self.register_buffer("key_bias", weights.tensor("pos_bias_u", self.heads, width // self.heads))
        self.register_buffer("distance_bias", weights.tensor("pos_bias_v", self.heads, width // self.heads))
        self.qkv = linear(weights, ["linear_q", "linear_k", "linear_v"], width, width)
        self.distance = linear(weights, "linear_pos", width, width, bias=False)
        self.out = linear(weights, "linear_out", width, width)

    def forward(self, x: Tensor, norm: LayerNorm, distances: Tensor, tick: Tick) -> Tensor:
        """`x` plus what it attends to."""
        frames = x.shape[1]
        queries, keys, values = self._by_head(self.qkv(x, norm.prelude), 3 * self.heads).chunk(3)
        distance_keys = self._by_head(self.distance(distances), self.heads)
        for_keys = queries + self.key_bias[:, None]
        for_distances = (queries + self.distance_bias[:, None]) / math.sqrt(queries.shape[2])

        mixed = []
        for start in range(0, frames, QUERIES_AT_ONCE):
            tick()
            stop = min(start + QUERIES_AT_ONCE, frames)
            scores = for_distances[:, start:stop] @ distance_keys[:, frames - stop : 2 * frames - 1 - start].mT
            bias = _by_key(scores, frames)[None]
            some_queries = for_keys[None, :, start:stop].contiguous()  # torch 2.8's MPS kernel ignores their strides
            mixed.append(F.scaled_dot_product_attention(some_queries, keys[None], values[None], bias))
        return self.out.added_to(x, torch.cat(mixed, 2).transpose(1, 2).flatten(2))

    @staticmethod
    def _by_head(x: Tensor, heads: int) -> Tensor:
        """[heads, frames, head_size]"""
        return x.reshape(x.shape[1], heads, -1).transpose(0, 1).contiguous()


class Block(nn.Module):
    def __init__(self, weights: Weights, width: int) -> None:
        super().__init__()
        self.attention_norm = LayerNorm(weights / "norm_mha", width, BLOCK_EPS)
        self.attention = RelativeAttention(weights / "self_attn", width)
        self.mlp_norm = LayerNorm(weights / "norm_ff", width, BLOCK_EPS)
        self.up = linear(weights, "feed_forward.w_1", width)
        self.down = linear(weights, "feed_forward.w_2", self.up.outputs, width)

    def forward(self, x: Tensor, distances: Tensor, tick: Tick) -> Tensor:
        x = self.attention(x, self.attention_norm, distances, tick)
        return self.down.added_to(x, self.up.product(x, self.mlp_norm.prelude), F.silu)


class Embedding(nn.Module):
    def __init__(self, weights: Weights, width: int) -> None:
        super().__init__()
        self.layer = linear(weights, "out.0", width, width)
        self.norm = LayerNorm(weights / "out.1", width)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.layer(x)) * math.sqrt(x.shape[2])


class Stack(nn.Module):
    def __init__(self, weights: Weights, width: int) -> None:
        super().__init__()
        self.blocks = ModuleList(Block(weights / n, width) for n in range(weights.count("{}.norm_mha.weight")))

    def forward(self, x: Tensor, tick: Tick) -> Tensor:
        distances = _distance_features(x.shape[1], x.shape[2]).to(x.device)
        for block in self.blocks:
            x = block(x, distances, tick)
        return x


class Encoder(nn.Module):
    def __init__(self, weights: Weights, width: int) -> None:
        super().__init__()
        self.token_embedding = Embedding(weights / "embed", width)
        self.look_ahead = LookAhead(weights / "pre_lookahead_layer", width)
        self.token_stack = Stack(weights / "encoders", width)
        self.up = convolution(weights / "up_layer.conv", width, causal, width)
        self.frame_embedding = Embedding(weights / "up_embed", width)
        self.frame_stack = Stack(weights / "up_encoders", width)
        self.norm = LayerNorm(weights / "after_norm", width)

    def forward(self, x: Tensor, tick: Tick) -> Tensor:
        x = self.token_stack(self.look_ahead(self.token_embedding(x)), tick)
        x = self.up(x.repeat_interleave(FRAMES_PER_TOKEN, 1))
        return self.norm(self.frame_stack(self.frame_embedding(x), tick))


def _distance_features(frames: int, width: int) -> Tensor:
    """[1, 2 * frames - 1, width]: sines and cosines in turn, for the distances from frames - 1 down to its negative."""
    distances = torch.arange(frames - 1, -frames, -1, dtype=torch.float32, device="cpu")
    frequencies = torch.exp(torch.arange(0, width, 2, dtype=torch.float32, device="cpu") * -(math.log(10000) / width))
    angles = distances[:, None] * frequencies
    return torch.stack([angles.sin(), angles.cos()], 2).flatten(1)[None]


def _by_key(scores: Tensor, keys: int) -> Tensor:
    """From [heads, queries, distances] to [heads, queries, keys]. Each query's keys start one column earlier."""
    heads, queries, distances = scores.shape
    strides = (queries * distances, distances - 1, 1)
    return scores.as_strided((heads, queries, keys), strides, queries - 1).clone(memory_format=torch.contiguous_format)
