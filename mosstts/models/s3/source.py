"""The first half of the vocoder: it finds the pitch of a mel spectrogram, and makes a source signal of that pitch."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...layers.module_list import ModuleList
from ...layers.weights import Weights
from .layers import Pad, Tick, convolution, linear, read_on_host
from .timbre import MEL_BANDS

HARMONICS = 9
PITCH_LAYERS = (0, 2, 4, 6, 8)  # the checkpoint counts the activations between them too


class PitchPredictor(nn.Module):
    def __init__(self, weights: Weights, first_pad: Pad, pad: Pad) -> None:
        super().__init__()
        layers = [convolution(weights / "condnet" / PITCH_LAYERS[0], MEL_BANDS, first_pad)]
        for number in PITCH_LAYERS[1:]:
            layers.append(convolution(weights / "condnet" / number, layers[-1].outputs, pad))
        self.layers = ModuleList(layers)
        self.classifier = linear(weights, "classifier", layers[-1].outputs, 1)

    def forward(self, mel: Tensor, tick: Tick) -> Tensor:
        """Each frame's f0 in Hz, on the CPU."""
        x = mel[None]
        for layer in self.layers:
            tick()
            x = F.elu(layer(x))
        return self.classifier(x).abs().flatten().cpu()


class HarmonicMixer:
    """Mixes sines and noise into the source. It works on the CPU, where phases can be summed in float64."""

    def __init__(self, weights: Weights, amplitude: float, voiced_noise: float, voiced_above: float) -> None:
        self.shares = read_on_host(weights, "weight", 1, HARMONICS)[0]
        self.bias = read_on_host(weights, "bias", 1)
        self.amplitude = amplitude
        self.voiced_noise = voiced_noise
        self.voiced_above = voiced_above

    def mix(self, harmonic: Callable[[int], Tensor]) -> Tensor:
        """The weighted sum of the harmonics' signals, which are asked for one by one, from index 0."""
        total = harmonic(0) * self.shares[0]
        for index in range(1, HARMONICS):
            total.addcmul_(harmonic(index), self.shares[index])
        return total

    def source(self, f0: Tensor, sines: Tensor, noise: Tensor) -> Tensor:
        """[samples], from the mixed sines and the mixed noise, each of which has a row for every frame."""
        is_voiced = f0[:, None] > self.voiced_above
        signal = torch.where(is_voiced, self.amplitude * sines + self.voiced_noise * noise, self.amplitude / 3 * noise)
        return signal.add_(self.bias).tanh_().flatten()
