"""Finds when each token is spoken, from where Whisper's decoder attends to the audio as it writes the token."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch

from ..audio.silence import Span
from .decoding import FRAME_SECONDS, Phrase

MARGIN_SECONDS = 1.0  # by which a phrase's own timestamps may be wrong
MAX_TOKEN_SECONDS = 0.3  # the first token after a pause gets the pause's attention too, but its end is right
EDGE_SHARE = 0.1  # of a token's attention, at either end, which may lie on the pauses around it


class CrossAttention:
    """Records the queries and keys of the decoder's cross-attention. Fused attention does not return its weights."""

    def __init__(self, model: Any, heads: Sequence[Sequence[int]], hooks: ExitStack) -> None:
        """`heads` are the pairs of layer and head that follow the speech. Without any, the upper layers' all serve."""
        layers = model.decoder.layers
        self._head_count: int = model.config.decoder_attention_heads
        upper_layers = range(len(layers) // 2, len(layers))
        self._heads = heads or [(layer, head) for layer in upper_layers for head in range(self._head_count)]
        self._outputs: dict[torch.nn.Module, list[torch.Tensor]] = defaultdict(list)
        self._attentions = {layer: layers[layer].encoder_attn for layer, _ in self._heads}
        for attention in self._attentions.values():
            hooks.enter_context(attention.q_proj.register_forward_hook(self._record))
            hooks.enter_context(attention.k_proj.register_forward_hook(self._record))

    def token_spans(self, phrase: Phrase, window_seconds: float) -> list[Span]:
        """The time of each of the phrase's tokens."""
        end = window_seconds if phrase.end is None else min(phrase.end + MARGIN_SECONDS, window_seconds)
        first_frame = int(max(0, phrase.start - MARGIN_SECONDS) / FRAME_SECONDS)
        frames = slice(first_frame, max(first_frame + 1, int(end / FRAME_SECONDS)))
        weights = self._weights(phrase.steps, frames)
        spans = []
        for row, (first, last) in zip(weights, _warp(weights), strict=True):
            mass = np.cumsum(row[first : last + 1])
            edges = np.searchsorted(mass, mass[-1] * np.array([EDGE_SHARE, 1 - EDGE_SHARE]))
            start_frame, end_frame = first_frame + first + edges
            end = float((end_frame + 1) * FRAME_SECONDS)
            spans.append((max(float(start_frame * FRAME_SECONDS), end - MAX_TOKEN_SECONDS), end))
        return spans

    def _record(self, projection: torch.nn.Module, _inputs: Any, output: torch.Tensor) -> None:
        self._outputs[projection].append(output[0].unflatten(-1, (self._head_count, -1)))

    def _weights(self, steps: list[int], frames: slice) -> np.ndarray:
        """[steps, frames]: the mean attention of the heads."""
        weights = []
        for layer, head in self._heads:
            attention = self._attentions[layer]
            queries = torch.stack([self._outputs[attention.q_proj][step][-1, head] for step in steps]).float()
            keys = self._outputs[attention.k_proj][0][frames, head].float()
            weights.append((queries @ keys.T / queries.shape[1] ** 0.5).softmax(1))
        return torch.stack(weights).mean(0).cpu().double().numpy()


def _warp(weights: np.ndarray) -> list[tuple[int, int]]:
    """Dynamic time warping: each row's first and last frame on the path, forward in both, with the most weight."""
    sums = np.cumsum(weights, axis=1)
    # scores[row, frame] is the best path that ends there, and entries[row, frame] scores entering the row there.
    scores = sums.copy()
    entries = np.zeros_like(sums)
    for row in range(1, len(weights)):
        entries[row] = scores[row - 1] - sums[row]
        scores[row] = sums[row] + np.maximum.accumulate(entries[row])
    spans = []
    last = weights.shape[1] - 1
    for row_entries in entries[::-1]:
        first = int(np.argmax(row_entries[: last + 1]))
        spans.append((first, last))
        last = first
    return spans[::-1]
