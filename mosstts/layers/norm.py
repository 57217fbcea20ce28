"""Normalisation layers."""

import torch.nn.functional as F
from torch import Tensor, nn

from .fusing import fusible
from .weights import Weights


@fusible
def _rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    return F.rms_norm(x, x.shape[-1:], weight, eps)


class RMSNorm(nn.Module):
    weight: Tensor

    def __init__(self, weights: Weights, width: int, eps: float) -> None:
        super().__init__()
        self.register_buffer("weight", weights.tensor("weight", width))
        self.eps = eps

    def forward(self, x: Tensor) -> Tensor:
        return _rms_norm(x, self.weight, self.eps)


class LayerNorm(nn.Module):
    weight: Tensor
    bias: Tensor

    def __init__(self, weights: Weights, width: int, eps: float) -> None:
        super().__init__()
        self.register_buffer("weight", weights.tensor("weight", width))
        self.register_buffer("bias", weights.tensor("bias", width))
        self.eps = eps

    def forward(self, x: Tensor) -> Tensor:
        return F.layer_norm(x, x.shape[-1:], self.weight, self.bias, self.eps)
