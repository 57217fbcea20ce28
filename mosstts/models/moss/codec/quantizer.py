"""The residual quantiser. It always computes in float32: less changes which codes win."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ....kernels.linear import Dense
from ....layers.module_list import ModuleList
from ....layers.weights import Weights
from .spec import CodecSpec


class Codebook(nn.Module):
    entries: Tensor

    def __init__(self, weights: Weights, spec: CodecSpec) -> None:
        super().__init__()
        self.narrow = _projection(weights / "in_proj", spec.residual_width, spec.code_width)
        self.widen = _projection(weights / "out_proj", spec.code_width, spec.residual_width)
        self.register_buffer("entries", weights.tensor("codebook.weight", spec.codebook_size, spec.code_width))

    def nearest(self, residual: Tensor) -> Tensor:
        return (F.normalize(self.narrow(residual), dim=-1) @ F.normalize(self.entries, dim=-1).T).argmax(-1)

    def vectors(self, codes: Tensor) -> Tensor:
        return self.widen(self.entries[codes])


class Quantizer(nn.Module):
    def __init__(self, weights: Weights, spec: CodecSpec) -> None:
        super().__init__()
        weights = weights.in_float32()
        self.input = _projection(weights / "input_proj", spec.latent_width, spec.residual_width)
        self.output = _projection(weights / "output_proj", spec.residual_width, spec.decoder_width)
        self.codebooks = ModuleList(Codebook(weights / "quantizers" / n, spec) for n in range(spec.codebooks))
        self.residual_width = spec.residual_width

    def encode(self, latents: Tensor, codebooks: int) -> Tensor:
        """[frames, width] to [frames, codebooks]."""
        residual, columns = self.input(latents.float()), []
        for codebook in list(self.codebooks)[:codebooks]:
            columns.append(codebook.nearest(residual))
            residual = residual - codebook.vectors(columns[-1])
        return torch.stack(columns, 1)

    def masked_frame(self, codebooks: int) -> Tensor:
        nothing = self.codebooks[0].entries.new_zeros(1, self.residual_width)
        return torch.stack([codebook.nearest(nothing) for codebook in list(self.codebooks)[:codebooks]], 1)

    def decode(self, codes: Tensor) -> Tensor:
        """[frames, the first few codebooks] to [frames, width]."""
        vectors = [codebook.vectors(column) for codebook, column in zip(self.codebooks, codes.T, strict=False)]
        return self.output(sum(vectors[1:], vectors[0]))


def _projection(weights: Weights, inputs: int, outputs: int) -> nn.Module:
    """A weight-normed convolution of kernel 1, folded into a plain matrix."""
    if inputs == outputs and "bias" not in weights:
        return nn.Identity()
    gain = weights.tensor("parametrizations.weight.original0", outputs, 1, 1)[..., 0]
    direction = weights.tensor("parametrizations.weight.original1", outputs, inputs, 1)[..., 0]
    return Dense(direction * (gain / direction.norm(dim=1, keepdim=True)), weights.tensor("bias", outputs))
