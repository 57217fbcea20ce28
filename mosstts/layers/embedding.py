"""Turns tokens, each a text id and one code for each codebook, into a backbone's input."""

from collections.abc import Sequence

from torch import Tensor, nn

from ..kernels.cuda import operators
from ..kernels.joining import stack
from .weights import StoredTable, Weights


class TokenEmbedding(nn.Module):
    """The text table stays on disk: a prompt reads the rows that it needs, and a step needs only `step_ids`."""

    audio: Tensor  # [codebooks, codes with the pad code, width]
    codebook_indices: Tensor
    step_ids: Tensor  # the text ids that a step can choose
    step_vectors: Tensor  # their embeddings

    def __init__(self, weights: Weights, text: StoredTable, step_ids: Sequence[int], audio: Sequence[Tensor]) -> None:
        super().__init__()
        placement = weights.placement
        self.text = text
        self.register_buffer("audio", stack(audio))
        self.register_buffer("codebook_indices", weights.constant(range(len(audio))))
        self.register_buffer("step_ids", weights.constant(step_ids))
        self.register_buffer("step_vectors", text.rows(step_ids, placement.device, placement.dtype))
        self.fused = weights.uses_cuda_kernels

    def of_text(self, ids: Sequence[int]) -> Tensor:
        return self.text.rows(ids, self.audio.device, self.audio.dtype)

    def of_code(self, codebook: int, codes: Tensor) -> Tensor:
        """[batch] codes of one codebook to [batch, width]."""
        return self.audio[codebook].index_select(0, codes)

    def of_tokens(self, text_vectors: Tensor, codes: Tensor) -> Tensor:
        """Add the embeddings of [tokens, the first few codebooks] to [tokens, width]."""
        if self.fused:
            return operators.embed(self.audio, codes.contiguous(), text_vectors.contiguous())
        return text_vectors + self.audio[self.codebook_indices[: codes.shape[1]], codes].sum(1)

    def of_prompt(self, tokens: Tensor) -> Tensor:
        """[tokens, channels] on the CPU to [tokens, width]."""
        codes = tokens[:, 1:].to(self.audio.device, copy=True)
        return self.of_tokens(self.of_text(tokens[:, 0].tolist()), codes)
