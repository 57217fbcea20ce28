"""The Qwen3 transformer that turns a caption's tokens into the vectors that the DiT attends to."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from ...checkpoints.config import Config
from ...layers.attention import SpanView
from ...layers.cache import KVCache
from ...layers.transformer import Transformer
from ...layers.weights import Weights
from ..qwen import qwen_spec


class TextEncoder(nn.Module):
    def __init__(self, weights: Weights, config: Config) -> None:
        super().__init__()
        spec = qwen_spec(config)
        self.table = weights.table("model.embed_tokens.weight", config.size("vocab_size"), spec.width)
        self.transformer = Transformer(weights / "model", spec)
        self.placement = weights.placement

    def forward(self, ids: Sequence[int], on_layer: Callable[[], None]) -> Tensor:
        """Encode token ids as [tokens, width] on the CPU."""
        if not ids:
            return torch.zeros(0, self.table.width)
        device = self.placement.device
        embedded = self.table.rows(ids, device, self.placement.dtype)
        cache = KVCache(self.transformer.cache_shape, 1, len(ids), device)
        encoded = self.transformer(embedded[None], SpanView(cache, 0, len(ids)), on_layer)
        return encoded[0].cpu()
