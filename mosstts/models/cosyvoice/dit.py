"""The estimator of CosyVoice3's flow: a diffusion transformer whose norms and gates follow the step's time."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...kernels import sequences
from ...kernels.convolution import Norm
from ...kernels.linear import gelu_tanh
from ...layers.module_list import ModuleList
from ...layers.rotary import Rotary, Rotation
from ...layers.weights import Weights
from ..s3.flow import ESTIMATOR_INPUTS
from ..s3.layers import (
    Tick,
    activate_once,
    apply_once,
    at_least_16_bits,
    causal,
    linear,
    read_kernel,
    read_on_host,
    stored_shape,
    time_features,
)
from ..s3.timbre import MEL_BANDS
from .config import DitConfig

EPS = 1e-6
TIME_FEATURES = 256
POSITION_GROUPS = 16
ROTARY_BASE = 10000
STORED_FREQUENCIES = "rotary_embed.inv_freq"


class GroupedConvolution(nn.Module):
    """A causal convolution in which each group of channels sees only itself."""

    def __init__(self, weights: Weights, width: int) -> None:
        super().__init__()
        _, _, taps = stored_shape(weights, 3)
        kernels = read_kernel(weights, width, width // POSITION_GROUPS, taps).chunk(POSITION_GROUPS)
        biases = read_on_host(weights, "bias", width).chunk(POSITION_GROUPS)
        self.groups = ModuleList(
            sequences.convolution(kernel, bias, weights.placement, causal(taps - 1))
            for kernel, bias in zip(kernels, biases, strict=True)
        )

    def forward(self, x: Tensor) -> Tensor:
        parts = x.chunk(POSITION_GROUPS, 2)
        return torch.cat([group.product(part) for group, part in zip(self.groups, parts, strict=True)], 2).float()


class Block(nn.Module):
    modulation: Tensor  # [steps, 6, width]: the shift, the gain and the gate of the attention, and those of the MLP

    def __init__(self, weights: Weights, config: DitConfig, times: Tensor) -> None:
        super().__init__()
        width = config.dim
        inner = config.heads * config.dim_head
        self.register_buffer("modulation", _modulation(weights / "attn_norm.linear", times, 6, width, gains=(1, 4)))
        self.attend = sequences.SelfAttention(config.heads, config.dim_head, weights.placement)
        self.qkv = linear(weights / "attn", ["to_q", "to_k", "to_v"], width, inner)
        self.out = linear(weights, "attn.to_out.0", inner, width)
        self.up = linear(weights, "ff.ff.0.0", width, width * config.ff_mult)
        self.down = linear(weights, "ff.ff.2", self.up.outputs, width)

    def forward(self, x: Tensor, step: int, rotation: Rotation, tick: Tick) -> Tensor:
        shift, gain, gate, mlp_shift, mlp_gain, mlp_gate = self.modulation[step].unbind()
        x = self.out.added_to(x, self._attended(x, Norm(gain, shift, EPS), rotation, tick), gate=gate)
        tick()
        hidden = self.up.product(x, Norm(mlp_gain, mlp_shift, EPS))
        tick()
        return self.down.added_to(x, hidden, gelu_tanh, mlp_gate)

    def _attended(self, x: Tensor, norm: Norm, rotation: Rotation, tick: Tick) -> Tensor:
        tick()
        qkv = self.qkv.product(x, norm)
        # RoPE turns only the first head of the queries and of the keys.
        first_heads = torch.unflatten(qkv, 2, (3, -1))[:, :, :2, : self.attend.head_size]
        first_heads.copy_(rotation(first_heads))
        return self.attend(qkv, tick)


class DiT(nn.Module):
    modulation: Tensor  # [steps, 2, width]: the gain and the shift of the last norm

    def __init__(self, weights: Weights, config: DitConfig, times: Tensor) -> None:
        """`times` has the time before each step."""
        super().__init__()
        width = config.dim
        embedded = time_features(times, TIME_FEATURES)
        for number in (0, 2):
            embedded = activate_once(F.silu, apply_once(weights / "time_embed.time_mlp" / number, embedded, width))

        wide = at_least_16_bits(weights)
        self.first = linear(wide, "input_embed.proj", ESTIMATOR_INPUTS, width)
        positions = wide / "input_embed.conv_pos_embed"
        self.positions = ModuleList(GroupedConvolution(positions / name, width) for name in ("conv1.0", "conv2.0"))
        if STORED_FREQUENCIES in weights:  # they are computed, because a checkpoint in 16 bits would have rounded them
            read_on_host(weights, STORED_FREQUENCIES, config.dim_head // 2)
        self.rotary = Rotary(config.dim_head, ROTARY_BASE, "neighbours", weights.placement.device)
        blocks = weights / "transformer_blocks"
        self.blocks = ModuleList(Block(blocks / number, config, embedded) for number in range(config.depth))
        self.register_buffer("modulation", _modulation(weights / "norm_out.linear", embedded, 2, width, gains=(0,)))
        self.last = linear(wide, "proj_out", width, MEL_BANDS)

    def forward(self, inputs: Tensor, step: int, tick: Tick) -> Tensor:
        x = self._embedded(inputs, tick)
        rotation = self.rotary(torch.arange(x.shape[1], device=x.device)[None], torch.float32)
        for block in self.blocks:
            x = block(x, step, rotation, tick)
        gain, shift = self.modulation[step].unbind()
        return self.last(x, Norm(gain, shift, EPS))

    def _embedded(self, inputs: Tensor, tick: Tick) -> Tensor:
        x = positions = self.first(inputs)
        for layer in self.positions:
            tick()
            positions = F.mish(layer(positions), inplace=True)
        return x + positions


def _modulation(weights: Weights, times: Tensor, rows: int, width: int, gains: tuple[int, ...]) -> Tensor:
    """[steps, rows, width]. The layer gives each of `gains` as its difference from 1."""
    table = apply_once(weights, times, rows * width).view(len(times), rows, width)
    if not table.is_meta:
        table[:, gains] += 1
    return table.to(weights.placement.device)
