"""Normalisation layers."""

import torch.nn.functional as F
from torch import Tensor, nn

from ..kernels.cuda import operators
from .weights import Weights


class RMSNorm(nn.Module):
    weight: Tensor

    def __init__(self, weights: Weights, width: int, eps: float) -> None:
        super().__init__()
        self.register_buffer("weight", weights.tensor("weight", width))
        self.eps = eps
        self.fused = weights.uses_cuda_kernels and operators.takes_norm(width)

    def forward(self, x: Tensor) -> Tensor:
        if self.fused:
            return operators.norm(x.contiguous(), self.weight, None, self.eps)
        return F.rms_norm(x, x.shape[-1:], self.weight, self.eps)


class LayerNorm(nn.Module):
    weight: Tensor
    bias: Tensor

    def __init__(self, weights: Weights, width: int, eps: float) -> None:
        super().__init__()
        self.register_buffer("weight", weights.tensor("weight", width))
        self.register_buffer("bias", weights.tensor("bias", width))
        self.eps = eps
        self.fused = weights.uses_cuda_kernels and operators.takes_norm(width)

    def forward(self, x: Tensor) -> Tensor:
        if self.fused:
            return operators.norm(x.contiguous(), self.weight, self.bias, self.eps)
        return F.layer_norm(x, x.shape[-1:], self.weight, self.bias, self.eps)
