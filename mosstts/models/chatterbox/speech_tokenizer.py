"""Chatterbox's speech tokenizer, which turns a recording into 25 speech tokens a second."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...layers.module_list import ModuleList
from ...layers.norm import LayerNorm
from ...layers.rotary import Rotary, Rotation
from ...layers.weights import Weights
from ..s3.layers import Tick
from ..s3.spectra import WINDOW, whisper_mel
from .plain_layers import NORM_EPS, SameConvolution, dense, finite_on_cpu, size_of, without_cudnn
from .t3 import count_heads

ROPE_BASE = 10000
DIGITS = 8  # a token is a number of so many digits in base 3
TOKEN_COUNT = 3**DIGITS
DIGIT_RANGE = 0.999
FRAMES_PER_TOKEN = 4
PIECE_TOKENS = 750  # the 30 s that the network was trained on
MARGIN_TOKENS = 50  # where two pieces meet, each hears so much of the other


class SpeechTokenizer(nn.Module):
    mel_filters: Tensor

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        encoder = weights / "encoder"
        bands = size_of(weights, "_mel_filters", 0)
        self.register_buffer("mel_filters", weights.tensor("_mel_filters", bands, WINDOW // 2 + 1))
        width = size_of(encoder, "conv1.weight", 0)
        self.first = SameConvolution(encoder / "conv1", bands, width, stride=(2,))
        self.second = SameConvolution(encoder / "conv2", width, width, stride=(2,))
        heads = count_heads(width)
        self.rotary = Rotary(width // heads, ROPE_BASE, "halves", weights.placement.device)
        depth = encoder.count("blocks.{}.attn_ln.weight")
        self.blocks = ModuleList(Block(encoder / "blocks" / n, width, heads) for n in range(depth))
        self.to_digits = dense(weights / "quantizer._codebook.project_down", width, DIGITS)

    def forward(self, samples: Tensor, tick: Tick) -> Tensor:
        """The tokens of mono samples at 16 kHz, on the CPU."""
        mel = whisper_mel(samples, self.mel_filters.cpu())
        piece_frames = PIECE_TOKENS * FRAMES_PER_TOKEN
        overlap_frames = 2 * MARGIN_TOKENS * FRAMES_PER_TOKEN
        # The official code adds a piece after the one that reaches the end, and can lose the last 2 s by that.
        starts = range(0, max(1, mel.shape[1] - overlap_frames), piece_frames - overlap_frames)
        kept = []
        for start in starts:
            tokens = self._tokens(mel[:, start : start + piece_frames], tick)
            kept.append(tokens[MARGIN_TOKENS if start else 0 : None if start == starts[-1] else -MARGIN_TOKENS])
        return torch.cat(kept)

    @without_cudnn()
    def _tokens(self, mel: Tensor, tick: Tick) -> Tensor:
        x = mel[None].to(self.mel_filters.device)
        x = F.gelu(self.second(F.gelu(self.first(x)))).mT
        rotation = self.rotary(torch.arange(x.shape[1], device=x.device)[None], x.dtype)
        for block in self.blocks:
            tick()
            x = block(x, rotation)
        values = finite_on_cpu(self.to_digits(x)[0], "speech tokenizer")
        digits = (DIGIT_RANGE * values.tanh()).round().long() + 1
        return (digits * 3 ** torch.arange(DIGITS, device="cpu")).sum(1)


class Block(nn.Module):
    """A transformer block whose values also pass through a convolution over time, the "memory" of an FSMN."""

    def __init__(self, weights: Weights, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm = LayerNorm(weights / "attn_ln", width, NORM_EPS)
        self.query = dense(weights / "attn.query", width, width)
        self.key = dense(weights / "attn.key", width, width)
        self.value = dense(weights / "attn.value", width, width)
        self.memory = SameConvolution(weights / "attn.fsmn_block", width, width, groups=width)
        self.out = dense(weights / "attn.out", width, width)
        self.mlp_norm = LayerNorm(weights / "mlp_ln", width, NORM_EPS)
        self.up = dense(weights / "mlp.0", width)
        self.down = dense(weights / "mlp.2", self.up.outputs, width)

    def forward(self, x: Tensor, rotation: Rotation) -> Tensor:
        normed = self.attention_norm(x)
        value = self.value(normed)
        query = rotation(self._by_head(self.query(normed)))
        key = rotation(self._by_head(self.key(normed)))
        attended = F.scaled_dot_product_attention(
            query.transpose(1, 2), key.transpose(1, 2), self._by_head(value).transpose(1, 2)
        )
        x = x + self.out(attended.transpose(1, 2).flatten(2)) + value + self.memory(value.mT).mT
        return x + self.down(F.gelu(self.up(self.mlp_norm(x))))

    def _by_head(self, x: Tensor) -> Tensor:
        return torch.unflatten(x, -1, (self.heads, -1))
