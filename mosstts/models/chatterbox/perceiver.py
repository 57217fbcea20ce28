"""Sums up a voice's speech tokens in a fixed number of vectors, for Multilingual's prompt."""

import torch.nn.functional as F
from torch import Tensor, nn

from ...layers.norm import LayerNorm
from ...layers.weights import Weights
from .t3 import EPS, Projection

QUERIES = 32
HEADS = 4


class Perceiver(nn.Module):
    """Its one block is used twice: the learned queries attend to the voice, and then to each other."""

    queries: Tensor

    def __init__(self, weights: Weights, width: int) -> None:
        super().__init__()
        self.register_buffer("queries", weights.tensor("pre_attention_query", 1, QUERIES, width))
        block = weights / "attn"
        self.norm = LayerNorm(block / "norm", width, EPS)
        self.to_q = Projection(block / "to_q", width, width)
        self.to_k = Projection(block / "to_k", width, width)
        self.to_v = Projection(block / "to_v", width, width)
        self.proj_out = Projection(block / "proj_out", width, width)

    def forward(self, voice: Tensor) -> Tensor:
        """[tokens, width] to [QUERIES, width]."""
        summary = self._attend(self.queries, voice[None])
        return self._attend(summary, summary)[0]

    def _attend(self, x: Tensor, seen: Tensor) -> Tensor:
        seen = self.norm(seen)
        projections = (self.to_q(self.norm(x)), self.to_k(seen), self.to_v(seen))
        queries, keys, values = (part.unflatten(2, (HEADS, -1)).transpose(1, 2) for part in projections)
        return x + self.proj_out(F.scaled_dot_product_attention(queries, keys, values).transpose(1, 2).flatten(2))
