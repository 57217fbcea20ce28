"""Turns rows, each a text id and one code for each codebook, into a backbone's input."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .weights import StoredTable, Weights


class RowEmbedding(nn.Module):
    """The text table stays on disk: a prompt reads its own rows, and generating needs only `step_ids`."""

    audio: Tensor  # [codebooks, codes with the pad code, width]
    codebook_numbers: Tensor
    step_ids: Tensor
    step_vectors: Tensor

    def __init__(self, weights: Weights, text: StoredTable, step_ids: Sequence[int], audio: Sequence[Tensor]) -> None:
        super().__init__()
        placement = weights.placement
        self.text = text
        self.register_buffer("audio", torch.stack(list(audio)))
        self.register_buffer("codebook_numbers", weights.constant(range(len(audio))))
        self.register_buffer("step_ids", weights.constant(step_ids))
        self.register_buffer("step_vectors", text.rows(step_ids, placement.device, placement.dtype))

    def of_text(self, ids: Sequence[int]) -> Tensor:
        return self.text.rows(ids, self.audio.device, self.audio.dtype)

    def of_codes(self, codes: Tensor) -> Tensor:
        """[rows, the first few codebooks] to [rows, width]."""
        return self.audio[self.codebook_numbers[: codes.shape[1]], codes].sum(1)

    def of_prompt(self, rows: Tensor) -> Tensor:
        return self.of_text(rows[:, 0].tolist()) + self.of_codes(rows[:, 1:].to(self.audio.device))
