"""The estimator of S3Gen's flow: stages of convolutions and transformer blocks, which keep the length."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...kernels.sequences import SelfAttention
from ...layers.module_list import ModuleList
from ...layers.weights import Weights
from ..s3.flow import ESTIMATOR_INPUTS
from ..s3.layers import (
    LayerNorm,
    Tick,
    activate_once,
    apply_once,
    at_least_16_bits,
    causal,
    convolution,
    derived,
    linear,
    stored_shape,
    time_features,
)
from ..s3.timbre import MEL_BANDS
from .t3 import count_heads

TIME_MIXER = "time_embed_mixer"  # only a mean-flow estimator has it


class Unit(nn.Module):
    """A causal convolution, LayerNorm and Mish."""

    def __init__(self, weights: Weights, inputs: int, outputs: int) -> None:
        super().__init__()
        self.layer = convolution(at_least_16_bits(weights) / "block.0", inputs, causal, outputs)
        self.norm = LayerNorm(weights / "block.2", outputs)

    def forward(self, x: Tensor) -> Tensor:
        return F.mish(self.norm(self.layer(x)), inplace=True)


class Block(nn.Module):
    def __init__(self, weights: Weights, width: int) -> None:
        super().__init__()
        inner, _ = stored_shape(weights / "attn1.to_q", 2)
        heads = count_heads(inner)
        self.attend = SelfAttention(heads, inner // heads, weights.placement)
        self.attention_norm = LayerNorm(weights / "norm1", width)
        self.qkv = linear(weights / "attn1", ["to_q", "to_k", "to_v"], width, inner // heads * heads, bias=False)
        self.out = linear(weights, "attn1.to_out.0", inner, width)
        self.mlp_norm = LayerNorm(weights / "norm3", width)
        self.up = linear(weights, "ff.net.0.proj", width)
        self.down = linear(weights, "ff.net.2", self.up.outputs, width)

    def forward(self, x: Tensor, tick: Tick) -> Tensor:
        x = self.out.added_to(x, self.attend(self.qkv.product(x, self.attention_norm.prelude), tick))
        return self.down.added_to(x, self.up.product(x, self.mlp_norm.prelude), F.gelu)


class Stage(nn.Module):
    shifts: Tensor  # [steps, width]: all that the stage needs of the time

    def __init__(self, weights: Weights, inputs: int, width: int, times: Tensor) -> None:
        super().__init__()
        self.register_buffer("shifts", apply_once(weights / "0.mlp.1", times, width).to(weights.placement.device))
        self.first = Unit(weights / "0.block1", inputs, width)
        self.second = Unit(weights / "0.block2", width, width)
        self.shortcut = convolution(at_least_16_bits(weights) / "0.res_conv", inputs, causal, width)
        self.blocks = ModuleList(Block(weights / 1 / n, width) for n in range(weights.count("1.{}.norm1.weight")))

    def forward(self, x: Tensor, step: int, tick: Tick) -> Tensor:
        x = self.shortcut.added_to(self.second(self.first(x).add_(self.shifts[step])), x)
        for block in self.blocks:
            x = block(x, tick)
        return x


class Estimator(nn.Module):
    def __init__(self, weights: Weights, times: Tensor) -> None:
        """`times` has the time before each step, and after the last."""
        super().__init__()
        _, width, _ = stored_shape(weights / "final_proj", 3)
        embedded = _embed_times(weights, times)
        wide = at_least_16_bits(weights)
        self.down = Stage(weights / "down_blocks.0", ESTIMATOR_INPUTS, width, embedded)
        self.after_down = convolution(wide / "down_blocks.0.2", width, causal, width)
        count = weights.count("mid_blocks.{}.0.res_conv.weight")
        self.middle = ModuleList(Stage(weights / "mid_blocks" / n, width, width, embedded) for n in range(count))
        self.up = Stage(weights / "up_blocks.0", 2 * width, width, embedded)
        self.after_up = convolution(wide / "up_blocks.0.2", width, causal, width)
        self.final = Unit(weights / "final_block", width, width)
        self.out = convolution(wide / "final_proj", width, causal, MEL_BANDS)

    def forward(self, inputs: Tensor, step: int, tick: Tick) -> Tensor:
        skipped = self.down(inputs, step, tick)
        x = self.after_down(skipped)
        for stage in self.middle:
            x = stage(x, step, tick)
        x = self.up(torch.cat([x, skipped], 2), step, tick)
        return self.out(self.final(self.after_up(x)))


def _embed_times(weights: Weights, times: Tensor) -> Tensor:
    """[steps, width], as each stage's own layer takes it. A mean flow is also told where each step ends."""
    hidden = apply_once(weights / "time_mlp.linear_1", time_features(times, ESTIMATOR_INPUTS))
    embedded = apply_once(weights / "time_mlp.linear_2", activate_once(F.silu, hidden))
    starts = embedded[:-1]
    if f"{TIME_MIXER}.weight" in weights:
        spans = derived((len(starts), 2 * starts.shape[1]), lambda *ends: torch.cat(ends, 1), starts, embedded[1:])
        starts = apply_once(weights / TIME_MIXER, spans, bias=False)
    return activate_once(F.mish, starts)
