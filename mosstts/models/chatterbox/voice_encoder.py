"""The voice encoder, an LSTM whose embedding tells T3 who speaks."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...layers.module_list import ModuleList
from ...layers.weights import Weights
from ..s3.layers import Tick
from ..s3.spectra import power_mel
from .plain_layers import dense, finite_on_cpu, size_of

TRIM_FRAME = 2048  # samples
TRIM_HOP = 512
TRIM_SHARE = 0.01  # of the loudest frame's power, below which the ends count as silence
WINDOW_FRAMES = 160
WINDOW_HOP = 77
MIN_COVERAGE = 0.8  # how much of a last window the recording must fill
WINDOWS_AT_ONCE = 64


class VoiceEncoder(nn.Module):
    """It is built from the tensors of the `ve` file."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        weights = weights.in_float32()
        lstm = weights / "lstm"
        self.bands = size_of(lstm, "weight_ih_l0", 1)
        hidden = size_of(lstm, "weight_hh_l0", 1)
        depth = lstm.count("weight_ih_l{}")
        self.layers = ModuleList(LstmLayer(lstm, n, hidden if n else self.bands, hidden) for n in range(depth))
        self.projection = dense(weights / "proj", hidden)
        self.width = self.projection.outputs

    def forward(self, samples: Tensor, tick: Tick) -> Tensor:
        """The embedding of mono samples at 16 kHz. It has the length 1, and is on the CPU."""
        embeddings = []
        for batch in windows(power_mel(without_silent_ends(samples), self.bands)).split(WINDOWS_AT_ONCE):
            x = batch.to(self.projection.weight.device)
            for layer in self.layers:
                tick()
                x = layer(x)
            embeddings.append(F.normalize(self.projection(x[:, -1]).relu(), dim=1))
        return finite_on_cpu(F.normalize(torch.cat(embeddings).mean(0), dim=0), "voice encoder")


class LstmLayer(nn.Module):
    """One layer of PyTorch's LSTM. `nn.LSTM` would make and fill parameters of its own before it took ours."""

    input_weight: Tensor
    state_weight: Tensor
    input_bias: Tensor
    state_bias: Tensor

    def __init__(self, weights: Weights, index: int, inputs: int, width: int) -> None:
        super().__init__()
        self.width = width
        self.register_buffer("input_weight", weights.tensor(f"weight_ih_l{index}", 4 * width, inputs))
        self.register_buffer("state_weight", weights.tensor(f"weight_hh_l{index}", 4 * width, width))
        self.register_buffer("input_bias", weights.tensor(f"bias_ih_l{index}", 4 * width))
        self.register_buffer("state_bias", weights.tensor(f"bias_hh_l{index}", 4 * width))

    def forward(self, x: Tensor) -> Tensor:
        """[windows, frames, inputs] to [windows, frames, width]."""
        state = cell = x.new_zeros(len(x), self.width)
        states = []
        for from_input in F.linear(x, self.input_weight, self.input_bias + self.state_bias).unbind(1):
            gates = torch.addmm(from_input, state, self.state_weight.T)
            input_gate, forget_gate, candidate, output_gate = gates.chunk(4, 1)
            cell = forget_gate.sigmoid() * cell + input_gate.sigmoid() * candidate.tanh()
            state = output_gate.sigmoid() * cell.tanh()
            states.append(state)
        return torch.stack(states, 1)


def without_silent_ends(samples: Tensor) -> Tensor:
    """Trim as `librosa.effects.trim` does at 20 dB. All of a silent recording stays."""
    power = F.avg_pool1d(samples.square()[None], TRIM_FRAME, TRIM_HOP, padding=TRIM_FRAME // 2)[0]
    loud = (power > TRIM_SHARE * power.max()).nonzero()
    if not len(loud):
        return samples
    return samples[TRIM_HOP * int(loud[0]) : TRIM_HOP * (int(loud[-1]) + 1)]


def windows(mel: Tensor) -> Tensor:
    """Cut [frames, bands] into overlapping windows, as [windows, WINDOW_FRAMES, bands]."""
    overlap = WINDOW_FRAMES - WINDOW_HOP
    count, rest = divmod(max(len(mel) - overlap, 0), WINDOW_HOP)
    if count == 0 or overlap + rest >= MIN_COVERAGE * WINDOW_FRAMES:
        count += 1
    # A negative padding cuts off the frames that no window has.
    filled = F.pad(mel, (0, 0, 0, overlap + count * WINDOW_HOP - len(mel)))
    return filled.unfold(0, WINDOW_FRAMES, WINDOW_HOP).transpose(1, 2)
