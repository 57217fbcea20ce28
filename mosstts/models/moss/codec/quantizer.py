"""The codec's residual vector quantiser, which turns latents into codes and back.

It always computes in float32, because a lower precision changes which entry of a codebook is nearest.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ....kernels.linear import Dense
from ....layers.module_list import ModuleList
from ....layers.weights import Weights
from .spec import CodecSpec


class Codebook(nn.Module):
    """One level of the quantiser. Its entries are narrower than the residual, so it projects both ways."""

    entries: Tensor

    def __init__(self, weights: Weights, spec: CodecSpec) -> None:
        super().__init__()
        self.input = _projection(weights / "in_proj", spec.residual_width, spec.code_width)
        self.output = _projection(weights / "out_proj", spec.code_width, spec.residual_width)
        self.register_buffer("entries", weights.tensor("codebook.weight", spec.codebook_size, spec.code_width))

    def nearest(self, residual: Tensor) -> Tensor:
        """Find each frame's code: the entry with the highest cosine similarity."""
        queries = F.normalize(self.input(residual), dim=-1)
        entries = F.normalize(self.entries, dim=-1)
        return (queries @ entries.T).argmax(-1)

    def vectors(self, codes: Tensor) -> Tensor:
        """Look up [frames] codes as [frames, residual width]."""
        return self.output(self.entries[codes])


class Quantizer(nn.Module):
    def __init__(self, weights: Weights, spec: CodecSpec) -> None:
        super().__init__()
        weights = weights.in_float32()
        self.input = _projection(weights / "input_proj", spec.latent_width, spec.residual_width)
        self.output = _projection(weights / "output_proj", spec.residual_width, spec.decoder_width)
        self.codebooks = ModuleList(Codebook(weights / "quantizers" / index, spec) for index in range(spec.codebooks))
        self.residual_width = spec.residual_width

    def encode(self, latents: Tensor, codebooks: int) -> Tensor:
        """Quantise [frames, width] as [frames, codebooks]. Each codebook encodes what those before it left over."""
        residual = self.input(latents.float())
        columns = []
        for codebook in self._first(codebooks):
            codes = codebook.nearest(residual)
            columns.append(codes)
            residual = residual - codebook.vectors(codes)
        return torch.stack(columns, dim=1)

    def masked_frame(self, codebooks: int) -> Tensor:
        """The codes, [1, codebooks], of a frame whose residual is masked to zero before every codebook."""
        residual = self.codebooks[0].entries.new_zeros(1, self.residual_width)
        columns = [codebook.nearest(residual) for codebook in self._first(codebooks)]
        return torch.stack(columns, dim=1)

    def decode(self, codes: Tensor) -> Tensor:
        """Turn [frames, codebooks] into the decoder's input, [frames, width]. The last codebooks may be left out."""
        total = self.codebooks[0].vectors(codes[:, 0])
        for index in range(1, codes.shape[1]):
            total = total + self.codebooks[index].vectors(codes[:, index])
        return self.output(total)

    def _first(self, count: int) -> list[Codebook]:
        return list(self.codebooks)[:count]


def _projection(weights: Weights, inputs: int, outputs: int) -> nn.Module:
    """A linear layer, from a weight-normalised convolution of kernel size 1.

    Some checkpoints leave it out where it would not change the width.
    """
    if inputs == outputs and "bias" not in weights:
        return nn.Identity()
    gain = weights.tensor("parametrizations.weight.original0", outputs, 1, 1)[..., 0]
    direction = weights.tensor("parametrizations.weight.original1", outputs, inputs, 1)[..., 0]
    # Arithmetic on the `meta` device would import PyTorch's compiler, which takes seconds.
    weight = direction if direction.is_meta else direction * (gain / direction.norm(dim=1, keepdim=True))
    return Dense(weight, weights.tensor("bias", outputs))
